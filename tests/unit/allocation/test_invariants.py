"""The books balance after any operations, with writers racing, and after SIGKILL."""

import contextlib
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from ptl.utils.pbs_allocation import InsufficientFunds, Ledger, LedgerError, Usage

projects = st.sampled_from(["bio", "chem"])
jobs = st.sampled_from(["1.h", "2.h", "3[1].h"])
numbers = st.integers(0, 400)


def check_books(ledger):
    """Assert the invariants, and return what the journal says of each kind of action."""
    totals = Counter()
    for entry in ledger.statement().entries:
        totals[entry.action] += entry.amount
    accounts = ledger.accounts()
    assert sum(totals.values()) == sum(each.amount + each.inactive for each in accounts)
    holds = ledger.holds()
    assert len({hold.job for hold in holds}) == len(holds)
    for account in accounts:
        active = [h for h in holds if h.project == account.project and h.end > ledger.now()]
        assert account.reserved == sum(hold.amount for hold in active)
    with contextlib.closing(sqlite3.connect(ledger.path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        (debited,) = db.execute("SELECT total(amount) FROM debits").fetchone()
    assert debited == -totals["charge"] - totals["refund"]
    return totals


class Books(RuleBasedStateMachine):
    """Compares the ledger with a model that is three dicts."""

    def __init__(self):
        super().__init__()
        self.now = 1000
        self.folder = tempfile.TemporaryDirectory()
        self.ledger = Ledger(f"{self.folder.name}/ledger.db", clock=lambda: self.now)
        self.totals, self.holds, self.charges = Counter(), {}, {}

    def teardown(self):
        self.ledger.close()
        self.folder.cleanup()

    @initialize()
    def open_accounts(self):
        for project in ("bio", "chem"):
            self.deposit(project, 500, None, 0)

    @rule(project=projects, amount=numbers, life=st.none() | st.integers(1, 900), limit=numbers)
    def deposit(self, project, amount, life, limit):
        self.ledger.deposit(project, amount, end=life and self.now + life, credit_limit=limit)
        self.totals[project] += amount

    @rule(source=projects, amount=st.integers(1, 400), transfer=st.booleans())
    def take(self, source, amount, transfer):
        target = "bio" if source == "chem" else "chem"
        free = self.ledger.balance(source).amount - self.reserved(source)
        with pytest.raises(InsufficientFunds) if amount > free else contextlib.nullcontext():
            if transfer:
                self.ledger.transfer(source, target, amount)
                self.totals[target] += amount
            else:
                self.ledger.withdraw(source, amount)
            self.totals[source] -= amount

    @rule(seconds=st.integers(1, 900))
    def wait(self, seconds):
        self.now += seconds

    @rule(
        job=jobs, project=projects, seconds=numbers, cpus=st.integers(1, 4), run=st.integers(1, 3)
    )
    def reserve(self, job, project, seconds, cpus, run):
        account = self.ledger.balance(project)
        room = account.amount + account.credit_limit - self.reserved(project, but=job)
        usage = Usage(job, project, seconds, cpus, run=run)
        if seconds * cpus > room:
            with pytest.raises(InsufficientFunds):
                self.ledger.reserve(usage)
        else:
            self.ledger.reserve(usage)
            self.holds[job] = (project, seconds * cpus, self.now + seconds + 600, run)

    @rule(job=jobs, project=projects, seconds=numbers, run=st.integers(1, 3))
    def charge(self, job, project, seconds, run):
        self.ledger.charge(Usage(job, project, seconds, run=run))
        if (job, run) not in self.charges:
            self.charges[job, run] = (project, seconds)
            self.totals[project] -= seconds
        if job in self.holds and self.holds[job][3] <= run:
            del self.holds[job]

    @rule(job=jobs, run=st.integers(1, 3), amount=st.integers(1, 100))
    def refund(self, job, run, amount):
        project, left = self.charges.get((job, run), (None, 0))
        if amount > left:
            with pytest.raises(LedgerError):
                self.ledger.refund(job, amount, run=run)
        else:
            self.ledger.refund(job, amount, run=run)
            self.charges[job, run] = (project, left - amount)
            self.totals[project] += amount

    @rule(job=jobs)
    def release(self, job):
        assert self.ledger.release(job) == (self.holds.pop(job, None) is not None)

    @rule()
    def purge(self):
        self.ledger.purge()
        self.holds = {job: hold for job, hold in self.holds.items() if hold[2] > self.now}

    def reserved(self, project, but=None):
        return sum(
            amount
            for job, (owner, amount, end, _) in self.holds.items()
            if owner == project and end > self.now and job != but
        )

    @invariant()
    def matches_the_model(self):
        check_books(self.ledger)
        assert {hold.job for hold in self.ledger.holds()} == set(self.holds)
        for account in self.ledger.accounts():
            assert account.amount + account.inactive == self.totals[account.project]
            assert account.reserved == self.reserved(account.project)


TestBooks = Books.TestCase
TestBooks.settings = settings(max_examples=25, stateful_step_count=40, deadline=None)

#: Loads the ledger alone, without the rest of PTL, so that many writers start quickly.
PRELUDE = """
import os, sys
from ptl.utils.allocation.ledger import Ledger, Usage, InsufficientFunds
ledger = Ledger(sys.argv[1], timeout=120)
"""

RACER = f"""{PRELUDE}
print(flush=True)
sys.stdin.read()
ledger.deposit("bio", 1000)
for number in range(60):
    usage = Usage(f"{{number}}.h", "bio", 10, run=1)
    ledger.reserve(usage)
    ledger.charge(usage)
ledger.deposit("scarce", 25)
for number in range(30):
    try:
        ledger.reserve(Usage(f"{{os.getpid()}}-{{number}}", "scarce", 10))
    except InsufficientFunds:
        pass
"""


def test_racing_writers_create_one_ledger_charge_once_and_never_overbook(tmp_path):
    path = tmp_path / "ledger.db"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-c", RACER, path]
        writers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(4)]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.close()
        assert [writer.wait() for writer in writers] == [0] * 4
    with Ledger(path) as ledger:
        assert check_books(ledger) == {"deposit": 4100, "charge": -600}
        assert ledger.holds(project="bio") == []
        assert ledger.balance("scarce")[2:5] == (100, 100, 0)


#: Forks a writer for each SQL statement in turn, and kills it as that statement begins.
VICTIMS = f"""{PRELUDE}
import itertools, signal, sqlite3
connect = sqlite3.connect
for fatal in itertools.count():
    if not os.fork():
        seen = itertools.count()
        def traced(*args, **options):
            db = connect(*args, **options)
            db.set_trace_callback(
                lambda _: next(seen) == fatal and os.kill(os.getpid(), signal.SIGKILL)
            )
            return db
        sqlite3.connect = traced
        usage = Usage(f"{{fatal}}.h", "bio", 10)
        ledger.deposit("bio", 6, end=2**33 + fatal)
        ledger.reserve(usage)
        ledger.charge(usage)
        ledger.refund(usage.job, 3)
        os._exit(0)
    status = os.wait()[1]
    print(status, flush=True)
    if not status:
        break
    sys.stdin.readline()
"""


def test_sigkill_before_any_statement_leaves_whole_operations(tmp_path):
    path = tmp_path / "ledger.db"
    with Ledger(path) as ledger:
        ledger.deposit("bio", 10**6)
    command = [sys.executable, "-c", VICTIMS, path]
    deaths = 0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        while status := int(parent.stdout.readline()):
            assert status == signal.SIGKILL
            deaths += 1
            with Ledger(path) as ledger:
                check_books(ledger)
                assert not any(ledger.is_charged(hold.job, 1) for hold in ledger.holds())
            parent.stdin.write(b"\n")
            parent.stdin.flush()
    assert deaths > 30


FLOOD = f"""{PRELUDE}
for number in range(10**6):
    usage = Usage(f"{{os.getpid()}}-{{number}}", "bio", 10)
    ledger.reserve(usage)
    ledger.charge(usage)
    print(usage.job, flush=True)
"""


def test_sigkill_in_a_flood_loses_no_charge_that_had_returned(tmp_path):
    path = tmp_path / "ledger.db"
    with Ledger(path) as ledger:
        ledger.deposit("bio", 10**9)
    for count in (1, 40, 150, 300):
        with subprocess.Popen(
            [sys.executable, "-c", FLOOD, path], stdout=subprocess.PIPE, text=True
        ) as writer:
            done = [writer.stdout.readline().strip() for _ in range(count)]
            writer.kill()
        with Ledger(path) as ledger:
            check_books(ledger)
            assert all(ledger.is_charged(job, 1) for job in done)
