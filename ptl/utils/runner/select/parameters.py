"""Catching a misspelt ``-p`` key, which would leave a default in force."""

import difflib
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.inputs import OWN_KEYS
from ptl.utils.runner.select.collection import Test
from ptl.utils.runner.tracebacks import is_own
from ptl.utils.suite.decorators import PARAMS_KEY

#: One wrong letter in four.
_LIKENESS = 0.75


def _is_read(key: str, tests: Iterable[Test]) -> bool:
    """Return whether the source of these tests, or of their base classes, has the key in quotes."""
    suites = {test.suite: test.path for test in tests}
    modules = {sys.modules.get(base.__module__) for suite in suites for base in suite.__mro__}
    files = {*map(str, suites.values()), *(getattr(each, "__file__", None) for each in modules)}
    quoted = re.compile(f"[\"']{re.escape(key)}[\"']")
    texts = (Path(file).read_text(errors="replace") for file in files if file and not is_own(file))
    return any(map(quoted.search, texts))


def check_keys(keys: Iterable[str], tests: list[Test]) -> None:
    """Refuse a key that no test reads and that is nearly one of PTL's or ``@testparams``."""
    for key in keys:
        suite, dot, name = key.rpartition(".")
        methods = (test.method for test in tests if test.suite.__name__ == suite)
        known = {k for each in methods for k in getattr(each, PARAMS_KEY, ())} if dot else OWN_KEYS
        near = difflib.get_close_matches(name.lower(), known, 1, _LIKENESS)
        if near and name not in known and not _is_read(key, tests):
            raise UsageError(f"unknown parameter {key!r}; did you mean {suite + dot + near[0]!r}?")
