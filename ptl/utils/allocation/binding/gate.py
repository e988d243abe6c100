"""Keeps jobs that can't be paid for out of the scheduler's sight, and lets them back."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ptl.lib.formats.status import Status
from ptl.utils.allocation import notes
from ptl.utils.allocation.binding.holding import asked, is_routed
from ptl.utils.allocation.binding.repairs import Repairs, noting
from ptl.utils.allocation.binding.server import Server
from ptl.utils.allocation.hook import HOLD_TYPE, MARK, waiting_comment
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.records import LedgerError, Unavailable


@dataclass
class _Moves:
    hold: list[str] = field(default_factory=list)
    release: list[str] = field(default_factory=list)
    comments: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def _is_held(job: Status) -> bool:
    return HOLD_TYPE in job.get("Hold_Types", "")


def _runs_to_come(job: Status) -> int:
    if "[]" in job["id"]:
        if job.get("array_indices_remaining") == "-":
            return 0
        queued = re.search(r"Queued:(\d+)", job.get("array_state_count", ""))
        return int(queued[1]) if queued else 1
    return int("[" not in job["id"] and job.get("job_state") in ("Q", "H", "W"))


def release_all(server: Server) -> None:
    """Let go of every job that is held for funds."""
    if held := [job["id"] for job in server.jobs() if _is_held(job)]:
        server.on_jobs(held, "qrls", "-h", HOLD_TYPE)
        server.start_cycle()


def sort_jobs(ledger: Ledger, server: Server, jobs: Sequence[Status], repairs: Repairs) -> int:
    """Hold the waiting jobs that lack funds, and release those that have them. Count the latter.

    A command that fails, as when a site's hook forbids ``qalter``, stops none of the others.
    """
    moves, released = _decide(ledger, jobs), 0
    with ledger.transaction(write=False) as db:
        cut_short = notes.get(db, notes.CUT_SHORT)
    with noting(repairs, "jobs not held"):
        server.on_jobs(moves.hold, "qhold", "-h", HOLD_TYPE)
        if cut_short:
            with ledger.transaction(quick=True) as db:
                notes.put(db, notes.CUT_SHORT, None)
    with noting(repairs, "jobs not released"):
        server.on_jobs(moves.release, "qrls", "-h", HOLD_TYPE)
        released = len(moves.release)
    # PBS starts no cycle for an array that is released, nor after one that a hook has ended.
    if cut_short or moves.release:
        server.start_cycle()
    for comment, names in moves.comments.items():
        with noting(repairs, "jobs have no comment"):
            # qalter would end the value at any of these.
            plain = re.sub(r"""[,='"\\]""", " ", comment)
            server.on_jobs(names, "qalter", "-W", f"comment={plain}")
    return released


def _decide(ledger: Ledger, jobs: Sequence[Status]) -> _Moves:
    moves = _Moves()
    watches: dict[tuple[str, bool], list[int]] = defaultdict(list)
    with ledger.transaction(write=False) as db:
        settings, rates = ledger.settings(), ledger.rates()
        needs = {row[0]: row[1:] for row in db.execute("SELECT job, asked, needed FROM needs")}
        # These have started since they were listed.
        begun = {hold.job for hold in ledger.holds()}
        funds = {account.project: account.available for account in ledger.accounts()}
        # One deposit releases only as many jobs as it pays for. The next sweep looks again.
        spare = dict(funds)
        for job in jobs:
            name, runs, is_held = job["id"], _runs_to_come(job), _is_held(job)
            no_payer = is_routed(job) and settings["charge_by"] == "group"
            if is_held and (no_payer or (not runs and "[]" in name)):
                moves.release.append(name)
            # A job that is on its way may be going to another server.
            if not runs or no_payer or name in begun or (is_routed(job) and not is_held):
                continue
            try:
                usage = asked(job, settings, rates)
                cost = ledger.quote(usage, cost_only=True)
                if usage.project not in funds:
                    ledger.balance(usage.project)
                if usage.user:
                    ledger.check_member(usage.project, usage.user)
            except Unavailable:
                raise
            except (LedgerError, ValueError) as error:
                reason: str | None = f"{MARK}{error}"
            else:
                cost = needs[name][1] if name in needs and needs[name][0] == cost else cost
                is_short = cost > (spare if is_held else funds)[usage.project]
                reason = waiting_comment(usage.project) if is_short else None
                watches[usage.project, is_short].append(cost)
                if is_held and not is_short:
                    spare[usage.project] -= cost * runs
                    moves.release.append(name)
            if reason and not is_held:
                moves.hold.append(name)
            if reason and (not is_held or MARK not in job.get("comment", "")):
                moves.comments[reason].append(name)
    with ledger.transaction(quick=True) as db:
        gone = needs.keys() - {job["id"] for job in jobs}
        db.executemany("DELETE FROM needs WHERE job = ?", [(name,) for name in gone])
        db.execute("DELETE FROM watches")
        for (project, held), costs in watches.items():
            notes.watch(db, project, min(costs) if held else max(costs), held=held)
    return moves
