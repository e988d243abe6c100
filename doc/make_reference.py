"""Print ``reference.md``, from the library's own signatures and docstrings.

python doc/make_reference.py > doc/reference.md
"""

import functools
import inspect
import unittest
from collections.abc import Iterator
from typing import Any

from ptl.utils import pbs_testsuite as ptl

#: Each class, and the base whose members are listed elsewhere.
CLASSES: dict[type, type] = {
    ptl.PBSTestSuite: unittest.TestCase,
    ptl.PBSService: object,
    ptl.Server: ptl.PBSService,
    ptl.Scheduler: ptl.PBSService,
    ptl.MoM: ptl.PBSService,
    ptl.Job: ptl.PBSObject,
    ptl.Reservation: ptl.PBSObject,
    ptl.PBSInitServices: object,
    ptl.DshUtils: object,
    ptl.ProcUtils: object,
}
HEAD = """# Reference

Every public method, made from the code by `make_reference.py`. `help()` on one gives its defaults
and details, and [the API](api.md) explains how the main ones behave."""


def summary(member: Any) -> str:
    """Return the first line of a docstring, as Markdown."""
    return (inspect.getdoc(member) or "").partition("\n")[0].replace("``", "`").replace("|", r"\|")


def rows(kind: type, base: type) -> Iterator[str]:
    """Yield a table row for each of the class's own methods and properties."""
    for name in dir(kind):
        member = getattr(kind, name)
        if name.startswith(("_", "assert")) or hasattr(base, name):
            continue
        if inspect.isfunction(member) or inspect.ismethod(member):
            names = (each for each in inspect.signature(member).parameters if each != "self")
            yield f"| `{name}({', '.join(names)})` | {summary(member)} |"
        elif isinstance(member, property | functools.cached_property):
            yield f"| `{name}` | {summary(member)} |"


if __name__ == "__main__":
    print(HEAD)
    for kind, base in CLASSES.items():
        print(f"\n## {kind.__name__}\n\n{summary(kind)}\n\n| Member | What it does |\n|---|---|")
        print("\n".join(rows(kind, base)))
