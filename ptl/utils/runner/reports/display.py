"""The terminal: a line for each test, a failure's cause at once, and progress at the foot."""

import contextlib
import os
import shutil
import sys
import textwrap
import threading
from collections.abc import Iterable

from ptl.utils.runner.reports import common
from ptl.utils.runner.reports.common import printable
from ptl.utils.runner.reports.terminal import is_lent
from ptl.utils.runner.results.model import Result, Run, Status

_RED, _GREEN, _YELLOW = 31, 32, 33
_WORDS = {
    Status.PASS: "passed",
    Status.FAIL: "failed",
    Status.ERROR: "in error",
    Status.TIMEDOUT: "timed out",
    Status.SKIP: "skipped",
}
_CLEAR_LINE = "\r\x1b[K"


def counted(number: int, noun: str) -> str:
    """Return ``1 test`` or ``2 tests``."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


class Display:
    """Safe to use from several threads."""

    def __init__(self, live: bool = True) -> None:
        terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._live = live and terminal
        self._coloured = terminal and not os.environ.get("NO_COLOR")
        self._lock = threading.RLock()
        self._foot = ""

    def _paint(self, text: str, colour: int) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if self._coloured else text

    def write(self, text: str) -> None:
        """Write above the progress line. A reader that has gone does not stop the run."""
        with self._lock:
            try:
                live = self._live and not is_lent()
                sys.stdout.write(f"{_CLEAR_LINE}{text}{self._foot}" if live else text)
                sys.stdout.flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def say(self, line: str) -> None:
        """Write a line."""
        self.write(printable(line) + "\n")

    def warn(self, line: str) -> None:
        """Write a warning, to standard error."""
        with self._lock, contextlib.suppress(OSError):
            foot = self._foot
            self.progress("")
            print(f"warning: {printable(line)}", file=sys.stderr, flush=True)
            self.progress(foot)

    def progress(self, line: str) -> None:
        """Replace the progress line, which only a terminal has."""
        if self._live:
            line = line[: shutil.get_terminal_size().columns - 1]
            with self._lock:
                if line != self._foot:
                    self._foot = line
                    self.write("")

    def _line(self, result: Result) -> str:
        plain_pass = result.status is Status.PASS and not result.flaky
        colour = _RED if result.status.failed else _GREEN if plain_pass else _YELLOW
        return f"{self._paint(f'{result.label:8}', colour)} {result.case.id}"

    def result(self, result: Result, done: int, total: int, footnotes: Iterable[str] = ()) -> None:
        """Show a finished test."""
        head = f"[{done:{len(str(total))}}/{total}] {self._line(result)}"
        if result.status is Status.SKIP:
            head += ": " + printable(result.message.partition("\n")[0])
        else:
            head += f" ({common.duration(result)})"
        body = [result.message.rstrip()] if result.status.failed else []
        body += [f"warning: {text}" for text in result.warnings if text not in result.message]
        body += [common.difference(result)] * result.clocks_differ
        details = "".join(f"{printable(text)}\n" for text in (*body, *footnotes))
        self.write(f"{head}\n{textwrap.indent(details, '    ')}")

    def deferred(self, result: Result) -> None:
        """Show a test that is to be run again on the real clock."""
        why = common.headline(result.message) if result.status.failed else "it took measurements"
        self.say(f"Again, on the real clock: {result.case.id} ({why})")

    def slowest(self, run: Run, count: int) -> None:
        """Show the ``count`` longest tests; 0 means all."""
        results = sorted(run.results, key=lambda result: -result.seconds)[: count or None]
        self.say(f"\nThe slowest {counted(len(results), 'test')}:")
        for result in results:
            self.say(f"{result.seconds:9.2f} s  {result.case.id}")

    def summary(self, run: Run) -> None:
        """Show what failed, and the totals."""
        self.progress("")
        self.say("")
        for result in run.results:
            if result.status.failed or result.flaky:
                self.write(self._line(result) + "\n")
        differing = [result for result in run.results if result.clocks_differ]
        for result in differing:
            self.say(f"The clocks differ on {result.case.id}: {common.difference(result)}")
        for line in common.undecided(run):
            self.say(line)
        if run.stopped:
            self.say(f"Incomplete: {run.stopped}")
        expected = sum(result.expected_failure for result in run.results)
        counts = {word: run.counts[status] for status, word in _WORDS.items()}
        unmodelled = sum(result.unmodelled for result in run.results)
        counts["skipped"] -= expected + unmodelled
        counts["skipped as not modelled"] = unmodelled
        counts["failed as expected"] = expected
        counts["flaky"] = sum(result.flaky for result in run.results)
        counts["with warnings"] = sum(bool(result.warnings) for result in run.results)
        counts["on which the clocks differ"] = len(differing)
        counts["not run"] = run.not_run
        totals = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        colour = _RED if run.failures or run.incomplete else _GREEN
        took = f"in {run.end - run.start:.1f} s (cluster: {run.cluster or 'existing'})"
        self.write(f"{self._paint(totals or 'no tests', colour)} {took}\n")
