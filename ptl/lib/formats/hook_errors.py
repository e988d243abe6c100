"""A hook's exception, as a daemon logs it, and the lines of the script that could have raised it.

PBS logs an exception's class and text, and drops its traceback.
"""

import ast
import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

_ERROR = r";PBS server internal error \(\d+\) in Error evaluating Python script, "
# The text may span lines, and other processes may log between the three records.
_RAISED = re.compile(
    rf"{_ERROR}<class '([\w.<>]+)'>\n.*?{_ERROR}(.*?)\n(?=\d\d/\d\d/\d{{4}} |\Z)", re.DOTALL
)
_NAMED = re.compile(r";Hook;[^;\n]*;(\w+) hook '([^\n]+)' encountered an exception")
_NO_TEXT = "<could not figure out the exception value>"
_OPERATORS = {
    **{"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "//": ast.FloorDiv, "%": ast.Mod},
    **{"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE},
}


class Raised(NamedTuple):
    """One exception. Its event and hook are empty if the log's level leaves them out."""

    event: str
    hook: str
    kind: str
    text: str


def find_raised(log: str) -> Iterator[Raised]:
    """Yield the exceptions that ended hooks."""
    found = list(_RAISED.finditer(log))
    for each, end in zip(found, [*(m.start() for m in found[1:]), len(log)], strict=False):
        named = _NAMED.search(log, each.end(), end)
        event, hook = named.groups() if named else ("", "")
        yield Raised(event, hook, each[1].rpartition(".")[2], each[2].replace(_NO_TEXT, ""))


def _names(node: ast.AST) -> object:
    """Return the variable, attribute, module, key or text that a node stands for."""
    if isinstance(node, ast.Constant):
        return str(node.value)
    fields = ("id", "attr", "name", "module")
    return next((getattr(node, field) for field in fields if hasattr(node, field)), None)


def _does(node: ast.AST, *signs: str) -> bool:
    used = [getattr(node, "op", None), *getattr(node, "ops", ())]
    return any(isinstance(each, _OPERATORS[sign]) for each in used for sign in signs)


def _formats(node: ast.AST) -> bool:
    left = getattr(node, "left", None)
    return isinstance(left, ast.Constant) and isinstance(left.value, str) and _does(node, "%")


def _raises(node: ast.AST, kind: str) -> bool:
    if isinstance(node, ast.Raise) and node.exc:
        return _names(getattr(node.exc, "func", node.exc)) == kind
    return isinstance(node, ast.Assert) and kind == "AssertionError"


def _says(node: ast.AST, text: str) -> bool:
    """Return whether a statement spells out a word of the text."""
    spelt = (str(each.value) for each in ast.walk(node) if isinstance(each, ast.Constant))
    parts = (part.strip() for each in spelt for part in re.split(r"%\w|\{\w*\}", each))
    return any(len(part) > 2 and part in text for part in parts)


def _assigns(node: ast.AST, text: str) -> bool:
    stored = isinstance(getattr(node, "ctx", None), ast.Store) and not isinstance(node, ast.Name)
    return stored and _names(getattr(node, "slice", node)) in re.findall(r"\w+", text)


def _reads(node: ast.AST, kind: type[ast.AST]) -> bool:
    return isinstance(node, kind) and isinstance(getattr(node, "ctx", None), ast.Load)


#: For ``Class: text``, what may have raised it. The first row that finds any node decides.
_CLUES: list[tuple[str, Callable[[ast.AST, re.Match[str]], object]]] = [
    (r"^(\w+): (.*)", lambda node, m: _raises(node, m[1]) and _says(node, m[2])),
    (r"^(?:Bad|Unset)\w+: (.*)", lambda node, m: _assigns(node, m[1])),
    (r"^(?:Name|UnboundLocal).*?'(\w+)'", lambda n, m: _reads(n, ast.Name) and _names(n) == m[1]),
    (r"attribute '(\w+)'", lambda n, m: isinstance(n, ast.Attribute) and n.attr == m[1]),
    (
        r"^KeyError: '?(.*?)'?$",
        lambda n, m: isinstance(n, ast.Subscript) and _names(n.slice) == m[1],
    ),
    (r"^ZeroDivision", lambda node, _: _does(node, "/", "//", "%") and not _formats(node)),
    (r"(?:\(s\) for |TypeError: ')([-+*%]|//?|[<>]=?)", lambda node, m: _does(node, m[1])),
    (r"can only concatenate", lambda node, _: _does(node, "+")),
    (r"format: |format string|string formatting", lambda node, _: _formats(node)),
    (r"\b(\w+)\(\)", lambda n, m: isinstance(n, ast.Call) and _names(n.func) == m[1]),
    (r"^(\w+): ", lambda node, m: _raises(node, m[1])),
    (r"^(Key|Index)Error|not subscriptable", lambda node, _: _reads(node, ast.Subscript)),
    (r"name '(\w+)'", lambda node, m: _names(node) == m[1]),
    (r"'([^']+)'[^']*$", lambda node, m: _names(node) == m[1]),
    (r": (\w+) not found", lambda node, m: _names(node) == m[1]),
]


def suspects(script: bytes, error: Raised) -> list[int]:
    """Return the numbers of the lines that an exception's class and text point to."""
    nodes: list[ast.AST] = []
    with warnings.catch_warnings(), contextlib.suppress(SyntaxError, ValueError):
        warnings.simplefilter("ignore")
        nodes += ast.walk(ast.parse(script))
    for pattern, fits in _CLUES:
        if clue := re.search(pattern, f"{error.kind}: {error.text}", re.DOTALL):
            lines = {getattr(node, "lineno", 0) for node in nodes if fits(node, clue)} - {0}
            if lines:
                return sorted(lines)
    return []
