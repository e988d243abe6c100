"""``Scheduler``: one of a server's schedulers."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.cluster.reset.settings import plan, settable
from ptl.lib.core.constants import SCHED
from ptl.lib.core.errors import PbsServiceError, PtlExpectError, PtlLogMatchError
from ptl.lib.core.ifl import MGR_CMD_SET
from ptl.lib.core.types import PbsTypeChunk
from ptl.lib.core.waiting import wait_until
from ptl.lib.daemons.fairshare import Fairshare, FairshareTree, parse_resource_group
from ptl.lib.daemons.scheduler_calendar import SchedulerCalendar
from ptl.lib.daemons.scheduler_config import SchedulerConfig
from ptl.lib.daemons.scheduler_process import DEFAULT, LONGEST_CYCLE
from ptl.lib.daemons.service import Setup
from ptl.lib.formats.cycles import CYCLE_START, PBSCycleInfo, parse_cycles
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, File, Result
from ptl.lib.hosts.registry import get_host

#: Each file in sched_priv, and its default in PBS_EXEC/etc.
_DEFAULT_FILES = {
    "sched_config": "pbs_sched_config",
    "holidays": "pbs_holidays",
    "resource_group": "pbs_resource_group",
    "dedicated_time": "pbs_dedicated",
}
_USAGE_FILES = ("usage", "usage.bak", "usage.touch")
_FILE_MODE = 0o644
#: How long a reset waits for a cycle to end, before it restarts the scheduler.
_STUCK_SECONDS = 3
#: The bit of ``log_events`` under which cycles are logged.
_LOGS_CYCLES = 0x80
_FORMULA = re.compile(r";Job;([^;]+);Formula Evaluation = (\S+)")


class Scheduler(SchedulerConfig, SchedulerCalendar):
    """A scheduler: its process, its files, its fairshare tree and its cycles."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fairshare = Fairshare(self._pbsfs)
        self._made: list[str] = []
        self._defaults: dict[str, File] = {}

    def pbs_version(self) -> str:
        """Return the scheduler's version."""
        output = self._run([self._exec("sbin/pbs_sched"), "--version"]).stdout
        return decode(output).partition("=")[2].strip()

    # Cycles.

    def _set_scheduling(self, value: object) -> None:
        self.server.manager(MGR_CMD_SET, SCHED, {"scheduling": str(value)}, id=self.sc_name)

    def _finish_cycle(self) -> None:
        if not self._settle(LONGEST_CYCLE):
            raise PtlExpectError(rv=False, rc=1, msg=f"{self!r} did not finish its cycle")

    def run_scheduling_cycle(self) -> None:
        """Run one whole cycle that begins after this call; ``scheduling`` is left as it was."""
        was_on = self._refresh().get("scheduling") == "True"
        if was_on:
            self._set_scheduling(False)
        self._finish_cycle()
        log = self._log
        seen = len(log.fresh())
        logged = int(self.attributes.get("log_events", _LOGS_CYCLES)) & _LOGS_CYCLES

        def began() -> bool:
            if not logged:
                return self._refresh().get("state", "down") != "down"
            return any(CYCLE_START in line.text for line in log.fresh()[seen:])

        self._set_scheduling(True)
        started = wait_until(
            began, self.ptl_conf["max_attempts"] * self.ptl_conf["attempt_interval"]
        )
        if not was_on:
            self._set_scheduling(False)
        if not started:
            state = self._refresh().get("state")
            raise PtlLogMatchError(rv=False, rc=1, msg=f"{self!r} began no cycle; it is {state}")
        self._finish_cycle()

    def _lines(self, start: float | None, end: float | None = None) -> list[str]:
        """Return the log's lines between two times; by default, all of this test's."""
        log = self._log
        earlier = log.earlier(start) if start and start < log.marked_at else []
        return [line.text for line in [*earlier, *log.fresh()] if line.within(start, end)]

    def cycles(
        self,
        start: float | None = None,
        end: float | None = None,
        firstN: int | None = None,
        lastN: int | None = None,
    ) -> list[PBSCycleInfo]:
        """Return the cycles between two times, oldest first, once the current one has ended."""
        self._settle()
        cycles = parse_cycles(self._lines(start, end))
        return cycles[max(len(cycles) - lastN, 0) :] if lastN is not None else cycles[:firstN]

    def job_formula(
        self,
        jobid: str | None = None,
        starttime: float | None = None,
        max_attempts: int | None = None,
    ) -> float | dict[str, float]:
        """Return a job's latest ``job_sort_formula`` value from the log, or every job's by id."""
        self._settle()
        message = f"{jobid or ''};Formula Evaluation = "
        wanted = f";{message}" if jobid else message
        self.log_match(wanted, n="ALL", starttime=starttime, max_attempts=max_attempts)
        found = filter(None, map(_FORMULA.search, self._lines(starttime)))
        values = {match[1]: float(match[2]) for match in found}
        return values[jobid] if jobid else values

    def alloc_to_execvnode(self, chunks: Iterable[PbsTypeChunk | Mapping[str, Any]]) -> str:
        """Return the ``exec_vnode`` of these chunks, or of ``{vnode: resources}`` for each."""
        return "+".join(map(_chunk_text, chunks))

    # Fairshare.

    def _pbsfs(self, *arguments: str) -> Result:
        # A cycle reads and writes the same file.
        self._settle()
        name = [] if self.sc_name == DEFAULT else ["-I", self.sc_name]
        return self._run([self._exec("sbin/pbsfs"), *name, *arguments], user=self.user)

    @property
    def resource_group_file(self) -> str:
        """The path of ``resource_group``."""
        return f"{self._priv_dir}/resource_group"

    @property
    def resource_group(self) -> FairshareTree:
        """The tree that ``resource_group`` defines, without usage."""
        return self.parse_resource_group()

    @property
    def fairshare_tree(self) -> FairshareTree:
        """The tree with its present usage."""
        return self.fairshare._tree()

    def parse_resource_group(
        self, hostname: str | None = None, resource_group: str | None = None
    ) -> FairshareTree:
        """Return the tree in the scheduler's ``resource_group``, or in this one on this host."""
        host = get_host(hostname) if hostname else self._host
        path = resource_group or self.resource_group_file
        text = decode(host.read(path, user=ROOT))
        return parse_resource_group(text, FairshareTree(host.name, path))

    def add_to_resource_group(
        self, name: object, fairshare_id: int, parent: object, nshares: int, validate: bool = True
    ) -> bool:
        """Add an entity under ``parent`` ("root" at the top), or change the one of this name.

        With ``validate`` the scheduler reads the file at once. If it rejects the entry, the old
        file is put back and ``PbsSchedConfigError`` is raised.
        """
        entry = f"{name}\t{fairshare_id}\t{parent}\t{nshares}"
        self.logger.info("%r: resource group %s", self, entry)
        path = self.resource_group_file
        lines = self._read(path).splitlines()
        lines = [entry if line.split()[:1] == [str(name)] else line for line in lines]
        text = "".join(f"{line}\n" for line in (lines if entry in lines else [*lines, entry]))
        if validate:
            self._write_checked(path, text, ";fairshare;")
        else:
            self._write(path, text)
        return True

    def decay_fairshare_tree(self) -> bool:
        """Multiply all usage by ``fairshare_decay_factor``."""
        return self._pbsfs("-d").rc == 0

    # Making, resetting and removing it.

    def _setup_paths(self) -> list[str]:
        return [f"{self._priv_dir}/{name}" for name in (*_DEFAULT_FILES, *_USAGE_FILES)]

    def _default_setup(self) -> Setup:
        sources = {name: self._exec(f"etc/{source}") for name, source in _DEFAULT_FILES.items()}
        if not self._defaults.keys() >= set(sources.values()):
            self._defaults = self._host.read_files(sources.values())
        return {
            f"{self._priv_dir}/{name}": File(self._defaults[source].data, _FILE_MODE)
            for name, source in sources.items()
        }

    def _reload(self, changed: set[str]) -> None:
        if process := self._process():
            self._signal(process, "HUP", _STUCK_SECONDS)
            if not self._hup_done(process):  # In a cycle that waits for a script, for example.
                self.terminate()
                self.start()
        # A last cycle under the old settings may have written the usage again.
        usage = f"{self._priv_dir}/usage"
        unwanted = usage in changed and usage not in (self._baseline or {})
        if unwanted and self._host.existing([usage], user=ROOT):
            self._host.remove([usage], user=ROOT)
            self._reread()

    def _revert_attributes(self) -> None:
        """Give the scheduler the attributes that tests begin with, if it is one they begin with."""
        wanted = (self.server._wanted or {}).get(SCHED, {}).get(self.sc_name)
        if wanted is not None and (found := self._refresh()):
            now = {SCHED: {self.sc_name: settable(SCHED, found)}}
            self.server._qmgr(plan(now, {SCHED: {self.sc_name: wanted}}))

    def revert_to_defaults(self) -> bool:
        """Put back the default attributes and files, forget all usage, and leave it running."""
        self._revert_attributes()
        self._held.clear()
        self._unapplied = False
        self._dedicated_path = None
        self._revert_files()
        self.cleanup_files()
        return True

    def create_scheduler(self, sched_home: str | None = None) -> None:
        """Make the folders and default files of a scheduler that the server has been told of.

        ``sched_home`` is where a ``sched_priv`` or ``sched_log`` that is a relative path starts.
        """
        self._refresh()
        home = sched_home or self.pbs_conf["PBS_HOME"]
        priv, logs = (os.path.join(home, folder) for folder in (self._priv_dir, self._log_dir))
        found = self._host.existing([priv, logs], user=ROOT)
        result = self._run(["mkdir", "-p", "-m", "755", "--", priv, logs], user=ROOT)
        if result.rc:
            raise PbsServiceError(rv=False, rc=result.rc, msg=result.err)
        self._made += [folder for folder in (priv, logs) if folder not in found]
        if priv not in found:
            for path, file in self._default_setup().items():
                self._host.write(os.path.join(home, path), file.data, user=ROOT, mode=file.mode)
        self._own(priv, logs)
        self._held.clear()

    def _discard(self) -> None:
        """Kill the scheduler, and delete what was made for it."""
        self.terminate()
        self.cleanup_files()
        self._host.remove(self._made, user=ROOT)
        self._made.clear()


def _chunk_text(chunk: PbsTypeChunk | Mapping[str, Any]) -> str:
    if isinstance(chunk, PbsTypeChunk):
        return str(chunk)
    built = PbsTypeChunk()
    for vnode, resources in chunk.items():
        built.add(vnode, resources)
    return str(built)
