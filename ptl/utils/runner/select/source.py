"""What a suite's source says and its imported classes no longer show."""

import ast
import functools
import re
import sys
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef


@functools.cache
def _classes(file: str) -> list[ast.ClassDef]:
    tree = ast.parse(Path(file).read_bytes()) if file.endswith(".py") else ast.Module([], [])
    return [node for node in tree.body if isinstance(node, ast.ClassDef)]


def _versions(cls: type) -> list[ast.ClassDef]:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return [node for node in _classes(file) if node.name == cls.__qualname__]


def _functions(node: ast.ClassDef) -> list[Function]:
    return [each for each in node.body if isinstance(each, Function)]


def definitions(suite: type, name: str) -> list[Function]:
    """Return each ``def`` of this name in the class that gives the suite its attribute."""
    owners = [base for base in suite.__mro__ if name in vars(base)]
    nodes = _versions(owners[0])[-1:] if owners else []
    return [each for node in nodes for each in _functions(node) if each.name == name]


def suites_in(file: Path) -> list[str]:
    """Return the names of the decorated classes in a file that look like suites."""
    return [
        node.name
        for node in _classes(str(file))
        if node.decorator_list
        if _has_tests(node) or any(re.search("Test|Suite", ast.unparse(b)) for b in node.bases)
    ]


def _has_tests(node: ast.ClassDef) -> bool:
    return any(each.name.startswith("test") for each in _functions(node))


def flaw(suite: type, name: str) -> str:
    """Return why code that was written as this test can never run, or an empty string."""
    found = definitions(suite, name)
    if len(found) > 1:
        lines = " and ".join(str(each.lineno) for each in found)
        return f"{name} is defined at lines {lines}, and only the last would be run"
    replaced = [node for node in _versions(suite)[:-1] if _has_tests(node)]
    if replaced and suite.__name__ not in (base.__name__ for base in suite.__mro__[1:]):
        line = replaced[0].lineno
        return f"this class replaces one at line {line}, whose tests would never be run"
    if not callable(method := getattr(suite, name)):
        return f"a decorator has made {name} {method!r:.40}, which would never be run"
    return ""
