"""Whether a search is for a hook's own words, which the sandbox logs just as PBS does."""

import ast
import functools
import re
import warnings
from collections.abc import Collection, Iterable, Iterator

from ptl.lib.hosts.partial import Coverage
from ptl.sandbox.written.kinds import GAP
from ptl.sandbox.written.pbs_words import PBS_WORDS

_SPEAKING = ("logmsg", "logjobmsg", "reject")
_BLANK = re.compile(r"%(?:\(\w+\))?[-+ #\d.]*[a-z]|\{[^{}]*\}|\n")
#: So many words in a row are a hook's own, even if PBS uses each of them.
_SENTENCE = 4


def words(text: str) -> list[str]:
    """Return a text's words of three letters or more."""
    return re.findall(r"[a-z]{3,}", text.lower())


def _spelt(node: ast.AST) -> Iterator[str]:
    """Yield the text that an expression spells out, but not that by which it looks values up."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif isinstance(node, ast.Call):
        yield from _spelt(node.func)
    elif isinstance(node, ast.BinOp | ast.JoinedStr | ast.Attribute):
        for child in ast.iter_child_nodes(node):
            yield from _spelt(child)


@functools.lru_cache(maxsize=64)
def phrases(script: bytes) -> frozenset[str]:
    """Return what a hook may say: the fixed parts of its messages, and of its other sentences."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(script)))
    except (SyntaxError, ValueError):
        return frozenset()
    # A string that is a statement is documentation. PBS logs an attribute's value in its own way.
    idle: set[ast.AST] = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Name):
            idle.update(ast.walk(node))
    texts: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_SPEAKING):
            texts += (text for argument in node.args for text in _spelt(argument))
        elif isinstance(node, ast.Constant) and node not in idle:
            texts += (text for text in _spelt(node) if " " in text)
    return frozenset(part for text in texts for part in _BLANK.split(text) if words(part))


def of_text(text: str, said: Iterable[str], names: Collection[str]) -> Coverage:
    """Return how far a log has the lines that hold this text, given what hooks say.

    The text that they share must be what PBS would not write: more than its own words, and the
    ``names`` of the cluster's objects.
    """
    parts = [part for part in text.split(GAP) if words(part)]
    shared = [min(a, b, key=len) for a in parts for b in said if a in b or b in a]
    known = " ".join([PBS_WORDS, *names]).lower()
    for each in shared:
        if len(each.split()) >= _SENTENCE or any(f" {word}" not in known for word in words(each)):
            return Coverage.EXACT
    return Coverage.SOMETIMES if shared else Coverage.UNKNOWN
