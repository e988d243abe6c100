"""The grammar of ``qmgr``'s directives."""

import re
from dataclasses import dataclass, field

from ptl.sandbox.commands.call import Exit
from ptl.sandbox.commands.parsing import words
from ptl.sandbox.model import schema
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.server.admin.settings import Change

_VERBS = ["create", "delete", "set", "unset", "list", "print", "active", "import", "export"]
_VERBS += ["help", "?", "quit", "exit", "history"]
_KINDS = ("server", "queues", "nodes", "resource", "sched", "hook", "pbshook")
_LIMITS = re.compile(r"(?i)max_run(_res)?(_soft)?|(max_queued|queued_jobs_threshold)(_res)?")
_PLAIN = r"(?:(?![-+]=)[^\s={}])"
_HEAD = re.compile(rf"(?:\s*({_PLAIN.format('')}*))" * 3)
_NAME = re.compile(rf"{_PLAIN.format('.,')}*")
_BLANKS = re.compile(r"\s*")
_OPERATOR = re.compile(r"=|[-+].?", re.DOTALL)
_ENTITY = r"""(o:PBS_ALL|[ugp]:(?!PBS_ALL\b)("[\w.@-]+"|[\w.@-]+))"""
_ENTRY = re.compile(rf"\s*\[\s*{_ENTITY}\s*(=\s*[^-\s\]][^\s\]]*\s*)?\]\s*")
#: What is wrong in an entry of a limit, up to the place at which ``qmgr`` points.
_FAULTS = re.compile(
    r"\s*(?=[^[\s])|\[(?=[^ugpo\s])|\[[ugpo](?!:)|\[[ugp]:\w+=(?=-)|\[[ugp]:\w+=\w+$"
)


@dataclass
class Directive:
    verb: str
    kind: str = ""
    names: list[str] = field(default_factory=list)
    #: In the order in which they were typed. ``qmgr`` sends the last first.
    changes: list[Change] = field(default_factory=list)
    #: What follows the hook's name in an ``import`` or ``export``.
    words: list[str] = field(default_factory=list)


def statements(line: str) -> list[str]:
    """Return the directives in a line, without its comment."""
    found = []
    while match := re.match(r"""(?:"[^"]*"?|'[^']*'?|(?<=\S)#|[^;#])*(?=(;?))""", line):
        found.append(match[0])
        line = line[match.end() + 1 :].lstrip()
        if not (match[1] and line):
            break
    return found


class _Reader:
    """Reads a directive. A fault is shown with a mark under its place."""

    def __init__(self, text: str, at: int) -> None:
        self.text, self.start, self.at = text, at, at

    def fault(self, at: int | None = None, status: int = 4) -> Exit:
        at = self.at if at is None else at
        return Exit(status, f"qmgr: Syntax error\n{self.text}\n{' ' * at}^")

    def take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        self.at = match.end() if match else self.at
        return match[0] if match else ""

    def more(self) -> bool:
        self.take(_BLANKS)
        return self.at < len(self.text)

    def value(self, *, blanks: bool = False) -> str:
        if not self.more():
            raise self.fault()
        try:
            value, self.at = words.value(self.text, self.at, blanks=blanks)
        except words.Malformed:
            raise self.fault() from None
        return value

    def _key(self, verb: str) -> str:
        if not self.more() or not (key := self.take(_NAME)):
            raise self.fault(max(self.at, self.start + 1))
        if self.take(re.compile(r"\.")):
            resource = self.take(
                re.compile(_PLAIN.format("," * (verb not in ("set", "create"))) + "*")
            )
            if not resource:
                raise self.fault()
            key += f".{resource}"
        return key

    def _limit(self) -> str:
        self.more()
        start, value = self.at, self.value(blanks=True)
        for entry in re.finditer(r"[^,]+", value):
            if not _ENTRY.fullmatch(entry[0]):
                if not (fault := _FAULTS.match(entry[0])):
                    raise Unmodelled("this way of writing a limit")
                raise self.fault(start + entry.start() + fault.end())
        return value

    def changes(self, verb: str) -> list[Change]:
        found: list[Change] = []
        while found or self.more():
            key, operator, value = self._key(verb), "", ""
            if not self.more():
                if verb in ("set", "create"):
                    raise self.fault()
            elif self.text[self.at] != ",":
                operator = self.take(_OPERATOR)
                if not operator or verb == "unset":
                    raise self.fault()
                operator = operator[0].strip("=") + "="
                value = self._limit() if _LIMITS.fullmatch(key.partition(".")[0]) else self.value()
            found.append(Change(key, operator or "=" * (verb in ("set", "create")), value))
            if not self.more():
                break
            if not self.take(re.compile(",")):
                raise self.fault()
        if verb in ("set", "unset") and not found:
            raise self.fault(self.start)
        return found

    def transfer(self, verb: str) -> list[str]:
        """Return the content type, the encoding and the file, which an export need not have."""
        found: list[str] = []
        for _ in range(2):
            if not self.more():
                raise self.fault(self.at if found else self.start + 1)
            found.append(self.take(re.compile(r"\S+")))
        found.append(self.value() if self.more() or verb == "import" else "")
        if self.more():
            raise self.fault()
        return found


def _is_attribute(word: str) -> bool:
    name = re.split("[.,]", word)[0]
    return any(schema.exists(kind, name) for kind in ("server", "queue", "node", "sched"))


def _names(reader: _Reader, kind: str, text: str) -> list[str]:
    name = r"[A-Za-z0-9@]" if kind == "node" else r"[A-Za-z@]"
    good = re.match(rf"(?:(?={name})[^,@]*(?:@[^,]+)?(?:,|$)|(?={name})[^,@]*@)*", text)
    if (end := good.end() if good else 0) < len(text) or text.endswith((",", "@")):
        raise reader.fault(reader.at - len(text) + max(end, 1) - 1, 3)
    return text.split(",")


def parse(text: str) -> Directive:
    text = text.lstrip()
    head = _HEAD.match(text)
    verb, kind, names = head.groups() if head else ("", "", "")
    reader = _Reader(text, head.end() if head else 0)
    if not verb:
        raise reader.fault()
    if not (verbs := [each for each in _VERBS if each.startswith(verb)]):
        raise Exit(1, f"qmgr: Illegal operation: {verb}\nTry 'help' if you are having trouble.")
    directive = Directive(verbs[0])
    if _VERBS.index(directive.verb) >= _VERBS.index("help"):
        return directive
    if text == verb:
        raise Exit(2, "qmgr: No object type given")
    if not (kinds := [each for each in _KINDS if each.startswith(kind)]):
        raise Exit(2, f"qmgr: Illegal object type: {kind}.")
    directive.kind = kinds[0].removesuffix("s")
    if directive.kind in schema.TABLES and _is_attribute(names):
        reader = _Reader(text, reader.at - len(names))
    elif names:
        directive.names = _names(reader, directive.kind, names)
    if directive.verb in ("import", "export"):
        directive.words = reader.transfer(directive.verb)
    else:
        directive.changes = reader.changes(directive.verb)
    return directive
