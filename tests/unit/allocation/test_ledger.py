"""The ledger's rules, one example each."""

import contextlib
import functools
import sqlite3
import stat
from pathlib import Path

import pytest

from ptl.utils.pbs_allocation import InsufficientFunds, Ledger, LedgerError, NotAMember, Usage


def test_a_job_from_quote_to_refund(ledger):
    ledger.deposit("bio", 10_000)
    planned = Usage("1.h", "bio", 3600, processors=2, user="amy")
    assert ledger.quote(planned) == 7200
    ledger.reserve(planned)
    assert ledger.balance("bio")[2:7] == (10_000, 7200, 2800, 0, 2800)
    assert ledger.charge(planned._replace(seconds=1234)) == ("1.h", 1, 2468, False, 1)
    assert ledger.refund("1.h", 68) == 68
    assert ledger.refund("1.h") == 2400
    assert ledger.statement("bio")[:4] == (0, 12_468, -2468, 10_000)
    with pytest.raises(LedgerError, match="of which 0 can be refunded"):
        ledger.refund("1.h")


def test_a_retried_job_has_one_hold_and_may_reuse_its_credits(ledger):
    ledger.deposit("bio", 100)
    for seconds in (100, 100, 70):
        ledger.reserve(Usage("1.h", "bio", seconds))
    with pytest.raises(InsufficientFunds, match=r"reserve job \(JobId 1.h\).* 101 .* 100 "):
        ledger.reserve(Usage("1.h", "bio", 101))
    assert [hold.amount for hold in ledger.holds()] == [70]


def test_a_hold_stops_counting_after_its_walltime_and_grace(ledger, clock):
    ledger.deposit("bio", 100)
    ledger.configure(grace=30)
    ledger.reserve(Usage("1.h", "bio", 100))
    clock.now += 129
    assert (ledger.balance("bio").reserved, ledger.purge()) == (100, 0)
    clock.now += 1
    assert (ledger.balance("bio").reserved, ledger.holds(active=True)) == (0, [])
    assert (len(ledger.holds(active=False)), ledger.purge(), ledger.holds()) == (1, 1, [])


def test_the_earliest_expiring_allocation_pays_first_and_is_refunded_last(ledger, clock):
    ledger.deposit("bio", 100)
    ledger.deposit("bio", 50, end=clock.now + 10)
    ledger.deposit("bio", 7, start=clock.now + 100)
    ledger.charge(Usage("1.h", "bio", 80))
    ledger.refund("1.h", 35)
    clock.now += 10
    account = ledger.balance("bio")
    assert (account.amount, account.inactive) == (100, 5 + 7)


def test_a_credit_limit_bounds_holds_but_not_charges(ledger):
    ledger.deposit("bio", 10, credit_limit=5)
    ledger.reserve(Usage("1.h", "bio", 15))
    with pytest.raises(InsufficientFunds):
        ledger.reserve(Usage("2.h", "bio", 1))
    ledger.charge(Usage("1.h", "bio", 40))
    assert ledger.balance("bio")[2:7] == (-30, 0, -30, 5, -25)


def test_an_allocation_that_expires_under_a_job_still_pays(ledger, clock):
    ledger.deposit("bio", 100, end=clock.now + 10)
    clock.now += 20
    ledger.charge(Usage("1.h", "bio", 20))
    assert ledger.balance("bio").inactive == 80
    with pytest.raises(InsufficientFunds, match="no valid allocation"):
        ledger.charge(Usage("2.h", "bio", 5))
    assert not ledger.is_charged("2.h", 1)


def test_each_run_is_charged_once(ledger):
    ledger.deposit("bio", 100)
    usage = Usage("1.h", "bio", 10)
    for run in (1, 2):
        ledger.reserve(usage)
        assert ledger.charge(usage) == ("1.h", run, 10, False, 1)
        assert ledger.charge(usage._replace(seconds=99)) == ("1.h", run, 10, True, 0)
    assert ledger.balance("bio").amount == 80
    with pytest.raises(LedgerError, match=r"run 1 \(10 credits\), run 2"):
        ledger.refund("1.h")
    assert ledger.refund("1.h", run=1) == 10


def test_a_late_charge_leaves_the_next_run_its_hold(ledger):
    ledger.deposit("bio", 100)
    ledger.reserve(Usage("1.h", "bio", 10, run=2))
    assert ledger.charge(Usage("1.h", "bio", 10, run=1)).released == 0


@pytest.mark.parametrize("run", [None, 1])
def test_a_reused_job_id_is_told_apart_by_its_start(ledger, run):
    ledger.deposit("bio", 100)
    charges = [ledger.charge(Usage("1.h", "bio", 10, run=run, start=t)) for t in (5, 9, 5, 9)]
    assert [charge.repeated for charge in charges] == [False, False, True, True]


@pytest.mark.parametrize("exact", [4, 10, 25])
def test_exact_usage_corrects_an_estimate_once(ledger, exact):
    ledger.deposit("bio", 100)
    ledger.charge(Usage("1.h", "bio", 10), estimated=True)
    ledger.charge(Usage("1.h", "bio", exact))
    ledger.charge(Usage("1.h", "bio", 50))
    assert ledger.balance("bio").amount == ledger.statement().ending == 100 - exact


def test_rates(ledger):
    for name, rate in {"Processors": 2, "ngpus": "10", "mem": 0.001, "queue:Low": ".5"}.items():
        ledger.set_rate(name, rate)
    ledger.set_rate("fee", "0.5")
    usage = Usage("", "", 100, 4, resources={"NGPUS": 1, "mem": "2GB", "arch": "linux"})
    assert ledger.quote(usage, cost_only=True) == 2005  # (8 + 10 + 2.048) * 100 + 0.5
    assert ledger.quote(usage._replace(queue="Low"), cost_only=True) == 1003
    ledger.set_rate("ncpus", None)
    assert ledger.rates()["ncpus"] == "1"


def test_a_statement_covers_its_period(ledger, clock):
    ledger.deposit("bio", 100)
    ledger.deposit("chem", 9)
    for job, user in enumerate(["amy", "bob", "amy", "amy"]):
        clock.now += 10
        ledger.charge(Usage(str(job), "bio", 5, user=user))
    period = {"start": clock.now - 30, "end": clock.now}
    assert ledger.statement("bio", **period)[:4] == (100, 0, -15, 85)
    summary = ledger.statement(user="amy", summarize=True, **period)
    assert summary.entries == [(None, "charge", "bio", "amy", None, None, -10)]
    assert [account.project for account in ledger.accounts(user="bob")] == ["bio"]


@pytest.mark.parametrize(
    "call",
    [
        lambda ledger: ledger.deposit("new", -1),
        lambda ledger: ledger.deposit("new", 1.5),
        lambda ledger: ledger.deposit("new", None),
        lambda ledger: ledger.deposit("new", 10**15 + 1),
        lambda ledger: ledger.deposit("new", 1, start=9, end=9),
        lambda ledger: ledger.deposit("a\nb", 1),
        lambda ledger: ledger.deposit("caf\udce9", 1),
        lambda ledger: ledger.quote(Usage("caf\udce9", "bio", 1)),
        lambda ledger: ledger.reserve(Usage("", "bio", 1)),
        lambda ledger: ledger.reserve(Usage("1.h", "bio", 1, end=5)),
        lambda ledger: ledger.charge(Usage("1.h", "bio", -1)),
        lambda ledger: ledger.charge(Usage("1.h", "bio", None)),
        lambda ledger: ledger.charge(Usage("1.h", "bio", 10**10, 10**9)),
        lambda ledger: ledger.charge(Usage("1.h", "other", 1)),
        lambda ledger: ledger.withdraw("bio", 91),
        lambda ledger: ledger.withdraw("bio", -1),
        lambda ledger: ledger.transfer("bio", "bio", 1),
        lambda ledger: ledger.transfer("bio", "typo", 1),
        lambda ledger: ledger.set_members("bio", "amy"),
        lambda ledger: ledger.set_members("bio", ["amy", ""]),
        lambda ledger: ledger.configure(charge_by="user"),
        lambda ledger: ledger.refund("1.h"),
        lambda ledger: ledger.set_rate("ncpus", "nan"),
        lambda ledger: ledger.set_rate("ncpus", 1e-9),
        lambda ledger: ledger.set_rate("walltime", 1),
        lambda ledger: ledger.configure(grace=1, colour=2),
    ],
)
def test_bad_input_changes_nothing(ledger, dump, call):
    ledger.deposit("bio", 100)
    ledger.reserve(Usage("1.h", "bio", 10))
    before = dump(ledger.path)
    with pytest.raises(LedgerError):
        call(ledger)
    assert dump(ledger.path) == before


def test_an_allocation_cannot_overflow(ledger):
    ledger.deposit("bio", 0)
    with ledger.transaction(), pytest.raises(LedgerError, match="at most 10"):
        for _ in range(1001):
            ledger.deposit("bio", 10**15)
    assert ledger.balance("bio").amount == 10**18


def test_the_files_are_their_owners_alone(ledger, tmp_path):
    Path(ledger.path).touch(0o644)
    ledger.deposit("bio", 1)
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600] * 3
    ledger.close()
    Path(ledger.path).chmod(0o666)
    ledger.accounts()
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "not a database"),
        ("CREATE TABLE t (x)", "not a ledger"),
        ("PRAGMA application_id = 1347701825; PRAGMA user_version = 3", "schema version 3"),
    ],
)
def test_other_files_are_left_alone(tmp_path, script, message):
    path = tmp_path / "other"
    if script:
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        path.write_text("some notes\n" * 20)
    before = path.read_bytes(), path.stat().st_mode
    with pytest.raises(LedgerError, match=message):
        Ledger(path).deposit("bio", 1)
    assert (path.read_bytes(), path.stat().st_mode) == before


def test_transferred_credits_keep_their_expiry(ledger, clock):
    ledger.deposit("bio", 100, credit_limit=50)
    ledger.deposit("bio", 30, end=clock.now + 10)
    ledger.deposit("chem", 0)
    ledger.transfer("bio", "chem", 40)
    ledger.withdraw("bio", 90)
    with pytest.raises(InsufficientFunds, match="has 0"):
        ledger.withdraw("bio", 1)
    clock.now += 10
    assert [(each.amount, each.inactive) for each in ledger.accounts()] == [(0, 0), (10, 30)]
    assert ledger.statement("bio")[:4] == (0, 130, -130, 0)


def test_only_members_may_reserve_but_anybody_is_charged(ledger):
    ledger.deposit("bio", 100)
    ledger.set_members("bio", ["amy"])
    usage = Usage("1.h", "bio", 10, user="bob")
    with pytest.raises(NotAMember, match="bob is not a member of project bio"):
        ledger.reserve(usage)
    assert (len(ledger.accounts(user="amy")), ledger.accounts(user="bob")) == (1, [])
    assert ledger.charge(usage).amount == 10
    ledger.set_members("bio", [])
    with pytest.raises(NotAMember):
        ledger.quote(usage._replace(user="amy"))
    ledger.set_members("bio", None)
    assert ledger.quote(usage) == 10


def test_a_late_charge_is_paid_by_the_allocation_of_its_runs_time(ledger, clock):
    ledger.deposit("bio", 100, end=clock.now - 500)
    ledger.deposit("bio", 100, start=clock.now - 500)
    ledger.charge(Usage("1.h", "bio", 30, start=clock.now - 1000))
    account = ledger.balance("bio")
    assert (account.inactive, account.amount) == (70, 100)


def test_a_correction_without_times_leaves_the_charge_in_its_period(ledger, clock):
    ledger.deposit("bio", 100)
    ledger.charge(Usage("1.h", "bio", 10, end=clock.now - 500), estimated=True)
    ledger.charge(Usage("1.h", "bio", 12))
    assert ledger.statement(end=clock.now - 499).debits == -12


def test_ctrl_c_in_the_wait_for_the_lock_loses_no_later_deposit(ledger, monkeypatch):
    class Interrupted(sqlite3.Connection):
        def execute(self, statement, *values):
            cursor = super().execute(statement, *values)
            # Python sees the signal only when SQLite has stopped waiting, and has the lock.
            if statement == "BEGIN IMMEDIATE" and signals:
                raise signals.pop()
            return cursor

    ledger.deposit("bio", 100)
    ledger.close()
    signals = [KeyboardInterrupt]
    monkeypatch.setattr(sqlite3, "connect", functools.partial(sqlite3.connect, factory=Interrupted))
    with pytest.raises(KeyboardInterrupt):
        ledger.deposit("bio", 20)
    ledger.deposit("bio", 3)
    ledger.close()
    assert ledger.balance("bio").amount == 103


def test_each_part_of_a_checkpointed_run_can_be_refunded(ledger):
    for project, start, seconds in [("chem", 1, 99), ("bio", 100, 13), ("bio", 200, 5)]:
        ledger.deposit(project, 100)
        ledger.charge(Usage("1.h", project, seconds, run=1, start=start))
    assert [ledger.refund("1.h", run=1) for _ in range(2)] == [5, 13]
    with pytest.raises(LedgerError, match="0 can be refunded"):
        ledger.refund("1.h", run=1)
