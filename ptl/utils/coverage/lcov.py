"""``Lcov``: making trace files and pages with ``lcov`` and ``genhtml``."""

import html
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from ptl.lib.formats.text import decode, encode
from ptl.utils.coverage import CoverageError
from ptl.utils.coverage.tally import Tally

#: In a folder of coverage, by upstream's names.
BASELINE, TESTS, TOTAL, PAGES = "baseline.info", "tests.info", "total.info", "html"
_SYSTEM = ("/usr/include/*", "/usr/lib/*")
_RATE = re.compile(r"^\s*(lines|functions)\.*: (\d.*)", re.MULTILINE)


def program(name: str, flag: str) -> str:
    """Return the path of one of the two programs."""
    if not (found := shutil.which(name)):
        raise CoverageError(f"there is no program {name}: install lcov, or name it with {flag}")
    return str(Path(found).absolute())


def _run(*argv: object) -> str:
    words = [str(word.absolute() if isinstance(word, Path) else word) for word in argv]
    # lcov leaves files in the current folder.
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = "\n".join(decode(done.stderr).splitlines()[-5:])
        raise CoverageError(f"{words[0]} failed, with status {done.returncode}:\n{said}")
    return decode(done.stdout + done.stderr)


def _holds_any(trace: Path, pattern: str) -> bool:
    return f"\nSF:{pattern.removesuffix('*')}" in decode(trace.read_bytes())


class Lcov:
    """The program ``lcov``."""

    def __init__(self, name: str | None = None) -> None:
        self._program = program(name or "lcov", "--lcov-bin")

    def capture(self, tally: Tally, trace: Path, counted: bool = True) -> bool:
        """Write a trace of the files that have counts, or else of the others, if there are any."""
        with tempfile.TemporaryDirectory() as folder:
            if not tally.lay_out(Path(folder), counted):
                return False
            how = [] if counted else ["--initial"]
            _run(self._program, "--quiet", "--capture", *how, "--directory", folder, "-o", trace)
        return True

    def merge(self, traces: Sequence[Path], total: Path, exclude: Sequence[str] = ()) -> None:
        """Add traces up, without the system's headers and the files that match these patterns."""
        with tempfile.TemporaryDirectory() as folder:
            whole = Path(folder, TOTAL)
            added = [word for trace in traces for word in ("--add-tracefile", trace)]
            _run(self._program, "--quiet", *added, "-o", whole)
            # lcov 2 refuses a pattern that matches nothing.
            if patterns := [*exclude, *(each for each in _SYSTEM if _holds_any(whole, each))]:
                _run(self._program, "--quiet", "-o", total, "--remove", whole, "--", *patterns)
            else:
                shutil.copyfile(whole, total)

    def summary(self, trace: Path) -> str:
        """Return the shares of the lines and functions that ran."""
        rates = _RATE.findall(_run(self._program, "--summary", trace))
        return ", ".join(rate for _, rate in rates)


class Genhtml:
    """The program ``genhtml``."""

    def __init__(self, name: str | None = None) -> None:
        self._program = program(name or "genhtml", "--genhtml-bin")

    def write(self, trace: Path, folder: Path, source: bool, base_url: str | None) -> Path:
        """Replace a folder's pages, and return the first. Links start at ``base_url``, if given."""
        if (folder / "gcov.css").exists():  # An earlier report's source must not stay.
            shutil.rmtree(folder)
        _run(self._program, "--quiet", *["--no-source"] * (not source), "-o", folder, trace)
        for page in folder.rglob("*.html") if base_url else ():
            url = f"{str(base_url).rstrip('/')}/{quote(str(page.relative_to(folder)))}"
            head = encode(f'<head>\n  <base href="{html.escape(url)}">')
            page.write_bytes(page.read_bytes().replace(b"<head>", head, 1))
        return folder / "index.html"
