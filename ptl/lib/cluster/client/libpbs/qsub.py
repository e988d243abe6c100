"""What ``qsub`` sends for a command line, for the plain cases that make up bulk submissions."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ptl.lib.cluster.client.libpbs.bridge import Attribute

_TEXT = r"[\w./:+=@-]+"

#: The flags that set one attribute: its name, and the values that ``qsub`` passes on unchanged.
_FLAGS = {
    "-A": ("Account_Name", _TEXT),
    "-J": ("array_indices_submitted", r"\d+-\d+(:\d+)?"),
    "-M": ("Mail_Users", _TEXT),
    "-N": ("Job_Name", _TEXT),
    "-P": ("project", _TEXT),
    "-R": ("Remove_Files", "[oe]+"),
    "-S": ("Shell_Path_List", f"/{_TEXT}"),
    "-e": ("Error_Path", f"/{_TEXT}"),
    "-j": ("Join_Path", "oe|eo|n"),
    "-k": ("Keep_Files", "[oedn]+"),
    "-m": ("Mail_Points", "[aben]+"),
    "-o": ("Output_Path", f"/{_TEXT}"),
    "-p": ("Priority", r"-?\d+"),
    "-r": ("Rerunable", "[yn]"),
}
_DEFAULTS = {
    "Checkpoint": "u",
    "Hold_Types": "n",
    "Join_Path": "n",
    "Keep_Files": "n",
    "Mail_Points": "a",
    "Priority": "0",
    "Rerunable": "TRUE",
}
_RESOURCE = re.compile(rf"(?!preempt_targets)([\w-]+)=({_TEXT})", re.ASCII)
_QUEUE = re.compile(r"[\w-]{1,15}", re.ASCII)


@dataclass
class Request:
    """A job, but for its environment. ``script`` is a path, ``-`` for the input, or None."""

    attributes: list[Attribute] = field(default_factory=list)
    queue: str = ""
    script: str | None = "-"

    def _add(self, name: str, value: str | Sequence[str], resource: str = "") -> None:
        sent = os.fsencode(value) if isinstance(value, str) else list(map(os.fsencode, value))
        self.attributes.append((name.encode(), resource.encode() or None, sent))

    def _has(self, name: str) -> bool:
        return any(attribute[0] == name.encode() for attribute in self.attributes)

    def _option(self, flag: str, value: str) -> bool:
        """Apply an option; return whether it is one of the plain ones."""
        if flag == "-l":
            matches = [_RESOURCE.fullmatch(item) for item in value.split(",")]
            for match in filter(None, matches):
                self._add("Resource_List", match[2], match[1])
            return all(matches)
        if flag == "-q":
            self.queue = value
            return bool(_QUEUE.fullmatch(value))
        if flag not in _FLAGS:
            return False
        name, pattern = _FLAGS[flag]
        repeated = self._has(name)
        self._add(name, value)
        return not repeated and value != "--" and bool(re.fullmatch(pattern, value, re.ASCII))


def parse(argv: Sequence[str]) -> Request | None:
    """Return the request for ``qsub``'s arguments, or None if only ``qsub`` can tell."""
    if not all(word and word.isascii() and word.isprintable() for word in argv):
        return None
    request, rest = Request(), list(argv)
    if argv:
        request._add("Submit_arguments", argv)
    while rest and rest[0].startswith("-") and rest[0] not in ("-", "--"):
        word = rest.pop(0)
        if word == "-h" and not request._has("Hold_Types"):
            request._add("Hold_Types", "u")
        elif not (word[2:] or rest) or not request._option(word[:2], word[2:] or rest.pop(0)):
            return None
    if request._has("array_indices_submitted") and (b"Rerunable", None, b"n") in request.attributes:
        return None
    name = "STDIN"
    if rest[:1] == ["--"]:
        if len(rest) == 1:
            return None
        request.script = None
        request._add("executable", rest[1])
        if rest[2:]:
            request._add("argument_list", rest[2:])
    elif len(rest) > 1:
        return None
    elif rest and rest[0] != "-":
        request.script, name = rest[0], os.path.basename(rest[0])
    for attribute, value in {"Job_Name": name, **_DEFAULTS}.items():
        if not request._has(attribute):
            request._add(attribute, value)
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
