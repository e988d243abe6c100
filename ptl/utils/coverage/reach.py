"""``Reach``: which source files each test has run, kept from one run to the next."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from ptl.utils.coverage import CoverageError

#: In a folder of coverage.
FILE = "tests.json"
_VERSION = 1


@dataclass
class Reach:
    """Paths are absolute."""

    #: Every source file of the build.
    sources: set[str] = field(default_factory=set)
    #: By a test's name. A test whose counts are incomplete is left out.
    tests: dict[str, set[str]] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Write it, with each test's files as places in the list of all."""
        places = {source: place for place, source in enumerate(sorted(self.sources))}
        tests = {
            name: sorted(places[file] for file in files & self.sources)
            for name, files in sorted(self.tests.items())
        }
        path.write_text(json.dumps({"version": _VERSION, "sources": [*places], "tests": tests}))

    @classmethod
    def load(cls, path: Path) -> "Reach":
        """Read what ``save`` wrote."""
        try:
            content = json.loads(path.read_bytes())
            if (version := content["version"]) != _VERSION:
                raise ValueError(f"another release of PTL wrote it, in format {version}")
            sources = dict(enumerate(map(str, content["sources"])))
            tests = {
                name: {sources[n] for n in places} for name, places in content["tests"].items()
            }
            return cls(set(sources.values()), tests)
        except OSError as error:
            raise CoverageError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise CoverageError(f"{path} is no record of coverage by test: {error}") from None
