"""``read_workload``: from what a user names to a workload."""

import math
import os
import re
import tarfile
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ptl.lib.formats.logs import may_hold
from ptl.lib.hosts.archived import members
from ptl.utils.analysis.lives.files import records
from ptl.utils.analysis.reading.sources import ACCOUNTING, AnalysisError, Finder, LogFile
from ptl.utils.analysis.reading.when import parse_when
from ptl.utils.replay.workload.accounting import NO_OWNER, Reader
from ptl.utils.replay.workload.cutting import Draft, cut, refuse_past_limit
from ptl.utils.replay.workload.model import Gap, Submission, Workload, WorkloadError
from ptl.utils.replay.workload.swf import NO_SIZE, Swf, is_swf
from ptl.utils.replay.workload.zones import local_zone, moment, zone_with

NEVER_LOGGED = (
    "No log has jobs' priorities, arrays' limits on running subjobs, nodes' outages, or changes "
    "to the configuration"
)
_DAY = 86400
#: How far outside the period logs are read, for its jobs' submissions and ends.
_AROUND = 31 * _DAY
_IN_SNAPSHOT = re.compile(r"(?:^|/)accounting/\d{8}(?:\.(?:gz|bz2|xz))?$")
_ARCHIVE = re.compile(r"\.(tgz|tar|tar\.(gz|bz2|xz))$")


def read_workload(
    paths: Sequence[str], start: str | None = None, end: str | None = None
) -> Workload:
    """Read accounting logs, or one SWF file. ``start`` and ``end`` are read in the log's zone."""
    try:
        with ExitStack() as stack:
            places = [_unpacked(os.fspath(path), stack) for path in paths]
            files = Finder().files(places, ACCOUNTING)
            source = ", ".join(map(os.fspath, paths))
            if len(files) == 1 and is_swf(files[0]):
                return _from_swf(Swf(files[0]), source, start, end)
            if odd := [file.path for file in files if is_swf(file)]:
                raise WorkloadError(f"{odd[0]} is in the Standard Workload Format: give it alone")
            return _from_logs(files, source, start, end)
    except AnalysisError as error:
        raise WorkloadError(str(error).removesuffix(", with --sudo")) from error


def _is_archive(path: str) -> bool:
    """Under another name, an archive would pass for a log, with no check that it is whole."""
    with suppress(OSError, EOFError):  # Reading it as a log will say what is wrong.
        return os.path.isfile(path) and bool(_ARCHIVE.search(path) or tarfile.is_tarfile(path))
    return False


def _unpacked(path: str, stack: ExitStack) -> str:
    """Return a folder with an archived snapshot's accounting logs; any other path as it is."""
    if not _is_archive(path):
        return path
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ptl-accounting-"))
    try:
        for name, content in members(path, _IN_SNAPSHOT.search):
            Path(folder, os.path.basename(name)).write_bytes(content)
    except OSError as error:
        raise WorkloadError(f"cannot read {path}: {error.strerror or error}") from error
    except ValueError as error:
        raise WorkloadError(str(error)) from error
    if not os.listdir(folder):
        raise WorkloadError(f"{path} holds no accounting logs")
    return folder


def _period(start: str | None, end: str | None, zone: str) -> tuple[float, float]:
    with local_zone(zone):
        first = parse_when(start) if start else -math.inf
        last = parse_when(end, end=True) if end else math.inf
    if first > last:
        raise WorkloadError(f"the period ends ({end}) before it begins ({start})")
    return first, last


def _from_logs(files: list[LogFile], source: str, start: str | None, end: str | None) -> Workload:
    # The zone is known only when the logs have been read, and moves the period by under a day.
    first, last = _period(start, end, "UTC")
    reader = Reader(first - _DAY, last + _DAY)
    unreadable: Counter[None] = Counter()
    with local_zone("UTC"):
        around = (first - _AROUND if start else None, last + _AROUND if end else None)
        near = [file for file in files if may_hold(file.path, *around)]
        drafts = reader.read(records(near, lambda _: unreadable.update([None])))
    timeline = reader.lives.timeline
    if not near:
        raise WorkloadError(f"{source} has no log of that period, going by the files' names")
    if timeline.first > timeline.last:
        raise WorkloadError(f"{source} holds no accounting records, nor a Standard Workload Format")
    zone = zone_with(reader.offsets)
    # The first record may be the end of a job, which was there until then.
    began = timeline.first - any(draft.job.arrival < timeline.first for draft in drafts)
    period = _period(start, end, zone)
    jobs, span, gaps = _cut(drafts, source, (began, timeline.last), period, zone)
    gaps += _left_out(NO_OWNER, reader.left_out, period)
    gaps += [
        Gap(f"There are no records for {gap}: files are missing, or nothing happened", None)
        for gap in timeline.gaps
        if gap.start < span[1] and gap.end > span[0]
    ]
    if back := timeline.steps_back:
        gaps.append(Gap(f"The log goes back in time at {back} place(s): jobs may be wrong", None))
    if unreadable:
        gaps.append(Gap(f"{unreadable[None]} line(s) are no accounting records", None))
    gaps.append(Gap(NEVER_LOGGED, None))
    return Workload(jobs, *span, zone, tuple(gaps), source, vnodes=reader.sizes.vnodes())


def _from_swf(swf: Swf, source: str, start: str | None, end: str | None) -> Workload:
    period = _period(start, end, swf.timezone)
    drafts, first, last = [], math.inf, -math.inf
    for draft in swf.drafts():
        job = draft.job
        left = job.tasks[0].end or job.deleted or job.arrival
        first, last = min(first, job.arrival), max(last, left)
        if job.arrival <= period[1] and left >= period[0]:
            drafts.append(draft)
            refuse_past_limit(len(drafts))
    if first > last:
        raise WorkloadError(f"{source} has no job with a run time and a number of processors")
    jobs, span, gaps = _cut(drafts, source, (first, last), period, swf.timezone)
    gaps += _left_out(NO_SIZE, swf.left_out, period)
    if swf.named_zone != swf.timezone:
        gaps.append(Gap(f"This machine has no time zone {swf.named_zone}: UTC is used", None))
    return Workload(jobs, *span, swf.timezone, tuple(gaps), source, swf.machine)


def _left_out(text: str, jobs: list[tuple[float, float]], period: tuple[float, float]) -> list[Gap]:
    count = sum(came <= period[1] and went >= period[0] for came, went in jobs)
    return [Gap(text, count)] * bool(count)


def _cut(
    drafts: list[Draft],
    source: str,
    covered: tuple[float, float],
    period: tuple[float, float],
    zone: str,
) -> tuple[tuple[Submission, ...], tuple[int, int], list[Gap]]:
    """Return the jobs of as much of the period as the source covers."""
    start, end = int(max(covered[0], period[0])), int(min(covered[1], period[1]))
    jobs, gaps = cut(drafts, start, end) if start <= end else ((), [])
    if not jobs:
        first, last = (moment(when, zone) for when in covered)
        where = " in that period" if min(map(abs, period)) < math.inf else ""
        raise WorkloadError(
            f"{source} has no jobs to replay{where}; it runs from {first} to {last}"
        )
    if any(_DAY < lacking < math.inf for lacking in (start - period[0], period[1] - end)):
        gaps.append(Gap("The log covers only part of the period that was asked for", None))
    return jobs, (start, end), gaps
