"""What the ledger does inside the PBS server.

The server does nothing else meanwhile, so all that is slow, or needs PBS's commands, is left to the
sweep: a process of its own. The ledger is closed after each event, as the server forks.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from . import books, notes
from .ledger import Ledger
from .pricing import Usage
from .records import InsufficientFunds, LedgerError, NotAMember, Unavailable
from .requests import Requests, resource, seconds

#: The exit statuses with which a MoM says that it could not start a job.
FAILED_STARTS = frozenset({-1, -2, -3, -7, -10, -13, -16, -17, -21, -22, -23, -30})
#: The type of hold that keeps an unfunded job from the scheduler. PBS uses it only for a bad
#: password on Windows, so the ledger never releases a user's, an operator's or a dependency's hold.
HOLD_TYPE = "p"
#: How the hooks' messages and comments begin.
MARK = "pbs_alloc: "
#: A job of this name is refused, with its owner's balances as the reason.
BALANCE_JOB = "pbsalloc_balance"
BALANCE_HEAD = f"{MARK}balances for "

_LOCK_SECONDS = 2
#: After the ledger was unavailable, no event waits for its lock for this long.
_REST_SECONDS = 60
#: If the sweep leaves an array unheld for this long, it is taken to be broken.
_PATIENCE = 120
_MOST_ACCOUNTS = 20
_PRICED = ("walltime", "select", "ncpus", "place")


class Binding:
    """Handles the server's events. ``sweep`` is the command that runs the sweep."""

    def __init__(self, path: str, sweep: Sequence[str]) -> None:
        self._path = path
        self._sweep = list(sweep)
        self._failed_at = 0.0

    def handle(self, pbs: Any) -> str | None:
        """Act on the current event. Return the reason for which to reject it, if there is one."""
        event = pbs.event()
        if event.type == pbs.PERIODIC:
            for line in self._run("all").splitlines():
                pbs.logmsg(pbs.LOG_WARNING, MARK + line)
            return None
        wait = 0 if time.time() < self._failed_at + _REST_SECONDS else _LOCK_SECONDS
        ledger = Ledger(self._path, timeout=wait)
        try:
            handler = _Event(pbs, ledger)
            reason = handler.handle()
        except Unavailable:
            if wait:
                self._failed_at = time.time()
            raise
        finally:
            ledger.close(quick=True)
        if handler.wants_sweep:
            try:
                self._sweep_soon()
            except OSError as error:
                pbs.logmsg(pbs.LOG_WARNING, f"{MARK}cannot start the sweep: {error}")
        return reason

    def prove(self, scratch: str) -> None:
        """Raise an error unless this Python can keep a ledger, and can start the sweep."""
        if not os.access(self._path, os.R_OK | os.W_OK):
            raise LedgerError(f"the server cannot write to {self._path}")
        with Ledger(scratch) as ledger:
            ledger.deposit("proof", 1)
            ledger.reserve(Usage("proof", "proof", 1))
            ledger.charge(Usage("proof", "proof", 1))
        answer = self._run("prove")
        if answer:
            raise LedgerError(answer)

    def _run(self, task: str) -> str:
        # Not subprocess.run, which would kill a long sweep when the hook's alarm rings.
        process = subprocess.Popen(
            [*self._sweep, task],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        said = process.communicate()[0].decode("ascii", "backslashreplace")
        return f"the sweep failed: {said}" if process.returncode else said

    def _sweep_soon(self) -> None:
        """Start a sweep of the jobs, unless one has yet to begin: that one has the ticket."""
        ticket = os.open(f"{self._path}-next", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(ticket, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The shell ends at once, so that the server is left with no child.
                subprocess.call(
                    ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *self._sweep, "jobs"],
                    stdin=ticket,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
        finally:
            os.close(ticket)


class _Event:
    """One event in the life of a job."""

    def __init__(self, pbs: Any, ledger: Ledger) -> None:
        self._pbs, self._ledger = pbs, ledger
        self._event = pbs.event()
        self._settings, self._rates = ledger.settings(), ledger.rates()
        self._requests = Requests(pbs, self._settings, self._rates)
        self.wants_sweep = False

    def handle(self) -> str | None:
        pbs, job = self._pbs, self._event.job
        if self._event.type == pbs.JOBOBIT:
            self._end(job)
            return None
        if self._event.type == pbs.QUEUEJOB and str(job.Job_Name) == BALANCE_JOB:
            return self._balances(job)
        if self._settings["charge_only"]:
            return None
        steps = {pbs.QUEUEJOB: self._submit, pbs.MODIFYJOB: self._alter, pbs.RUNJOB: self._start}
        try:
            steps[self._event.type](job)
        except Unavailable:
            raise
        except LedgerError as error:
            return f"{MARK}{error}"
        return None

    def _submit(self, job: Any) -> None:
        """Refuse a job that can never be paid for, and hold one that can't be now."""
        ledger = self._ledger
        usage = self._requests.submitted(job, str(self._event.requestor))
        if usage is None:
            return
        cost = ledger.quote(usage, cost_only=True)
        with ledger.transaction(quick=True) as db:
            most = books.ceiling(db, usage.project, ledger.now())
            if usage.user:
                ledger.check_member(usage.project, usage.user)
            if cost > most:
                raise InsufficientFunds(
                    f"Insufficient balance: the job needs {cost} credits, "
                    f"and project {usage.project} has {most}"
                )
            held = cost > ledger.balance(usage.project).available
            notes.watch(db, usage.project, cost, held=held)
        if held:
            self._hold(job)
            job.comment = waiting_comment(usage.project)

    def _hold(self, job: Any) -> None:
        others = str(job.Hold_Types or "").replace("n", "").replace(HOLD_TYPE, "")
        job.Hold_Types = self._pbs.hold_types(others + HOLD_TYPE)

    def _alter(self, change: Any) -> None:
        """Change nothing in the ledger: PBS has yet to check that the request is allowed."""
        job = self._event.job_o
        if job is None:
            return
        self.wants_sweep = any(
            resource(change.Resource_List, name) is not None for name in (*_PRICED, *self._rates)
        ) or any(getattr(change, name) for name in ("project", "Account_Name", "group_list"))
        walltime = seconds(resource(change.Resource_List, "walltime"))
        with self._ledger.transaction(write=False) as db:
            plan = notes.plan(db, str(job.id))
        if plan and walltime and walltime > plan.seconds:
            self._ledger.quote(plan._replace(seconds=walltime, user=""))

    def _start(self, job: Any) -> None:
        try:
            asked = self._requests.asked(job)._replace(run=_number(job.run_count) + 1)
            usage = self._requests.placed(job, asked)
            self._reserve(asked, usage)
        except Unavailable:
            raise
        except LedgerError as error:
            self.wants_sweep = True
            if "[" not in str(job.id):
                self._hold(job)
                raise
            if self._cut_cycle_short(job):
                raise
            self._pbs.logmsg(self._pbs.LOG_WARNING, f"{MARK}job {job.id} starts although: {error}")

    def _reserve(self, asked: Usage, usage: Usage) -> None:
        ledger = self._ledger
        try:
            with ledger.transaction(quick=True) as db:
                notes.keep_plan(db, ledger.reserve(usage), usage)
                dearest = notes.watched(db, usage.project)[1]
                left = ledger.balance(usage.project).available
                self.wants_sweep = dearest is not None and left < dearest
        except (InsufficientFunds, NotAMember):
            with ledger.transaction(quick=True) as db:
                ledger.release(usage.job)
                costs = [ledger.quote(each, cost_only=True) for each in (asked, usage)]
                notes.keep_need(db, re.sub(r"\[\d+\]", "[]", usage.job), *costs)
            raise

    def _cut_cycle_short(self, subjob: Any) -> bool:
        """End the scheduler's cycle, and return whether the subjob can thus be refused.

        The scheduler retries a refused subjob, and nothing else, for the rest of its cycle. Only a
        command can hold the array, and a hook can reach only the default scheduler.
        """
        now = self._ledger.now()
        with self._ledger.transaction(quick=True) as db:
            since = notes.get(db, notes.CUT_SHORT) or now
            if now - since > _PATIENCE or str(subjob.queue.partition or "") not in (
                "",
                "pbs-default",
            ):
                return False
            notes.put(db, notes.CUT_SHORT, since)
        self._pbs.server().scheduler_restart_cycle()
        return True

    def _end(self, job: Any) -> None:
        """Charge an estimate, which the sweep makes exact from the accounting log."""
        if "[]" in str(job.id):
            return
        ledger, asked = self._ledger, self._requests.asked(job)
        run, start = _number(job.run_count), _number(job.stime)
        with ledger.transaction(quick=True) as db:
            usage = notes.plan(db, asked.job) or asked
            ledger.release(usage.job)
            if run and start and _number(job.Exit_status) not in FAILED_STARTS:
                end = max(start, _number(job.obittime) or ledger.now())
                used = seconds(resource(job.resources_used, "walltime"))
                if used is None:
                    # The server clears a requeued job's usage before it calls the hook.
                    limit = seconds(resource(job.Resource_List, "walltime"))
                    used = min(end - start, limit or end - start)
                # The sweep has charged a checkpointed part, and had no run_count to number it by.
                known = books.find_by_times(books.runs(db, usage.job), start, end)
                run = known.number if known else run
                # The sweep names a run that has nobody to pay for it.
                with contextlib.suppress(InsufficientFunds):
                    usage = usage._replace(seconds=used, run=run, start=start, end=end)
                    ledger.charge(usage, estimated=True)
            cheapest = notes.watched(db, usage.project)[0]
            if cheapest is not None:
                self.wants_sweep = ledger.balance(usage.project).available >= cheapest

    def _balances(self, job: Any) -> str:
        user, ledger = str(self._event.requestor), self._ledger
        named = job.project
        try:
            if named:
                ledger.check_member(str(named), user)
            accounts = [ledger.balance(str(named))] if named else ledger.accounts(user=user)
        except (InsufficientFunds, NotAMember) as error:
            return f"{MARK}{error}"
        lines = [
            f"{each.project}: {each.available} available ({each.amount} in all, "
            f"{each.reserved} held by jobs, credit limit {each.credit_limit})"
            for each in accounts
            if user in (ledger.members(each.project) or ()) or ledger.members(each.project) is None
        ]
        if len(lines) > _MOST_ACCOUNTS:
            lines[_MOST_ACCOUNTS:] = [f"and {len(lines) - _MOST_ACCOUNTS} more; name the project"]
        return "\n".join([BALANCE_HEAD + user, *(lines or ["none so far; name a project"])])


def waiting_comment(project: str) -> str:
    """Return the comment of a job that is held for want of credits."""
    return f"{MARK}Insufficient balance: held until project {project} has the credits"


def _number(value: Any) -> int:
    return 0 if value is None else int(value)
