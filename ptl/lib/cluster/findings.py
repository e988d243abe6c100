"""``Findings``: what sanitizers and valgrind report on a private cluster's hosts."""

import contextlib
import json
import os
import textwrap

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.keeping import Keeping
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.threads import at_once
from ptl.lib.formats.builds.findings import Finding, find_reports
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host

#: In each private host: what PTL has there for the build under test.
FOLDER = "/run/ptl-build"
#: There each process writes a file that ends in its id.
REPORTS = f"{FOLDER}/reports"
#: This exists if leaks are looked for.
LEAKS = f"{FOLDER}/leaks"
#: How much of each file has been read. It outlasts a worker.
_READ = f"{FOLDER}/read.json"
_MOST_SHOWN, _MOST_LINES = 3, 40
_WRITING_SECONDS = 60


def every_host(context: Context) -> list[Host]:
    """Return the cluster's hosts, with or without a daemon."""
    roles = ("servers", "moms", "comms", "clients")
    names = (entry.partition("@")[0] for role in roles for entry in context.options.items(role))
    return list(dict.fromkeys(map(context.hosts.get, names)))


def _shown(report: Finding) -> str:
    lines = "\n".join(report.lines).strip("\n").split("\n")
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES - 2], "...", lines[-1]]
    return textwrap.indent("\n".join(lines), "  ")


class Findings:
    """Hands out each report once, and keeps the whole of it as evidence."""

    def __init__(self, context: Context, keeping: Keeping) -> None:
        self._context = context
        self._keeping = keeping
        self._kept = 0

    def note(self, when: str = "") -> None:
        """Fail the running test for the reports that have come since the last look."""
        if found := self.take(when):
            self._context.run.faults += found
            self._context.run.reported = True

    def take(self, when: str = "") -> list[str]:
        """Describe the reports that have come since the last look."""
        if not self._context.options.instrumented:
            return []
        hosts, said = every_host(self._context), []
        for host, texts in zip(hosts, at_once(self._unread, hosts), strict=True):
            for path, text in texts.items():
                if not (reports := find_reports(text)):
                    continue
                self._kept += 1  # A process may report again before the evidence is fetched.
                name = f"{short_name(host.name)}/reports/{self._kept}-{os.path.basename(path)}.txt"
                self._keeping.add_named(name, text)
                where = ", ".join(filter(None, [f"on {host.name}", when]))
                said += [
                    f"{each.tool} reported {where} ({name}):\n{_shown(each)}" for each in reports
                ]
        more = len(said) - _MOST_SHOWN
        return said[:_MOST_SHOWN] + [f"The evidence has {more} more of these reports."] * (more > 0)

    def _unread(self, host: Host) -> dict[str, str]:
        sizes = {path: size for path, size in host.sizes([REPORTS], user=ROOT).items() if size}
        read: dict[str, int] = {}
        with contextlib.suppress(FileNotFoundError):
            read = json.loads(host.read(_READ, user=ROOT)) if sizes else {}
        texts = {}
        for path in sorted(path for path, size in sizes.items() if size != read.get(path)):
            # A shorter file is a new one, of a process with the same id.
            start = read.get(path, 0) if sizes[path] > read.get(path, 0) else 0
            data = self._once_written(host, path, start)
            texts[path], read[path] = decode(data), start + len(data)
        if texts:
            host.write(_READ, json.dumps(read).encode(), user=ROOT)
        return texts

    def _once_written(self, host: Host, path: str, start: int) -> bytes:
        """A report takes time to write, since each frame is looked up."""
        pid, data = path.rpartition(".")[2], b""
        for _ in self._context.looks(_WRITING_SECONDS):
            lives = pid.isdecimal() and any(each.state != "Z" for each in host.process(int(pid)))
            data = host.read(path, user=ROOT, offset=start)
            # ASan begins with a rule, and only then says what it has found.
            begun = not data.endswith(b"\n") or data.endswith(b"=" * 20 + b"\n")
            if not lives or (not begun and all(each.whole for each in find_reports(decode(data)))):
                break
        return data
