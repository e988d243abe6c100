"""Puts the ledger's hooks into a PBS server, and takes them out."""

import hashlib
import os
import re
from importlib import resources
from string import Template

from ptl.lib.cluster.current import get_host
from ptl.lib.core.constants import HOOK
from ptl.lib.formats.status import parse_status
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.records import LedgerError, check_number

JOB_HOOK = "pbsalloc"
SWEEP_HOOK = "pbsalloc_sweep"
SWEEP_SECONDS = 30

#: In the order in which they import one another.
_MODULES = ("records", "pricing", "store", "ledger", "hook")


def pbs_conf(host: Host) -> dict[str, str]:
    """Return the host's ``pbs.conf``."""
    try:
        conf = host.read_conf()
    except OSError as error:
        raise LedgerError(f"no PBS on {host.name}: cannot read {host.conf_file}") from error
    for name in {"PBS_EXEC", "PBS_HOME"} - conf.keys():
        raise LedgerError(f"{host.conf_file} does not set {name}")
    return conf


def pbs_command(host: Host, name: str, *arguments: str, stdin: str = "") -> str:
    """Run one of PBS's commands as root, and return its output."""
    argv = [f"{pbs_conf(host)['PBS_EXEC']}/bin/{name}", *arguments]
    result = host.run(argv, user=ROOT, stdin=stdin.encode())
    if result.rc:
        cause = "; ".join(result.err) or f"exit status {result.rc}"
        raise LedgerError(f"{name} {' '.join(arguments)} failed: {cause}")
    return decode(result.stdout)


def hook_script(path: str | os.PathLike[str]) -> str:
    """Return the hook for the ledger at ``path``: one file that needs only the standard library."""
    package = resources.files(__package__)
    sources = [(name, (package / f"{name}.py").read_text("utf-8")) for name in _MODULES]
    values = {"ledger": ascii(os.path.abspath(path)), "sources": ascii(sources)}
    edition = hashlib.sha256(repr(values).encode()).hexdigest()
    template = Template((package / "templates" / "hook.py.txt").read_text("utf-8"))
    return template.substitute(values, edition=repr(edition))


def install_hooks(
    ledger: Ledger,
    *,
    charge_only: bool = False,
    grace: int | None = None,
    default_walltime: int | None = None,
    sweep_seconds: int = SWEEP_SECONDS,
    host: Host | None = None,
) -> None:
    """Bind a ledger to the PBS server on ``host``, in place of any that is bound now.

    The server opens the ledger's path itself, so the file must be on the server's host.
    """
    host = host or get_host()
    given = {"grace": grace, "default_walltime": default_walltime}
    settings = {name: value for name, value in given.items() if value is not None}
    for name, value in settings.items():
        check_number(name.replace("_", " "), value, most=10**9)
    check_number("sweep interval", sweep_seconds, least=1, most=86_400)
    ledger.settings()  # Refuses a mistyped path, which would stop every job.
    # Last in order, so that no other hook refuses a job once its credits are held.
    wanted = {JOB_HOOK: 'event="jobobit",order=1000'}
    if not charge_only:
        wanted = {
            JOB_HOOK: 'event="runjob,jobobit",order=1000',
            SWEEP_HOOK: f"event=periodic,freq={sweep_seconds},alarm=300",
        }
    present = _installed(host)
    script = hook_script(ledger.path)
    try:
        for name, attributes in wanted.items():
            if name not in present:
                _qmgr(host, f"create hook {name} enabled=false")
            _qmgr(host, f"import hook {name} application/x-python default -", script)
            _qmgr(host, f"set hook {name} {attributes}")
        ledger.configure(charge_only=int(charge_only), **settings)
    except LedgerError:
        for name in _installed(host) - present:
            _qmgr(host, f"delete hook {name}")
        raise
    for name in wanted:
        _qmgr(host, f"set hook {name} enabled=true")
    for name in present - wanted.keys():
        _qmgr(host, f"delete hook {name}")


def remove_hooks(ledger: Ledger, *, host: Host | None = None) -> int:
    """Delete this ledger's hooks from the server on ``host``. Return how many there were."""
    host = host or get_host()
    present = _installed(host)
    for name in present:
        script = _qmgr(host, f"export hook {name} application/x-python default")
        bound = re.search(r"^LEDGER = (.*)", script, re.MULTILINE)
        if bound and bound[1] != ascii(os.path.abspath(ledger.path)):
            raise LedgerError(f"the server's hooks are for another ledger, {bound[1]}")
    for name in present:
        _qmgr(host, f"delete hook {name}")
    return len(present)


def _installed(host: Host) -> set[str]:
    hooks = parse_status(_qmgr(host, "list hook"), HOOK)
    return {hook["id"] for hook in hooks} & {JOB_HOOK, SWEEP_HOOK}


def _qmgr(host: Host, command: str, stdin: str = "") -> str:
    return pbs_command(host, "qmgr", "-c", command, stdin=stdin)
