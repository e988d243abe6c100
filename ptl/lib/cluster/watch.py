"""Noticing what went wrong behind a test's back: dead daemons, core files, hooks that raised."""

import json
import textwrap

from ptl.lib.cluster import crashes
from ptl.lib.cluster.context import Context
from ptl.lib.cluster.crashes import Cores
from ptl.lib.cluster.findings import Findings
from ptl.lib.cluster.keeping import Keeping
from ptl.lib.cluster.logs import is_poll
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PtlException
from ptl.lib.core.threads import at_once
from ptl.lib.formats.hook_errors import Raised, find_raised, suspects
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host
from ptl.lib.hosts.partial import PartialLogs

_MOST_SHOWN = 5
_DUMP_SECONDS = 120


def _explain(daemon: Daemon, error: Raised) -> str:
    """Return a hook's exception, with its line as far as that can be told."""
    who = f"The {error.event} hook {error.hook!r}" if error.hook else "A hook"
    said = f"{who} raised on {daemon.shortname}:\n  {error.kind}: {error.text}".removesuffix(": ")
    path, host = f"{daemon.priv_dir}/hooks/{error.hook}.PY", daemon.host
    if not (file := host.read_files([path], user=ROOT).get(path)):
        return said
    known = host.raised_at(error.hook, error.text) if isinstance(host, PartialLogs) else []
    rows = dict(enumerate(map(decode, file.data.splitlines()), 1))
    numbers = known or suspects(file.data, error)
    if len(numbers) > _MOST_SHOWN or not numbers:
        return f"{said}\n  PBS logs no line number. In the sandbox, the failure shows the line."
    lines = "\n  or ".join(f"line {n}: {rows.get(n, '').strip()}" for n in numbers)
    return f"{said}\n  at {lines}" + "\n  (inferred: PBS logs no line number)" * (not known)


class Watch:
    """Compares the cluster after a test with the cluster before it."""

    def __init__(self, context: Context, daemons: Daemons) -> None:
        self._context = context
        self._daemons = daemons
        self.keeping = Keeping(daemons)
        self.findings = Findings(context, self.keeping)
        self._cores: dict[Host, Cores] = {}
        self._watched: list[Daemon] = []

    def mark_logs(self) -> dict[Host, Cores]:
        """Mark where each log ends. Return the core files, which the same request finds."""

        def on_host(host: Host) -> Cores:
            logs = [daemon.log for daemon in groups[host]]
            logs += [daemon.accounting for daemon in groups[host] if daemon.kind == "server"]
            folders = [*(log.path for log in logs), *(daemon.priv_dir for daemon in groups[host])]
            return crashes.cores_among(host, self._context.mark_logs(host, folders))

        groups = self._daemons.by_host()
        return dict(zip(groups, at_once(on_host, groups), strict=True))

    def begin(self) -> None:
        """Mark the logs, and note the core files that are already there."""
        self._cores = self.mark_logs() | self._cores
        self._watched = self._daemons.every()
        self.findings.note("before the test's own steps, as the cluster started or was reset")

    def end(self) -> None:
        """Tell the test of each new core file, and each daemon that died by itself."""

        def on_host(host: Host) -> None:
            # A daemon that is gone from this table has left its core by the next look.
            table = host.processes()
            before, cores = self._cores.pop(host, None), self._find_cores(host)
            new = crashes.new_cores(cores if before is None else before, cores)
            run.faults.extend(self._crash(host, path) for path in new)
            for daemon in groups[host]:
                handled = (daemon.shortname, daemon.kind) in run.handled
                if daemon in self._watched and not handled and not daemon.instances(table):
                    pattern = crashes.diverted(host)
                    run.doubt(
                        f"pbs_{daemon.kind} on {daemon.shortname} is gone, "
                        "though the test never stopped or signalled it"
                        + f" (kernel.core_pattern sends any core to {pattern})"
                        * bool(pattern)
                    )

        run, groups = self._context.run, self._daemons.by_host()
        at_once(on_host, groups if self._watched else ())
        self._watched = []
        self.findings.note()

    def crashes_since(self, start: float) -> list[str]:
        """Describe the crashes during a test whose own process did not live to notice them."""
        return self.findings.take() + [
            self._crash(host, path)
            for host in self._daemons.by_host()
            for path, core in self._find_cores(host).items()
            if core.written >= start
        ]

    def _find_cores(self, host: Host) -> Cores:
        folders = {daemon.priv_dir for daemon in self._daemons.by_host()[host]}
        return crashes.cores_among(host, host.sizes(folders, user=ROOT))

    def _crash(self, host: Host, path: str) -> str:
        """Describe a crash, and keep its core."""
        self._context.give_time(lambda: not crashes.being_written(host), _DUMP_SECONDS)
        daemon = next(d for d in self._daemons.by_host()[host] if path.startswith(d.priv_dir))
        shown, whole = crashes.backtrace(host, path)
        if whole:
            self.keeping.add_text(daemon, f"{path}-backtrace.txt", whole)
        for core in crashes.cores_among(host, [path]).values():
            self.keeping.add_file(daemon, path, core.size)
        return f"a daemon on {host.name} left the core file {path}\n{textwrap.indent(shown, '  ')}"

    def hook_errors(self) -> list[str]:
        """Describe the exceptions that have ended hooks in this test, each where it first did."""
        found: dict[Raised, Daemon] = {}
        for daemon in self._daemons.every():
            if daemon.kind in ("server", "mom") and daemon.log.marked_at:
                for error in find_raised("".join(f"{line.text}\n" for line in daemon.log.fresh())):
                    found.setdefault(error, daemon)
        return [_explain(daemon, error) for error, daemon in list(found.items())[:_MOST_SHOWN]]

    def evidence(self) -> dict[str, str]:
        """Return, by file name, this test's slice of each log and the state of each server."""
        files = {}
        for daemon in self._daemons.every():
            lines = (f"{line.text}\n" for line in daemon.log.fresh() if not is_poll(line))
            files[f"{daemon.label.replace(' ', '-')}-{daemon.shortname}.log"] = "".join(lines)
        for server in self._daemons.servers.values():
            records = "".join(f"{line.text}\n" for line in server.accounting.fresh())
            files[f"accounting-{server.shortname}.log"] = records
            kinds = (c.SERVER, c.SCHED, c.QUEUE, c.NODE, c.JOB, c.RESV, c.HOOK, c.RSC)
            try:
                state = {c.PBS_OBJ_MAP[kind]: server.connection.look(kind) for kind in kinds}
            except PtlException as error:
                state = {"error": error.msg}
            files[f"state-{server.shortname}.json"] = json.dumps(state, indent=1)
        return files
