"""Puts the ledger's hooks into a PBS server, and takes them out."""

import os
import re
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from ptl.lib.cluster.current import get_host
from ptl.lib.hosts.base import Host
from ptl.utils.allocation import notes, schema
from ptl.utils.allocation.binding.gate import release_all
from ptl.utils.allocation.binding.repairs import Repairs
from ptl.utils.allocation.binding.script import script
from ptl.utils.allocation.binding.server import Server
from ptl.utils.allocation.binding.sweep import bind, is_bound, sweep_jobs, turn
from ptl.utils.allocation.ledger import Ledger, check_settings
from ptl.utils.allocation.pricing import FEE, QUEUE
from ptl.utils.allocation.records import LedgerError, check_number

JOB_HOOK = "pbsalloc"
SWEEP_HOOK = "pbsalloc_sweep"
SWEEP_SECONDS = 30
#: The server writes a periodic hook's frequency into five bytes.
LONGEST_SWEEP = 9999

_PROOF_HOOK = "pbsalloc_proof"
_PROOF_SECONDS = 120


def install_hooks(
    ledger: Ledger,
    *,
    charge_only: bool = False,
    grace: int | None = None,
    default_walltime: int | None = None,
    sweep_seconds: int = SWEEP_SECONDS,
    host: Host | None = None,
    charge_by: str | None = None,
) -> None:
    """Bind a ledger to the PBS server on ``host``, in place of any that is bound now.

    The server opens the ledger's path itself, and sweeps with this Python, so both must be on the
    server's host. Nothing is changed until the server has shown that it can do so.
    """
    given = {"grace": grace, "default_walltime": default_walltime, "charge_by": charge_by}
    settings = {name: value for name, value in given.items() if value is not None}
    check_settings(settings)
    check_number("sweep interval", sweep_seconds, least=1, most=LONGEST_SWEEP)
    rates = ledger.rates()
    server = Server(host or get_host())
    check_rates(server, rates)
    present = server.hooks()
    _prove(ledger, server, present)
    events = "queuejob,jobobit" if charge_only else "queuejob,modifyjob,runjob,jobobit"
    # Last in order, so that no other hook changes or refuses a job once it has been judged.
    wanted = {
        JOB_HOOK: f'event="{events}",order=1000',
        SWEEP_HOOK: f"event=periodic,freq={sweep_seconds},alarm=300",
    }
    with turn(ledger):
        jobs, text = server.jobs(), script(ledger.path, server.conf_file)
        was_bound = JOB_HOOK in present and server.is_for(JOB_HOOK, ledger.path)
        try:
            for name, attributes in wanted.items():
                _load(server, name, attributes, text, present)
            with ledger.transaction() as db:
                ledger.configure(charge_only=int(charge_only), **settings)
                schema.shut_out_version_1(db)
                if not was_bound or not is_bound(ledger):
                    bind(ledger, jobs)
        except LedgerError:
            for name in (server.hooks() - present) & wanted.keys():
                server.qmgr(f"delete hook {name}")
            raise
        for name in wanted:
            server.qmgr(f"set hook {name} enabled=true")
        if charge_only:
            release_all(server)
        else:
            sweep_jobs(ledger, server, Repairs())


def _load(server: Server, name: str, attributes: str, text: str, present: set[str]) -> None:
    if name not in present:
        server.qmgr(f"create hook {name} enabled=false")
    server.qmgr(f"import hook {name} application/x-python default -", text)
    server.qmgr(f"set hook {name} {attributes}")


def _prove(ledger: Ledger, server: Server, present: set[str]) -> None:
    """Have the server's own Python run the hook's code, in a hook that no job passes through."""
    beside = os.path.dirname(os.path.abspath(ledger.path))
    with tempfile.TemporaryDirectory(dir=beside, ignore_cleanup_errors=True) as folder:
        verdict = Path(folder, "verdict")
        text = script(ledger.path, server.conf_file, proof=folder)
        try:
            _load(server, _PROOF_HOOK, "event=periodic,freq=1,alarm=100", text, present)
            server.qmgr(f"set hook {_PROOF_HOOK} enabled=true")
            deadline = time.monotonic() + _PROOF_SECONDS
            while not verdict.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            if _PROOF_HOOK in server.hooks():
                server.qmgr(f"delete hook {_PROOF_HOOK}")
        silence = f"no answer in {_PROOF_SECONDS} seconds; is {beside} on the server's host?"
        answer = verdict.read_text() if verdict.exists() else silence
    if answer != "works":
        raise LedgerError(f"the server cannot run the hooks, so none was changed: {answer}")


def check_rates(server: Server, names: Iterable[str]) -> None:
    """Refuse a rate on a queue that PBS lacks, or on anything but one of its numbers or sizes."""
    for name in sorted(set(names) - {FEE, "ncpus"}):
        is_queue = name.startswith(QUEUE)
        kind, word = ("queue", name[len(QUEUE) :]) if is_queue else ("resource", name)
        listing, complaints = "", ["Unknown"]
        if re.fullmatch(r"[\w.-]+", word):
            listing, complaints = server.run("qmgr", "-c", f"list {kind} {word}")
        if any("Unknown" in line for line in complaints):
            raise LedgerError(f"{name} cannot have a rate: PBS has no {kind} {word}")
        if complaints:
            raise LedgerError(f"cannot ask PBS about {kind} {word}: {'; '.join(complaints)}")
        if not is_queue and not re.search(r"type = (long|float|size)\b", listing):
            raise LedgerError(f"{name} cannot have a rate: in PBS it is no number or size")


def remove_hooks(ledger: Ledger, *, host: Host | None = None) -> int:
    """Delete this ledger's hooks, and release the jobs that they held. Return how many hooks."""
    server = Server(host or get_host())
    present = sorted(server.hooks() & {JOB_HOOK, SWEEP_HOOK})
    for name in present:
        if (other := server.ledger_of(name)) and not server.is_for(name, ledger.path):
            raise LedgerError(f"the server's hooks are for another ledger, {other}")
    for name in present:
        server.qmgr(f"delete hook {name}")
    try:
        if os.path.exists(ledger.path):
            with turn(ledger), ledger.transaction() as db:
                notes.put(db, notes.BOUND, None)
                schema.shut_out_version_1(db)
    finally:
        release_all(server)
    return len(present)
