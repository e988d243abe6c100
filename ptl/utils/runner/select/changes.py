"""``--changed-since``: the tests that reach the C files that have changed."""

import collections
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from ptl.utils.coverage import CoverageError
from ptl.utils.coverage.reach import FILE, Reach
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.select.collection import Test

_CODE = (".c", ".cc", ".cpp", ".cxx", ".C", ".l", ".y")
#: A macro or a structure has no counts of its own.
_HEADERS = (".h", ".hh", ".hpp", ".h.in")
_MOST_NAMED = 5


def _git(folder: str, *args: str) -> str | None:
    try:
        done = subprocess.run(["git", "-C", folder, *args], capture_output=True)
    except FileNotFoundError:
        raise UsageError("--changed-since needs git") from None
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def _changed(reach: Reach, revision: str) -> tuple[str, list[str]]:
    """Return the sources' work tree, and its files that differ from a revision's."""
    folders = collections.Counter(os.path.dirname(path) for path in reach.sources)
    ours = (folder for folder, _ in folders.most_common() if not folder.startswith("/usr/include"))
    folder = next(ours, os.sep)
    if not (top := _git(folder, "rev-parse", "--show-toplevel")):
        raise UsageError(f"--changed-since: git finds no work tree of the sources in {folder}")
    commit = (
        None
        if revision.startswith("-")
        else _git(top, "rev-parse", "--verify", f"{revision}^{{commit}}")
    )
    listed = commit and _git(top, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    if listed is None:
        raise UsageError(f"--changed-since: {top} has no commit {revision!r}")
    return top, [name for name in listed.split("\0") if name]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def reaching(
    tests: Sequence[Test], revision: str, folder: Path, say: Callable[[str], None]
) -> list[Test]:
    """Return the tests that a change may bear on, by a folder of coverage. In doubt, all."""
    try:
        reach = Reach.load(folder / FILE)
    except CoverageError as error:
        raise UsageError(
            f"--changed-since needs an earlier run with --lcov-data: {error}"
        ) from None
    top, changed = _changed(reach, revision)
    code = {os.path.realpath(f"{top}/{name}"): name for name in changed if name.endswith(_CODE)}
    # A file without counts may be new, or be included by another, or hold only data.
    unclear = [name for name in changed if name.endswith(_HEADERS)]
    unclear += [name for path, name in code.items() if path not in reach.sources]
    if others := [name for name in changed if not name.endswith(_CODE + _HEADERS)]:
        say(f"Changed, but not C, and so not followed: {_some(others)}")
    if unclear:
        say(f"Changed since {revision}: {_some(unclear)}, which coverage can't follow, so all run")
        return list(tests)
    if not code:
        say(f"No C file has changed since {revision}")
        return []
    unknown = {test.id for test in tests if test.id not in reach.tests}
    reached = {test.id: reach.tests.get(test.id, set()) & code.keys() for test in tests}
    count = sum(map(bool, reached.values()))
    say(
        f"Changed since {revision}: {_some([*code.values()])}. "
        f"{count} of {len(tests)} tests reach that, and {len(unknown)} have no record and run too"
    )
    if missed := [
        name for path, name in code.items() if not any(path in r for r in reached.values())
    ]:
        say(f"No test on record reaches {_some(missed)}")
    return [test for test in tests if reached[test.id] or test.id in unknown]
