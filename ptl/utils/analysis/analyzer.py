"""``PBSLogAnalyzer`` and its kin: log analysis for suites."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.formats.accounting import Record, parse_record
from ptl.lib.formats.cycles import PBSCycleInfo
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.partial import reading_logs
from ptl.lib.shell.logutils import PBSLogUtils
from ptl.utils.analysis.reading.sources import ACCOUNTING, AnalysisError, Finder
from ptl.utils.analysis.summarizing import daemons
from ptl.utils.analysis.summarizing.accounting import AccountingTally
from ptl.utils.analysis.summarizing.history import History
from ptl.utils.analysis.summarizing.patterns import PatternTally
from ptl.utils.analysis.summarizing.scheduler import (
    JobEstimatedStartTimeInfo,
    SchedulerTally,
    summarize_cycles,
    summarize_estimates,
)
from ptl.utils.analysis.summarizing.tally import Tally
from ptl.utils.analysis.summarizing.utilization import read_nodes, read_running

Time = float | None
Info = dict[Any, Any]

#: What ``comp_analyze`` answers: go on to the next line, or stop, as the window has passed.
PARSER_OK_CONTINUE, PARSER_OK_STOP = 0, 1
#: For a subclass to answer. A line that these classes can't read is counted instead.
PARSER_ERROR_CONTINUE, PARSER_ERROR_STOP = 2, 3


def _feed(tally: Tally, rec: str | bytes, start: Time, end: Time) -> int:
    line = (rec if isinstance(rec, str) else decode(rec)).rstrip("\r\n")
    tally.start, tally.end = start, end
    tally.lines += 1
    tally.feed(b"\n" + encode(line))
    when = PBSLogUtils.convert_date_time(line.partition(";")[0])
    return PARSER_OK_STOP if when and end is not None and when > end else PARSER_OK_CONTINUE


class PBSLogAnalyzer:
    """Analyses the logs of each kind, and any log by patterns. Times are epoch seconds.

    A log that is missing, or of another kind, raises ``AnalysisError``.
    """

    logutils = PBSLogUtils()

    def __init__(
        self,
        schedlog: str | None = None,
        serverlog: str | None = None,
        momlog: str | None = None,
        acctlog: str | None = None,
        genericlog: str | None = None,
        hostname: str | None = None,
        show_progress: bool = False,
    ) -> None:
        self.schedlog, self.serverlog, self.momlog = schedlog, serverlog, momlog
        self.acctlog, self.genericlog = acctlog, genericlog
        self.hostname, self.show_progress = hostname, show_progress
        self.filename = genericlog
        self.scheduler = PBSSchedulerLog(schedlog, hostname, show_progress) if schedlog else None
        self.server = PBSServerLog(serverlog, hostname, show_progress) if serverlog else None
        self.mom = PBSMoMLog(momlog, hostname, show_progress) if momlog else None
        self.accounting = PBSAccountingLog(acctlog, hostname, show_progress) if acctlog else None
        self.info: Info = {}
        self._patterns = PatternTally()

    @property
    def _tally(self) -> Tally:
        return self._patterns

    @property
    def num_conditional_matches(self) -> int:
        """How often the patterns of ``set_conditional_match`` matched."""
        return self._patterns.conditional_matches

    def set_custom_match(self, pattern: str, frequency: float | None = None) -> None:
        """Have ``analyze`` time the lines that match, and count them by ``frequency`` seconds."""
        self._patterns.time_matches(pattern, frequency)

    def set_conditional_match(self, conditions: str | Sequence[str]) -> None:
        """Count lines that match the first pattern just after one that matches the second, etc."""
        self._patterns.count_runs([conditions] if isinstance(conditions, str) else conditions)

    def analyze(
        self,
        path: str | None = None,
        start: Time = None,
        end: Time = None,
        hostname: str | None = None,
        summarize: bool = True,
        sudo: bool = False,
    ) -> Info | None:
        """Add a file or a folder to what has been read, and return the summary if asked to."""
        path = path or self.filename
        if not path:
            raise AnalysisError("no log was named")
        host = get_host(hostname or self.hostname)
        finder = Finder(host, sudo or self._tally.kind == ACCOUNTING)
        tallies = [self._tally]
        if self._tally is not self._patterns and self._patterns.figures():
            tallies.append(self._patterns)
        # A sandbox logs what cycles are read from. For any other reading it skips the test.
        only_cycles = all(isinstance(tally, SchedulerTally) for tally in tallies)
        with reading_logs(host) if only_cycles else contextlib.nullcontext():
            files = finder.files([str(path)], self._tally.kind)
            for tally in tallies:
                tally.read(files, start, end, str(path) if self.show_progress else None)
        return self.summary() if summarize else None

    def analyze_scheduler_log(
        self,
        filename: str | None = None,
        start: Time = None,
        end: Time = None,
        hostname: str | None = None,
        summarize: bool = True,
    ) -> Info | None:
        """Read a scheduler's log into ``scheduler``."""
        self.scheduler = self.scheduler or PBSSchedulerLog(None, self.hostname, self.show_progress)
        return self.scheduler.analyze(filename, start, end, hostname, summarize)

    def analyze_server_log(
        self,
        filename: str | None = None,
        start: Time = None,
        end: Time = None,
        hostname: str | None = None,
        summarize: bool = True,
    ) -> Info | None:
        """Read a server's log into ``server``."""
        self.server = self.server or PBSServerLog(None, self.hostname, self.show_progress)
        return self.server.analyze(filename, start, end, hostname, summarize)

    def analyze_mom_log(
        self,
        filename: str | None = None,
        start: Time = None,
        end: Time = None,
        hostname: str | None = None,
        summarize: bool = True,
    ) -> Info | None:
        """Read a MoM's log into ``mom``."""
        self.mom = self.mom or PBSMoMLog(None, self.hostname, self.show_progress)
        return self.mom.analyze(filename, start, end, hostname, summarize)

    def analyze_accounting_log(
        self,
        filename: str | None = None,
        start: Time = None,
        end: Time = None,
        hostname: str | None = None,
        summarize: bool = True,
    ) -> Info | None:
        """Read an accounting log into ``accounting``, as root if need be."""
        self.accounting = self.accounting or PBSAccountingLog(
            None, self.hostname, self.show_progress
        )
        return self.accounting.analyze(filename, start, end, hostname, summarize)

    def analyze_logs(
        self,
        schedlog: str | None = None,
        serverlog: str | None = None,
        momlog: str | None = None,
        acctlog: str | None = None,
        genericlog: str | None = None,
        start: Time = None,
        end: Time = None,
        hostname: str | None = None,
        showjob: bool = False,
    ) -> Info:
        """Read each log that is named here or was named to the constructor; return the summary."""
        for path, read in (
            (schedlog or self.schedlog, self.analyze_scheduler_log),
            (serverlog or self.serverlog, self.analyze_server_log),
            (momlog or self.momlog, self.analyze_mom_log),
            (acctlog or self.acctlog, self.analyze_accounting_log),
            (genericlog or self.genericlog, self.analyze),
        ):
            if path:
                read(path, start, end, hostname, False)
        return self.summary(showjob)

    def comp_analyze(self, rec: str, start: Time = None, end: Time = None, **kwargs: Any) -> int:
        """Take one line."""
        return _feed(self._tally, rec, start, end)

    def parse_custom_tag(self, rec: str, start: Time, end: Time) -> int:
        """Take one line, for the patterns only."""
        return _feed(self._patterns, rec, start, end)

    parse_conditional = parse_block = parse_custom_tag

    def epilogue(self, line: str | None) -> None:
        """Hear that the last line has been given to ``comp_analyze``."""
        self._tally.finish()

    def summary(self, showjob: bool = False, writer: Any = None) -> Info:
        """Return the figures by kind of log, and write them as JSON to ``writer`` if given."""
        self.info = self._patterns.figures()
        if self.scheduler:
            self.info["scheduler"] = self.scheduler.summary(showjobs=showjob)
        logs = {"server": self.server, "mom": self.mom, "accounting": self.accounting}
        self.info.update({kind: log.summary() for kind, log in logs.items() if log})
        if writer:
            json.dump(self.info, writer)
        return self.info


class _KindOfLog(PBSLogAnalyzer):
    def __init__(
        self, filename: str | None = None, hostname: str | None = None, show_progress: bool = False
    ) -> None:
        super().__init__(hostname=hostname, show_progress=show_progress)
        self.filename = filename

    def summary(self) -> Info:  # type: ignore[override]
        """Return the figures of all that has been read."""
        self.info = self._tally.summary() | self._patterns.figures()
        return self.info


class PBSServerLog(_KindOfLog):
    """Analyses a server's log."""

    @functools.cached_property
    def _tally(self) -> daemons.ServerTally:
        return daemons.ServerTally()

    def _take_if(self, message: bytes, line: str) -> None:
        if ";" + decode(message) in line:
            self.comp_analyze(line)

    def parse_enquejob(self, line: str) -> None:
        """Take a line if it says that a job was queued."""
        self._take_if(daemons.ENQUEUED, line)

    def parse_runjob(self, line: str) -> None:
        """Take a line if it says that a job was run."""
        self._take_if(daemons.RUN, line)

    def parse_endjob(self, line: str) -> None:
        """Take a line if it says that a job ended."""
        self._take_if(daemons.ENDED, line)

    def parse_nodeup(self, line: str) -> None:
        """Take a line if it says that a node came up."""
        self._take_if(daemons.NODE_UP, line)


class PBSMoMLog(_KindOfLog):
    """Analyses a MoM's log."""

    @functools.cached_property
    def _tally(self) -> daemons.MomTally:
        return daemons.MomTally()


class PBSSchedulerLog(_KindOfLog):
    """Analyses a scheduler's log."""

    #: Whether the summary has ``estimates``.
    estimated_parsing_enabled = False

    @functools.cached_property
    def _tally(self) -> SchedulerTally:
        return SchedulerTally(keep_cycles=True, estimates=True)

    @property
    def cycles(self) -> list[PBSCycleInfo]:
        """The cycles that have been read."""
        return self._tally.cycles

    @property
    def estimated_jobs(self) -> dict[str, JobEstimatedStartTimeInfo]:
        """The top jobs' estimated start times, by job id."""
        return self._tally.estimates

    def get_cycles(self, start: Time = None, end: Time = None) -> list[PBSCycleInfo]:
        """Return the cycles that started between these times."""
        return [cycle for cycle in self.cycles if self.logutils.in_range(cycle.start, start, end)]

    def scheduler_parsing(self, rec: str, start: Time = None, end: Time = None) -> int:
        """Take one line."""
        return self.comp_analyze(rec, start, end)

    def estimated_info_parsing(self, line: str) -> None:
        """Take one line, for its estimate of a start time."""
        self.comp_analyze(line)

    def summarize_estimated_analysis(
        self, estimated_jobs: Mapping[str, JobEstimatedStartTimeInfo] | None = None
    ) -> Info:
        """Return how the estimates of these jobs, or of all, drifted."""
        return summarize_estimates((estimated_jobs or self.estimated_jobs).values())

    def summary(  # type: ignore[override]
        self, cycles: Iterable[PBSCycleInfo] | None = None, showjobs: bool = False
    ) -> Info:
        """Return each cycle's figures under its number, and those of all under ``summary``."""
        chosen = self.cycles if cycles is None else list(cycles)
        overall = self._tally.summary() | ({} if cycles is None else summarize_cycles(chosen))
        estimates = overall.pop("estimates")
        self.info = {number: cycle.summary(showjobs) for number, cycle in enumerate(chosen)}
        self.info |= {"summary": overall} | self._patterns.figures()
        if self.estimated_parsing_enabled:
            self.info["estimates"] = estimates
        return self.info


class PBSAccountingLog(_KindOfLog):
    """Analyses an accounting log. Call the ``enable_`` methods before reading it."""

    def __init__(
        self, filename: str | None = None, hostname: str | None = None, show_progress: bool = False
    ) -> None:
        super().__init__(filename, hostname, show_progress)
        self.running_jobs: dict[str, Record] = {}
        self.job_attrs: dict[str, dict[str, str]] = {}
        self.records: list[Record] = []

    @functools.cached_property
    def _tally(self) -> AccountingTally:
        return AccountingTally()

    def enable_running_jobs_parsing(self) -> None:
        """Keep in ``running_jobs`` the ``S`` record of each job that has not stopped."""
        self._tally.listeners.append(self._follow_running)

    def enable_job_info_parsing(self) -> None:
        """Keep in ``job_attrs`` the latest value of each job's fields."""
        self._tally.listeners.append(self._note_fields)

    def enable_accounting_workload_parsing(self) -> None:
        """Keep every record in ``records``, and each job's fields in ``job_attrs``."""
        self._tally.listeners += [self.records.append, self._note_fields]

    def enable_utilization_parsing(
        self, hostname: str | None = None, nodesfile: str | None = None, jobsfile: str | None = None
    ) -> None:
        """Add utilization to the summary. With no ``nodesfile``, ask ``pbsnodes`` on the host."""
        nodes = read_nodes(hostname or self.hostname, nodesfile)
        self._tally.history = History(nodes, read_running(jobsfile) if jobsfile else ())
        self._tally.history.follow_utilization()

    process_nodes_data = enable_utilization_parsing

    def accounting_parsing(self, rec: str, start: Time = None, end: Time = None) -> int:
        """Take one line."""
        return self.comp_analyze(rec, start, end)

    def job_info(self, rec: str) -> None:
        """Add one line's fields to ``job_attrs``."""
        self._note_fields(parse_record(rec))

    def _note_fields(self, record: Record) -> None:
        self.job_attrs.setdefault(record.id, {}).update(record.fields)

    def _follow_running(self, record: Record) -> None:
        if record.type == "S":
            self.running_jobs[record.id] = record
        elif record.type in "ER":
            self.running_jobs.pop(record.id, None)
