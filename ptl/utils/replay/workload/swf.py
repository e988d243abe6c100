"""The Standard Workload Format: a header of comments, and a line of 18 numbers for each job."""

import math
import re
from collections.abc import Iterable, Iterator
from zoneinfo import available_timezones

from ptl.lib.core.units import format_duration
from ptl.lib.formats.text import decode
from ptl.utils.analysis.reading.sources import LogFile
from ptl.utils.replay.workload.cutting import Draft
from ptl.utils.replay.workload.model import Submission, Task, WorkloadError

NO_SIZE = "Have no submit time, run time or number of processors: they are left out"
NO_WALLTIME = "Have no requested time: they ask for their run time, which favours backfilling"
OVERRAN = "Ran past their requested time: they ask for their run time"
MEMORY = "Asked for memory, which is left out"
#: Each processor is a chunk, and PBS slows with their number.
MOST_PROCESSORS = 65_536

_FIELDS = 18
_HEADER = re.compile(r";\s*(\w+)\s*:\s*(\S+)")
_JOB = re.compile(rb"(?m)^[ \t]*\d+(?:[ \t]+-?[\d.]+){%d}[ \t]*$" % (_FIELDS - 1))
#: The lines with these statuses tell of part of a job, which has a line of its own too.
_PARTS = (2, 3, 4)
_FAILED, _CANCELLED = 0, 5
#: Monday 6 January 2025, for a file that gives no date. No cluster's clock can be set before 1971.
_UNDATED, _EARLIEST, _LATEST = 1736121600, 366 * 86400, 7 * 10**9


def is_swf(file: LogFile) -> bool:
    """Return whether a file is in this format."""
    return bool(re.search(r"(?i)\.swf(\.gz)?$", file.path) or _JOB.search(file.head()))


class Swf:
    """One file, whose header is read at once."""

    def __init__(self, file: LogFile) -> None:
        self._file = file
        #: When each job with ``NO_SIZE`` came and went, as far as is known.
        self.left_out: list[tuple[float, float]] = []
        lines = map(str.strip, decode(file.head()).split("\n"))
        header = {m[1].lower(): m[2] for m in map(_HEADER.match, lines) if m}
        numbers = {
            name: int(text) for name, text in header.items() if re.fullmatch(r"\d{1,12}", text)
        }
        began = numbers.get("unixstarttime", 0)
        self.start = began if _EARLIEST <= began < _LATEST else _UNDATED
        self.named_zone = header.get("timezonestring", "UTC")
        self.timezone = self.named_zone if self.named_zone in available_timezones() else "UTC"
        self.machine = {}
        if ncpus := numbers.get("maxprocs") or numbers.get("maxnodes"):
            self.machine = {"nodes": min(numbers.get("maxnodes") or ncpus, ncpus), "ncpus": ncpus}

    def drafts(self) -> Iterator[Draft]:
        """Yield the jobs."""
        seen = set()
        for place, numbers in self._rows():
            if numbers[10] in _PARTS:
                continue
            if numbers[0] in seen:
                raise WorkloadError(f"{place}: job {numbers[0]} has a line already")
            seen.add(numbers[0])
            if draft := self._draft(place, numbers):
                yield draft
            else:
                when = self.start + numbers[1]
                self.left_out.append((when, when) if numbers[1] >= 0 else (-math.inf, math.inf))

    def _rows(self) -> Iterable[tuple[str, list[int]]]:
        lines = (line for block in self._file.blocks() for line in decode(block).split("\n")[1:])
        for number, line in enumerate(lines, 1):
            if words := line.partition(";")[0].split():
                place = f"{self._file.path}, line {number}"
                try:
                    numbers = [math.ceil(float(word)) for word in words]
                except (ValueError, OverflowError):
                    numbers = []
                if len(numbers) != _FIELDS:
                    raise WorkloadError(f"{place}: expected {_FIELDS} numbers: {line[:80]!r}")
                if self.start + sum(max(each, 0) for each in numbers[1:4]) > _LATEST:
                    raise WorkloadError(f"{place}: its times are too large to be seconds")
                yield place, numbers

    def _draft(self, place: str, numbers: list[int]) -> Draft | None:
        name, submit, wait, seconds, given, cput, _, asked, limit, memory, status = numbers[:11]
        user, group, _, queue, _, after, _ = numbers[11:]
        processors = given if given > 0 else asked
        unrun = status == _CANCELLED and seconds <= 0
        if submit < 0 or processors <= 0 or (wait if unrun else seconds) < 0:
            return None
        if processors > MOST_PROCESSORS:
            raise WorkloadError(f"{place}: a job may have at most {MOST_PROCESSORS:,} processors")
        arrival = self.start + submit
        start = None if unrun or wait < 0 else arrival + wait
        task = Task(
            max(seconds, 0),
            start=start,
            end=None if start is None else start + seconds,
            exit_status=int(status in (_FAILED, _CANCELLED)),
            cput=cput * processors if cput >= 0 else None,
            estimated=unrun,
        )
        job = Submission(
            id=str(name),
            arrival=arrival,
            user=f"user{max(user, 0)}",
            group=f"group{max(group, 0)}",
            queue=f"queue{queue}" if queue >= 0 else "",
            resources={
                "select": f"{processors}:ncpus=1",
                "place": "free",
                "walltime": format_duration(max(limit, seconds, 1)),
            },
            tasks=(task,),
            depend=(("afterany", str(after)),) if after > 0 else (),
            deleted=arrival + wait if unrun else None,
        )
        found = {NO_WALLTIME: limit <= 0, OVERRAN: 0 < limit < seconds, MEMORY: memory > 0}
        return Draft(job, frozenset(flaw for flaw, has in found.items() if has))
