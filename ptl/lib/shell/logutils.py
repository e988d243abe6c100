"""``PBSLogUtils``: small tools for log files and their times."""

import io
import itertools
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, BinaryIO

from ptl.lib.cluster.current import get_host
from ptl.lib.core.units import duration_seconds
from ptl.lib.formats.figures import format_rate, interval_figures, percentile
from ptl.lib.formats.logs import day_name, line_matcher, may_hold, parse_stamp, stamp_lines
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT

Match = tuple[int, str]


def _open(log: str, hostname: str | None, sudo: bool) -> BinaryIO:
    return io.BytesIO(get_host(hostname).read(log, user=ROOT if sudo else None))


class PBSLogUtils:
    """Tools for log files. Times are epoch seconds, and stamps are in the local time zone."""

    @classmethod
    def convert_date_time(cls, dt: str | None = None, fmt: str | None = None) -> float | None:
        """Return the time of a log stamp, or of a date in ``fmt``; None if it is neither."""
        if dt is None:
            return None
        formats = [fmt] if fmt else ["%m/%d/%Y %H:%M:%S"]
        for form in (*formats, formats[0] + ".%f"):
            try:
                moment = datetime.strptime(dt.strip(), form)
            except (ValueError, re.error):
                continue
            return moment.timestamp() if "%f" in form else int(moment.timestamp())
        return None

    @staticmethod
    def convert_resv_date_time(date_time: str) -> int:
        """Return the time of a date as ``pbs_rstat -f`` prints it."""
        return int(time.mktime(time.strptime(date_time)))

    @staticmethod
    def convert_hhmmss_time(tm: str) -> int:
        """Return the seconds in ``HH:MM:SS``."""
        return duration_seconds(tm)

    @staticmethod
    def get_day(tm: float | None = None) -> str:
        """Return the name of the log file for the day of ``tm``, by default today."""
        return day_name(time.time() if tm is None else tm)

    def open_log(
        self,
        log: str,
        hostname: str | None = None,
        sudo: bool = False,
        start: int | None = None,
        num_records: int | None = None,
    ) -> BinaryIO | None:
        """Open a file for bytes: ``num_records`` lines from line ``start``, counted from 1.

        Return None if it can't be read.
        """
        try:
            stream = _open(log, hostname, sudo)
        except OSError:
            return None
        if start is None and num_records is None:
            return stream
        first = max((start or 1) - 1, 0)
        last = None if num_records is None else first + num_records
        return io.BytesIO(b"".join(itertools.islice(stream, first, last)))

    def get_num_lines(self, log: str, hostname: str | None = None, sudo: bool = False) -> int:
        """Return how many lines a file has."""
        return sum(1 for _ in _open(log, hostname, sudo))

    def get_timestamps(
        self,
        logfile: str | None = None,
        hostname: str | None = None,
        num: int | None = None,
        sudo: bool = False,
    ) -> list[float] | None:
        """Return the times of the first ``num`` records, or of all; None if there is no file."""
        stream = self.open_log(logfile, hostname, sudo) if logfile else None
        if stream is None:
            return None
        stamps = filter(None, (parse_stamp(decode(line)) for line in stream))
        return [stamp[0] for stamp in itertools.islice(stamps, num)]

    def get_log_files(
        self,
        hostname: str | None,
        path: str,
        start: float | None,
        end: float | None,
        sudo: bool = False,
    ) -> list[str]:
        """Return the file ``path``, or the files in that folder for the days of this time."""
        found = get_host(hostname).sizes([os.path.abspath(path)], user=ROOT if sudo else None)
        return sorted(name for name in found if name == path or may_hold(name, start, end))

    def match_msg(
        self,
        lines: Iterable[str] | None,
        msg: str,
        allmatch: bool = False,
        regexp: bool = False,
        starttime: float | None = None,
        endtime: float | None = None,
    ) -> Match | list[Match] | None:
        """Return the first ``(index, line)`` that holds ``msg``, or a list of all; else None."""
        holds = line_matcher(msg, regexp)
        matches: Iterator[Match] = (
            (line.number - 1, line.text)
            for line in stamp_lines(lines or ())
            if holds(line.text) and line.within(starttime, endtime)
        )
        return (list(matches) or None) if allmatch else next(matches, None)

    def in_range(self, tm: float, start: float | None = None, end: float | None = None) -> bool:
        """Return whether ``tm`` is between the limits that are given."""
        return (start is None or tm >= start) and (end is None or tm <= end)

    def get_rate(self, in_list: Sequence[float] = ()) -> str | int:
        """Return how often these times come, such as ``1.50/s`` or ``10.80/hr``; 0 for none."""
        return format_rate(in_list)

    @staticmethod
    def percentile(N: Sequence[float], percent: float) -> float | None:
        """Return the value at ``percent`` (0 to 1) of the sorted ``N``; None if it is empty."""
        return percentile(N, percent) if N else None

    @staticmethod
    def process_intervals(
        intervals: Sequence[float], groups: Mapping[str, Any] | None, frequency: float | None = 60
    ) -> dict[str, Any]:
        """Return the gaps between these times, and their counts in spells of ``frequency``."""
        return interval_figures(intervals, groups, frequency)
