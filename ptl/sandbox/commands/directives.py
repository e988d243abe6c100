"""The grammar of ``qmgr``'s directives."""

import re
from dataclasses import dataclass, field

from ptl.lib.core.chunks import split, unquote
from ptl.sandbox.commands.call import Exit
from ptl.sandbox.model import limits, schema
from ptl.sandbox.server.settings import Change

_VERBS = ["create", "delete", "set", "unset", "list", "print", "active", "import", "export"]
_VERBS += ["quit", "exit", "help", "history"]
_KINDS = ("server", "queue", "node", "resource", "sched", "hook", "pbshook")
_KNOWN = {"type", "flag"}.union(*(schema.TABLES[k] for k in ("server", "queue", "node", "sched")))
_WORD = re.compile(r"\s*(\S*)")
_NAMES = re.compile(r"\s*((?:[^\s,=]+\s*,\s*)*[^\s,=]*)")
_KEY = re.compile(r"\s*([\w.\-]+?)(?=[+-]=|[^\w.\-]|$)\s*([+-]?=)?\s*")
_VALUE = re.compile(r""""([^"]*)"|'([^']*)'|(\[[^\]]*\]|[^\s,"']+)""")
_COMMA = re.compile(r"\s*(,|$)")


@dataclass
class Directive:
    verb: str
    kind: str = ""
    names: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    #: What follows the hook's name in an ``import`` or ``export``.
    words: list[str] = field(default_factory=list)


def statements(line: str) -> list[str]:
    """Return the directives in a line, without its comment."""
    code = re.match(r"""(?:"[^"]*"|'[^']*'|[^#])*""", line)
    return [text.strip() for text in split(code[0] if code else "", ";\n") if text.strip()]


def _syntax_error(text: str, at: int, status: int = 4) -> Exit:
    return Exit(status, f"qmgr: Syntax error\n{text}\n{' ' * at}^")


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    if not (match := pattern.match(text, at)):
        raise _syntax_error(text, len(text) - len(text[at:].lstrip()))
    return match


def _changes(directive: Directive, text: str, at: int) -> None:
    assigns = directive.verb in ("set", "create")
    while text[at:].strip():
        key = _match(_KEY, text, at)
        name = key[1].partition(".")[0].lower()
        if bool(key[2]) != assigns:
            raise _syntax_error(text, key.end(1))
        value, at = "", key.end()
        if assigns:
            found = _match(_VALUE, text, at)
            value, at = found[1] or found[2] or found[3] or "", found.end()
        if "hook" not in directive.kind and name not in _KNOWN:
            raise _syntax_error(text, key.end() if not assigns else key.end(2))
        row = schema.TABLES.get(directive.kind, {}).get(name)
        if assigns and row and row.kind.endswith("limits"):
            try:
                limits.parse(value)
            except ValueError:
                raise _syntax_error(text, key.end()) from None
        directive.changes.append(Change(key[1], key[2] or "", value))
        at = _match(_COMMA, text, at).end()
    if directive.verb in ("set", "unset") and not directive.changes:
        raise _syntax_error(text, len(text))


def _has_names(directive: Directive, text: str, names: re.Match[str]) -> bool:
    """Tell an object's name from the attribute that stands first when no object is named."""
    if not names[1] or re.match(r"\s*[+-]?=", text[names.end() :]):
        return False
    if text[names.end() :].strip() or directive.verb in ("create", "delete"):
        return True
    first = re.split(r"[.,\s]", names[1])[0].lower()
    if directive.verb in ("set", "unset"):
        return False
    return first not in schema.TABLES.get(directive.kind, ())


def parse(text: str) -> Directive:
    word = _match(_WORD, text, 0)
    verbs = [verb for verb in _VERBS if verb.startswith(word[1].lower())]
    if not verbs:
        raise Exit(1, f"qmgr: Illegal operation: {word[1]}\nTry 'help' if you are having trouble.")
    directive = Directive(verbs[0])
    if _VERBS.index(directive.verb) >= _VERBS.index("quit"):
        return directive
    word = _match(_WORD, text, word.end())
    if not word[1]:
        raise Exit(2, "qmgr: No object type given")
    kinds = [k for k in _KINDS if k.startswith(word[1].lower()) or f"{k}s" == word[1].lower()]
    if not kinds:
        raise Exit(2, f"qmgr: Illegal object type: {word[1]}.")
    directive.kind, at = kinds[0], word.end()
    names = _match(_NAMES, text, at)
    if _has_names(directive, text, names):
        directive.names, at = [name.strip() for name in names[1].split(",")], names.end()
        for name in directive.names if directive.kind in ("queue", "resource") else ():
            if not re.fullmatch(r"([A-Za-z][\w-]*)?(@\S+)?", name):
                raise _syntax_error(text, names.start(1), 3)
    if directive.verb in ("import", "export"):
        directive.words = [unquote(each) for each in split(text[at:], r"\s")]
    else:
        _changes(directive, text, at)
    return directive
