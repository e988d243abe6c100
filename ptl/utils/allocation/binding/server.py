"""The PBS server that a ledger is bound to, through its commands and its accounting folder."""

import ast
import os
import re
import secrets
import subprocess
from collections.abc import Iterator, Sequence

from ptl.lib.core.constants import HOOK, SCHED
from ptl.lib.formats.status import Status, parse_status
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host
from ptl.utils.allocation.records import LedgerError

_TIMEOUT = 240
_JOBS_AT_ONCE = 500
#: What the commands say of a job that has ended since it was listed.
_GONE = re.compile(r"Unknown Job Id|Job has finished|invalid for state", re.IGNORECASE)


class Server:
    """Runs PBS's commands as root on the server's host."""

    def __init__(self, host: Host, conf_file: str | None = None) -> None:
        self._host = host
        self.conf_file = conf_file or host.conf_file
        try:
            self._conf = host.read_conf(self.conf_file)
        except OSError as error:
            raise LedgerError(f"no PBS on {host.name}: cannot read {self.conf_file}") from error
        for name in {"PBS_EXEC", "PBS_HOME"} - self._conf.keys():
            raise LedgerError(f"{self.conf_file} does not set {name}")

    def run(
        self, name: str, *arguments: str, stdin: str = "", user: str | None = ROOT
    ) -> tuple[str, list[str]]:
        """Return a command's output, and its complaints if it failed."""
        argv = [f"{self._conf['PBS_EXEC']}/bin/{name}", *arguments]
        env = {"PBS_CONF_FILE": self.conf_file}
        try:
            result = self._host.run(
                argv, user=user, stdin=stdin.encode(), env=env, timeout=_TIMEOUT
            )
        except subprocess.TimeoutExpired as error:
            raise LedgerError(f"{name} had no answer in {_TIMEOUT} seconds") from error
        complaints = result.err or [f"exit status {result.rc}"]
        return decode(result.stdout), complaints if result.rc else []

    def command(self, name: str, *arguments: str, stdin: str = "") -> str:
        """Return the output of a command that must succeed."""
        output, complaints = self.run(name, *arguments, stdin=stdin)
        if complaints:
            raise LedgerError(f"{name} {' '.join(arguments)} failed: {'; '.join(complaints)}")
        return output

    def qmgr(self, directive: str, stdin: str = "") -> str:
        """Return the output of a directive."""
        return self.command("qmgr", "-c", directive, stdin=stdin)

    def on_jobs(self, jobs: Sequence[str], name: str, *arguments: str) -> str:
        """Run a command on jobs, some of which may have ended meanwhile."""
        outputs = []
        for first in range(0, len(jobs), _JOBS_AT_ONCE):
            output, complaints = self.run(name, *arguments, *jobs[first : first + _JOBS_AT_ONCE])
            if real := [line for line in complaints if not _GONE.search(line)]:
                raise LedgerError(f"{name} {' '.join(arguments)} failed: {'; '.join(real[:3])}")
            outputs.append(output)
        return "".join(outputs)

    def hooks(self) -> set[str]:
        """Return the names of the hooks."""
        return {hook["id"] for hook in parse_status(self.qmgr("list hook"), HOOK)}

    def ledger_of(self, hook: str) -> str | None:
        """Return the path of the ledger that a hook is for; None for any other hook."""
        text, _ = self.run("qmgr", "-c", f"export hook {hook} application/x-python default")
        named = re.match(r"""# Written by "pbs_alloc.*?^LEDGER = ([^\n]*)""", text, re.S | re.M)
        return ast.literal_eval(named[1]) if named else None

    def is_for(self, hook: str, ledger: str) -> bool:
        """Tell whether a hook is for the ledger at this path."""
        path = self.ledger_of(hook)
        return path is not None and os.path.realpath(path) == os.path.realpath(ledger)

    def jobs(self) -> list[Status]:
        """Return the jobs and arrays, and those subjobs that have started."""
        # In the usual listing, a line break in a job's variables can look like another job.
        bar = f"|{secrets.token_hex(6)}|"
        flags = ("-f", "-F", "dsv", "-D", bar)
        jobs = _delimited(self.command("qstat", *flags), bar)
        if any("[]" in job["id"] for job in jobs):
            started = self.command("qselect", "-T", "-s", "RESU").split()
            subjobs = [name for name in started if re.search(r"\[\d", name)]
            jobs += _delimited(self.on_jobs(subjobs, "qstat", *flags), bar)
        return jobs

    def start_cycle(self) -> None:
        """Have each scheduler begin a cycle, unless its scheduling is off."""
        for scheduler in parse_status(self.qmgr("list sched @default"), SCHED):
            if scheduler.get("scheduling") == "True":
                self.qmgr(f"set sched {scheduler['id']} scheduling = True")

    def accounting(self, day: str, offset: int = 0) -> Iterator[tuple[list[str], str, int]]:
        """From this place on, yield each accounting file's lines, its day, and where they end."""
        folder = f"{self._conf['PBS_HOME']}/server_priv/accounting"
        try:
            sizes = self._host.sizes([folder], user=ROOT)
            if not sizes and not self._host.existing([folder], user=ROOT):
                raise LedgerError(f"cannot read {folder} as root; is this the server's host?")
            for path, size in sorted(sizes.items()):
                name = path.rpartition("/")[2]
                start = offset if name == day and offset <= size else 0
                if name.isdigit() and name >= day and start < size:
                    data = self._host.read(path, user=ROOT, offset=start)
                    # What follows the last newline is still being written.
                    data = data[: data.rfind(b"\n") + 1]
                    yield decode(data).split("\n")[:-1], name, start + len(data)
        except OSError as error:
            raise LedgerError(f"cannot read the accounting log: {error}") from error


def _delimited(listing: str, bar: str) -> list[Status]:
    jobs = []
    for line in listing.split("\n"):
        # qstat doubles the backslash in a name such as DOMAIN\lab.
        head, *pairs = line.replace("\\\\", "\\").split(bar)
        if pairs:
            job = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
            jobs.append({**job, "id": head.removeprefix("Job Id:").strip()})
    return jobs
