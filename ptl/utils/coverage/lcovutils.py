"""``LcovUtils``: the steps of ``pbs_cov``, for a script."""

import re
from collections.abc import Iterable
from pathlib import Path

from ptl.lib.formats.text import encode, listed
from ptl.utils.coverage import CoverageError, lcov
from ptl.utils.coverage.counters import Counters


class LcovUtils:
    """A local build's coverage. A step returns what it wrote, or raises ``CoverageError``.

    ``out`` is a trace file, by default in the folder ``cov_out``; ``name`` is its test's name.
    """

    def __init__(
        self,
        cov_bin: str | None = None,
        html_bin: str | None = None,
        cov_out: str | None = None,
        data_dir: str | None = None,
        html_nosrc: bool = False,
        html_baseurl: str | None = None,
    ) -> None:
        self.cov_bin, self.html_bin, self.data_dir = cov_bin, html_bin, data_dir
        self.html_nosrc, self.html_baseurl = html_nosrc, html_baseurl
        self.set_coverage_out(cov_out)
        #: The traces that ``merge_coverage_traces`` adds up.
        self.coverage_traces: list[str] = []
        self._shown: str | None = None

    def set_coverage_bin(self, cov_bin: str | None = None) -> None:
        """Name the program ``lcov``."""
        self.cov_bin = cov_bin

    def set_genhtml_bin(self, html_bin: str | None = None) -> None:
        """Name the program ``genhtml``."""
        self.html_bin = html_bin

    def set_coverage_out(self, cov_out: str | None = None) -> None:
        """Name the folder to write in, by default ``ptl_coverage``."""
        self.cov_out = cov_out or "ptl_coverage"

    def set_coverage_data_dir(self, data: str | None = None) -> None:
        """Name the folder with the build's ``.gcno`` files."""
        self.data_dir = data

    def set_html_nosource(self, nosource: bool = False) -> None:
        """Set whether the pages leave out the source."""
        self.html_nosrc = nosource

    def set_html_baseurl(self, baseurl: str | None) -> None:
        """Set where the pages will be served."""
        self.html_baseurl = baseurl

    def add_trace(self, trace: str) -> None:
        """Add a trace to ``coverage_traces``, once."""
        if trace not in self.coverage_traces:
            self.coverage_traces.append(trace)

    def _counters(self) -> Counters:
        if not self.data_dir:
            raise CoverageError("data_dir must name the folder with the build's .gcno files")
        return Counters(self.data_dir)

    def _path(self, given: str | None, usual: str) -> Path:
        path = Path(given) if given else Path(self.cov_out, usual)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def create_coverage_data_files(self, path: str) -> None:
        """Let every account write the counters of the build in this folder."""
        Counters(path).create()

    def initialize_coverage(self, out: str | None = None, name: str | None = None) -> str:
        """Let every account write the counters, and add a trace in which nothing has run."""
        counters, trace = self._counters(), self._path(out, lcov.BASELINE)
        counters.create()
        counters.baseline(lcov.Lcov(self.cov_bin), trace)
        self.add_trace(_named(trace, name))
        return str(trace)

    def capture_coverage(self, out: str | None = None, name: str | None = None) -> str:
        """Add a trace of the counts so far."""
        self._counters().capture(lcov.Lcov(self.cov_bin), trace := self._path(out, lcov.TESTS))
        self.add_trace(_named(trace, name))
        return str(trace)

    def zero_coverage(self) -> None:
        """Set the counters to zero."""
        self._counters().zero()

    def merge_coverage_traces(
        self,
        out: str | None = None,
        name: str | None = None,
        exclude: str | Iterable[str] | None = None,
    ) -> str:
        """Add the traces up, without the source files that match these patterns."""
        if not self.coverage_traces:
            raise CoverageError("there is no trace to merge: capture one, or call add_trace")
        traces, total = list(map(Path, self.coverage_traces)), self._path(out, lcov.TOTAL)
        lcov.Lcov(self.cov_bin).merge(traces, total, listed(exclude or []))
        return _named(total, name)

    def generate_html(
        self, out: str | None = None, html_out: str | None = None, html_nosrc: bool = False
    ) -> str:
        """Make pages of a trace, by default the merged one, in the folder ``html_out``."""
        self._shown, self.html_nosrc = out, self.html_nosrc or html_nosrc
        paths = self._path(out, lcov.TOTAL), self._path(html_out, lcov.PAGES)
        pages = lcov.Genhtml(self.html_bin)
        return str(pages.write(*paths, not self.html_nosrc, self.html_baseurl))

    def change_baseurl(self, html_out: str | None = None, html_baseurl: str | None = None) -> str:
        """Make the last pages again, for this address."""
        self.html_baseurl = html_baseurl or self.html_baseurl
        return self.generate_html(self._shown, html_out)

    def summarize_coverage(self, out: str | None = None) -> str:
        """Return the shares of the lines and functions that ran, by default in the merged trace."""
        return lcov.Lcov(self.cov_bin).summary(self._path(out, lcov.TOTAL))


def _named(trace: Path, name: str | None) -> str:
    """Give a trace's records a test's name, in the letters that lcov allows; return its path."""
    if name:
        line = encode("TN:" + re.sub(r"\W", "_", name, flags=re.ASCII))
        trace.write_bytes(re.sub(rb"(?m)^TN:.*", line, trace.read_bytes()))
    return str(trace)
