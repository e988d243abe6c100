"""The tally of any log, by the user's own patterns."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence

from ptl.lib.formats.figures import interval_figures
from ptl.lib.formats.logs import Line, stamp_lines
from ptl.lib.formats.text import decode
from ptl.utils.analysis.reading.sources import AnalysisError
from ptl.utils.analysis.summarizing.tally import Summary, Tally


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise AnalysisError(f"{pattern!r} is not a regular expression: {error}") from error


class PatternTally(Tally):
    """Times the lines that match a pattern, and counts runs of lines that match several."""

    def __init__(self) -> None:
        super().__init__()
        self._pattern: re.Pattern[str] | None = None
        self._frequency: float | None = None
        self._times: list[float] = []
        self._groups: dict[str, list[str]] = defaultdict(list)
        self._conditions: list[re.Pattern[str]] = []
        self._recent: deque[str] = deque()
        self._line: Line | None = None
        self.conditional_matches = 0

    def time_matches(self, pattern: str, frequency: float | None) -> None:
        """Time the matches of ``pattern``, and count them in spells of ``frequency`` seconds."""
        self._pattern, self._frequency = _compile(pattern), frequency

    def count_runs(self, conditions: Sequence[str]) -> None:
        """Count lines that match the first pattern, after one that matches the next, etc."""
        self._conditions = [_compile(condition) for condition in conditions]
        self._recent = deque(maxlen=len(conditions))

    def feed(self, block: bytes) -> None:
        for line in stamp_lines(decode(block).split("\n")[1:], self._line):
            self._line = line
            if line.time is None:
                self.unreadable += bool(line.text.strip())
            elif line.within(self.start, self.end):
                self._take(line.time, line.text)

    def _take(self, when: float, text: str) -> None:
        if self._pattern and (match := self._pattern.search(text)):
            self._times.append(when)
            for name, value in {"datetime": text.partition(";")[0], **match.groupdict("")}.items():
                self._groups[name].append(value)
        if self._conditions:
            self._recent.appendleft(text)
            if len(self._recent) == len(self._conditions):
                self.conditional_matches += all(
                    map(re.Pattern.search, self._conditions, self._recent)
                )

    def figures(self) -> Summary:
        figures = interval_figures(self._times, self._groups, self._frequency)
        if self._pattern:
            figures["num_matches"] = len(self._times)
        if self._conditions:
            figures["num_conditional_matches"] = self.conditional_matches
        return figures
