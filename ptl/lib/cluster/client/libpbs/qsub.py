"""What ``qsub`` sends for a command line, for the plain cases that make up bulk submissions."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ptl.lib.cluster.client.libpbs.bridge import Attribute
from ptl.lib.formats.commands import QSUB_DEFAULTS, QSUB_OPTIONS

_TEXT = r"[\w./:+=@-]+"

#: For the plain options, the values that ``qsub`` passes on unchanged.
_PLAIN = {
    **dict.fromkeys("AMNP", _TEXT),
    **dict.fromkeys("Seo", f"/{_TEXT}"),
    "J": r"\d+-\d+(:\d+)?",
    "R": "[oe]+",
    "j": "oe|eo|n",
    "k": "[oedn]+",
    "m": "[aben]+",
    "p": r"-?\d+",
    "r": "[yn]",
}
_RESOURCE = re.compile(rf"(?!preempt_targets)([\w-]+)=({_TEXT})", re.ASCII)
_QUEUE = re.compile(r"[\w-]{1,15}", re.ASCII)


@dataclass
class Request:
    """A job, but for its environment. ``script`` is a path, ``-`` for the input, or None."""

    attributes: list[Attribute] = field(default_factory=list)
    queue: str = ""
    script: str | None = "-"

    def add(self, name: str, value: str | Sequence[str], resource: str = "") -> None:
        """Add an attribute."""
        sent = os.fsencode(value) if isinstance(value, str) else list(map(os.fsencode, value))
        self.attributes.append((name.encode(), resource.encode() or None, sent))

    def has(self, name: str) -> bool:
        """Return whether an attribute has been added."""
        return any(attribute[0] == name.encode() for attribute in self.attributes)

    def option(self, flag: str, value: str) -> bool:
        """Apply an option; return whether it is one of the plain ones."""
        if flag == "-l":
            matches = [_RESOURCE.fullmatch(item) for item in value.split(",")]
            for match in filter(None, matches):
                self.add("Resource_List", match[2], match[1])
            return all(matches)
        if flag == "-q":
            self.queue = value
            return bool(_QUEUE.fullmatch(value))
        if flag[1] not in _PLAIN:
            return False
        name, pattern = QSUB_OPTIONS[flag[1]], _PLAIN[flag[1]]
        repeated = self.has(name)
        self.add(name, value)
        return not repeated and value != "--" and bool(re.fullmatch(pattern, value, re.ASCII))


def parse(argv: Sequence[str]) -> Request | None:
    """Return the request for ``qsub``'s arguments, or None if only ``qsub`` can tell."""
    if not all(word and word.isascii() and word.isprintable() for word in argv):
        return None
    request, rest = Request(), list(argv)
    if argv:
        request.add("Submit_arguments", argv)
    while rest and rest[0].startswith("-") and rest[0] not in ("-", "--"):
        word = rest.pop(0)
        if word == "-h" and not request.has("Hold_Types"):
            request.add("Hold_Types", "u")
        elif not (word[2:] or rest) or not request.option(word[:2], word[2:] or rest.pop(0)):
            return None
    if request.has("array_indices_submitted") and (b"Rerunable", None, b"n") in request.attributes:
        return None
    name = "STDIN"
    if rest[:1] == ["--"]:
        if len(rest) == 1:
            return None
        request.script = None
        request.add("executable", rest[1])
        if rest[2:]:
            request.add("argument_list", rest[2:])
    elif len(rest) > 1:
        return None
    elif rest and rest[0] != "-":
        request.script, name = rest[0], os.path.basename(rest[0])
    for attribute, value in {"Job_Name": name, **QSUB_DEFAULTS}.items():
        if not request.has(attribute):
            request.add(attribute, value)
    return request


def is_plain_script(script: bytes) -> bool:
    """Return whether ``qsub`` would send a script as it is, and take no options from it."""
    return not any(mark in script for mark in (b"#PBS", b"\r", b"\0"))


def origin_variables(variable_list: bytes) -> bytes | None:
    """Return the ``PBS_O_`` variables that ``qsub`` sent, given its job's ``Variable_List``."""
    if re.search(rb"""[\\"']""", variable_list):
        return None
    added_by_server = (b"PBS_O_QUEUE=", b"PBS_O_HOST=")
    items = [item for item in variable_list.split(b",") if item.startswith(b"PBS_O_")]
    return b",".join(item for item in items if not item.startswith(added_by_server)) or None
