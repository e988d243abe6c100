"""Repairs from an accounting log and a job listing."""

import time

import pytest

from ptl.lib.formats.logs import day_name
from ptl.utils.allocation import notes
from ptl.utils.allocation.binding.following import charge_news
from ptl.utils.allocation.binding.server import Server
from ptl.utils.pbs_allocation import Ledger, LedgerError, Repairs, Usage, reconcile

START = 1_899_999_000


def record(kind, job, status=0, run=1, project="bio", used="00:00:10", start=START):
    stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(start + 20))
    return (
        f"{stamp};{kind};{job};user=amy project={project} queue=workq start={start} "
        f"Resource_List.ncpus=2 end={start + 20} Exit_status={status} "
        f"resources_used.note=a b=c resources_used.walltime={used} run_count={run}\r\n"
    )


@pytest.fixture(autouse=True)
def funds(ledger):
    ledger.deposit("bio", 1000)


def test_an_outage_is_repaired_once(ledger, dump, host):
    ledger.charge(Usage("1.h", "bio", 10, 2, run=1, start=START))
    ledger.charge(Usage("2.h", "bio", 20, 2, run=1, start=START), estimated=True)
    for job in ("3.h", "queued.h"):
        ledger.reserve(Usage(job, "bio", 5, start=START))
    log = [
        record("E", "1.h"),
        record("R", "2.h", -11),
        record("E", "2.h", run=2, start=START + 30),
        record("R", "3.h", -3, used="00:00:00"),
        *[record("E", "3.h", run=2, start=START + 30)] * 2,
        record("E", "4[].h"),
        record("S", "5.h"),
    ]
    for job, state in {"5.h": "R", "queued.h": "Q", "6[].h": "B"}.items():
        host.add(job, state)
    before = dump(ledger.path)
    planned = reconcile(ledger, log, host=host, dry_run=True)
    assert dump(ledger.path) == before
    repairs = reconcile(ledger, log, host=host)
    assert repairs == planned
    assert [charge[:3] for charge in repairs.charged] == [("2.h", 2, 20), ("3.h", 2, 20)]
    assert [charge[:3] for charge in repairs.corrected] == [("2.h", 1, 20)]
    assert [hold.job for hold in repairs.released] == ["3.h", "queued.h"]
    assert [hold[1:] for hold in ledger.holds()] == [
        ("5.h", 2, "bio", "amy", 10_800, START, ledger.now() + 4201)
    ]
    assert ledger.balance("bio").amount == 920
    assert not any(vars(reconcile(ledger, log, host=host)).values())


def test_a_job_that_ended_after_the_listing_gets_no_hold(ledger, host):
    host.add("1.h", "R")
    reconcile(ledger, [record("E", "1.h", run=2)], host=host)
    assert ledger.holds() == []


def test_a_charge_only_ledger_gets_no_holds(ledger, host):
    ledger.configure(charge_only=1)
    host.add("1.h", "R")
    assert reconcile(ledger, [], host=host).reserved == []


def test_offline_drops_only_the_holds_of_ended_runs(ledger):
    for job in ("1.h", "2.h"):
        ledger.reserve(Usage(job, "bio", 5, start=START))
    reconcile(ledger, [record("R", "1.h", -3)], ask_server=False)
    assert [hold.job for hold in ledger.holds()] == ["2.h"]


def test_a_silent_server_changes_nothing(ledger, host):
    ledger.reserve(Usage("1.h", "bio", 5))
    host.failing = ["qstat"]
    with pytest.raises(LedgerError, match="Connection refused"):
        reconcile(ledger, [record("E", "1.h")], host=host)
    assert ledger.balance("bio")[2:4] == (1000, 5)


def test_problems_are_named_and_the_rest_is_charged(ledger):
    log = [
        "\udcdf\x7f",
        "garbage",
        record("E", "old.h", start=START - 1000),
        record("E", "1.h", project="chem"),
        record("E", "2.h", used="soon"),
        record("E", "3.h"),
        record("E", "4.h").partition(" end=")[0],
    ]
    repairs = reconcile(ledger, log, since=START, ask_server=False)
    assert [charge.job for charge in repairs.charged] == ["3.h"]
    for cause in ("'garbage'", "chem has no account", "'soon' is not a duration", "cut short"):
        assert sum(cause in problem for problem in repairs.problems) == 1


def line(kind, after, ncpus, more="", job="1.h"):
    stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(START + after))
    return (
        f"{stamp};{kind};{job};user=amy group=staff account=grant project=bio start={START} "
        f"exec_host=n/0 exec_vnode=(n:ncpus={ncpus}:mem=2048kb) Resource_List.ncpus={ncpus} {more}"
    )


def ended(after, ncpus, **options):
    more = f"end={START + after} Exit_status=0 resources_used.walltime={after} run_count=1"
    return line("E", after, ncpus, more, **options)


RELEASED = [line("S", 0, 3), line("u", 10, 3), line("c", 10, 1), line("e", 11, 1), ended(11, 3)]
EXCLUSIVE = [line("S", 0, 1, "Resource_List.place=excl resource_assigned.ncpus=4"), ended(11, 1)]


@pytest.mark.parametrize(("log", "cost"), [(RELEASED, 31), (EXCLUSIVE, 44)])
def test_a_run_pays_for_what_it_held_on_the_day_it_ended(ledger, log, cost):
    reconcile(ledger, log, ask_server=False)
    assert ledger.statement(end=START + 12).entries == [
        (START + 11, "charge", "bio", "amy", "1.h", 1, -cost)
    ]


def test_sizes_count_in_megabytes_and_the_fee_once(ledger):
    ledger.set_rate("mem", 10)
    ledger.set_rate("fee", 5)
    assert reconcile(ledger, RELEASED, ask_server=False).charged[0].amount == 31 + 220 + 5


@pytest.mark.parametrize(("by", "payer"), [("account", "grant"), ("group", "staff")])
def test_other_payers(ledger, by, payer):
    ledger.deposit(payer, 50)
    ledger.configure(charge_by=by)
    reconcile(ledger, RELEASED, ask_server=False)
    assert ledger.balance(payer).amount == 19


def test_a_requeued_run_pays_although_it_has_an_earlier_failures_status(ledger):
    assert reconcile(ledger, [record("R", "1.h", -3)], ask_server=False).charged[0].amount == 20


@pytest.mark.parametrize(("rate", "paid", "problems"), [(2, 22 + 66, 0), (3, 22, 1)])
def test_version_1s_undercharge_is_repaired_unless_the_rates_have_changed(
    tmp_path, clock, load, rate, paid, problems
):
    changes = "UPDATE runs SET charged = 22; UPDATE debits SET amount = 22;"
    load(tmp_path / "old.db", 1, f"{changes} UPDATE journal SET amount = -22 WHERE run;")
    with Ledger(tmp_path / "old.db", clock=clock) as ledger:
        ledger.set_rate("ncpus", rate)
        assert len(reconcile(ledger, EXCLUSIVE, ask_server=False).problems) == problems
        assert ledger.statement(end=START + 12).debits == -paid
        assert not any(vars(reconcile(ledger, EXCLUSIVE, ask_server=False)).values())


def test_the_servers_log_is_read_from_the_start_of_the_runs_that_count(ledger, host):
    days = 2 * 86_400
    host.files = {
        day_name(START): f"{EXCLUSIVE[0]}\n".encode(),
        day_name(START + days): f"{ended(days, 1)}\n".encode(),
    }
    assert reconcile(ledger, since=START + days, host=host).charged[0].amount == 4 * days


@pytest.mark.parametrize("step", [37, 200, 10_000])
def test_the_sweep_charges_the_same_wherever_it_finds_the_log_cut(ledger, host, step):
    other = [each.replace(";1.h;", ";2.h;") for each in EXCLUSIVE]
    log = "".join(f"{each}\n" for each in (other[0], *RELEASED, other[1])).encode()
    with ledger.transaction() as db:
        notes.put(db, notes.BOUND, START)
        notes.put(db, notes.CURSOR, [day_name(START), 0])
    repairs = Repairs()
    for size in range(step, len(log) + step, step):
        host.files = {day_name(START): log[:size]}
        charge_news(ledger, Server(host), repairs)
    assert ([charge.amount for charge in repairs.charged], repairs.problems) == ([31, 44], [])
    with ledger.transaction() as db:
        assert db.execute("SELECT * FROM records").fetchall() == []


@pytest.mark.parametrize("firsts", [(1, 0), (0, 1)])
def test_runs_without_a_run_count_are_charged_once_wherever_the_log_begins(ledger, firsts):
    log = [record("R", "1.h", -11), record("E", "1.h", start=START + 30)]
    log = [each.replace(" run_count=1", "") for each in log]
    for first in firsts:
        reconcile(ledger, log[first:], ask_server=False)
    assert ledger.balance("bio").amount == 1000 - 2 * 20


def test_a_checkpointed_run_is_the_one_that_the_hook_charged(ledger):
    # It does so when the job is deleted, by a run_count that no C record has.
    ledger.charge(Usage("1.h", "bio", 8, 3, run=2, start=START, end=START + 9), estimated=True)
    reconcile(ledger, [line("S", 0, 3), line("C", 10, 3)], ask_server=False)
    assert ledger.balance("bio").amount == 1000 - 30


def test_a_run_that_starts_in_the_second_in_which_another_failed_is_charged(ledger):
    failed = line("R", 0, 3, f"end={START} Exit_status=-11 resources_used.walltime=0")
    log = [line("S", 0, 3), failed, line("S", 0, 3), ended(10, 3).replace(" run_count=1", "")]
    reconcile(ledger, log, ask_server=False)
    assert ledger.balance("bio").amount == 1000 - 30
