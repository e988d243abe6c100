"""The sweep: the process that the hooks start for all that they can't do inside the server."""

import contextlib
import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence

from ptl.lib.formats.logs import day_name
from ptl.lib.formats.status import Status
from ptl.lib.hosts.local import LocalHost
from ptl.utils.allocation import notes
from ptl.utils.allocation.binding.following import charge_news
from ptl.utils.allocation.binding.gate import sort_jobs
from ptl.utils.allocation.binding.holding import is_running, match_holds, started
from ptl.utils.allocation.binding.repairs import Repairs
from ptl.utils.allocation.binding.server import Server
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.records import LedgerError


@contextlib.contextmanager
def turn(ledger: Ledger) -> Iterator[None]:
    """Wait until no other sweep of this ledger is under way, and keep the next one waiting."""
    path = f"{os.path.realpath(ledger.path)}-sweep"
    with contextlib.ExitStack() as stack:
        try:
            lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            stack.callback(os.close, lock)
            folder, status = os.stat(os.path.dirname(path)), os.fstat(lock)
            # Root's file would shut out the ledger's owner.
            owner = os.stat(ledger.path).st_uid if os.path.exists(ledger.path) else folder.st_uid
            if status.st_uid != owner and status.st_nlink == 1 and not os.geteuid():
                os.fchown(lock, owner, -1)
        except OSError as error:
            raise LedgerError(f"cannot open {path}: {error.strerror}") from error
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_bound(ledger: Ledger) -> bool:
    """Tell whether the ledger, or the one of which it is a copy, has this release's hooks."""
    with ledger.transaction(write=False) as db:
        return notes.get(db, notes.BOUND) is not None


def bind(ledger: Ledger, jobs: Sequence[Status]) -> None:
    """Have the sweep charge the runs that end from now on, those of these jobs among them."""
    now = ledger.now()
    first = min([now, *(started(job) or now for job in jobs if is_running(job))])
    with ledger.transaction() as db:
        notes.put(db, notes.BOUND, now)
        notes.put(db, notes.CURSOR, [day_name(first), 0])
        db.execute("DELETE FROM records")


def sweep_jobs(ledger: Ledger, server: Server, repairs: Repairs) -> int:
    """Put the holds right, both the ledger's and PBS's. Return how many jobs were let go."""
    before = ledger.holds()
    if ledger.settings()["charge_only"]:
        if before:
            match_holds(ledger, before, server.jobs(), repairs)
        return 0
    jobs = server.jobs()
    match_holds(ledger, before, jobs, repairs)
    return sort_jobs(ledger, server, jobs, repairs)


def main(path: str, conf_file: str, task: str) -> None:
    """Sweep ``all``, or only the ``jobs``; or ``prove`` that it could. Print the problems."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    repairs = Repairs()
    try:
        server = Server(LocalHost("localhost"), conf_file)
        if task == "prove":
            server.qmgr("list server scheduling")
            return
        with Ledger(path) as ledger, turn(ledger):
            # The hook that started this sweep gave it the ticket as its input. Hand that on.
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            if not is_bound(ledger):
                # The hooks have just been removed; or were imported by hand, or the file is new.
                if not any(server.is_for(hook, path) for hook in server.hooks()):
                    return
                bind(ledger, server.jobs())
            began = time.monotonic()
            try:
                if task == "all":
                    charge_news(ledger, server, repairs)
            finally:
                sweep_jobs(ledger, server, repairs)
            if task == "jobs":
                # However often the hooks ask, the server has half of its time to itself.
                time.sleep(time.monotonic() - began)
    except LedgerError as error:
        sys.exit(str(error))
    finally:
        for problem in repairs.problems:
            print(problem)
