"""The options that ``qsub`` and ``qalter`` share, as job attributes."""

import os
import re
import time

from ptl.lib.formats.commands import QSUB_OPTIONS
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.parsing import verify, words
from ptl.sandbox.model import schema
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs

#: Attributes and values, in the order in which they are sent. The last of a name counts.
Pairs = list[tuple[str, str]]

#: The option that a command blames for an attribute's wrong value.
LETTERS = {name: letter for letter, name in QSUB_OPTIONS.items()}
LETTERS |= {"Execution_Time": "a", "Resource_List": "l"}
LETTERS |= dict.fromkeys(("depend", "stagein", "stageout", "sandbox", "umask"), "W")
LETTERS |= dict.fromkeys(("run_count", "group_list"), "W")

_DATE = re.compile(r"(\d\d)??(\d\d)??(\d\d)??(\d\d)??(\d\d)([0-5]\d)(?:\.([0-5]\d))?", re.ASCII)
_DEPENDENCY = re.compile(
    r"(on|synccount|syncwith|runone|(?:after|before)(?:|ok|notok|any)):(.+?):?"
)


class Illegal(Exception):
    """An option's value is wrong. The argument, if any, explains."""


def date_time(text: str) -> int:
    """Return the next time that ``[[[[CC]YY]MM]DD]hhmm[.SS]`` names."""
    if not (match := _DATE.fullmatch(text)):
        raise Illegal
    now = time.localtime()
    century, year, month, day, hour, minute, second = map(int, match.groups("0"))
    if (match[3] and not 1 <= month <= 12) or (match[4] and not 1 <= day <= 31) or hour > 23:
        raise Illegal
    if match[2]:
        year += 100 * (century or (19 if year > 68 else 20))
    elif month:
        year = now.tm_year + (month < now.tm_mon)
    elif day:
        month = now.tm_mon + (day < now.tm_mday)
    else:
        day = now.tm_mday + ((hour, minute) <= (now.tm_hour, now.tm_min))
    fields = year or now.tm_year, month or now.tm_mon, day, hour, minute, second
    if (then := int(time.mktime((*fields, 0, 0, -1)))) < 0:
        raise Illegal
    return then


def resources(text: str) -> Pairs:
    """Return the pairs of a ``-l``."""
    pairs, at = [], 0
    while at < len(text):
        head = re.compile(r"\s*([^=,\s]+)[^=,]*(=?)").match(text, at)
        if not head:
            raise Illegal
        if head[1].startswith("preempt_targets"):
            raise Unmodelled("the resource preempt_targets")
        try:
            value, at = words.value(text, head.end()) if head[2] else ("", head.end())
        except words.Malformed as fault:
            raise Illegal(f" {fault.reason}:\n{text}\n{' ' * fault.at}^") from None
        pairs.append((f"Resource_List.{head[1]}", value))
        if text[at:] == ",":
            raise Illegal
        at += text[at:].startswith(",")
    return pairs


def assignments(text: str) -> Pairs:
    """Return the pairs of a ``-W``. A value runs to the last comma before the next ``=``."""
    pairs: Pairs = []
    while text.strip() or not pairs:
        found = re.match(
            r"""\s*([^\s=,][^\s=]*)\s*=\s*(?:(["'])(.*?)\2|(?!["']))([^=]*)(,|$)""", text, re.DOTALL
        )
        if not found or (not text[found.end() :] and found[0].rstrip().endswith(",")):
            raise Illegal
        # PBS turns a closing quote into a blank, and trims all values but the last.
        value = (f"{found[3]} " if found[2] else "") + found[4]
        pairs.append((found[1], value.rstrip() if found[5] else value))
        text = text[found.end() :]
    if any("." in name for name, _ in pairs):
        raise Unmodelled("a resource in -W")
    return pairs


def attributes(letter: str, value: str) -> Pairs:
    """Return the attributes that one option sets."""
    if letter in "lW":
        return resources(value) if letter == "l" else assignments(value)
    if letter == "a":
        return [("Execution_Time", str(date_time(value)))]
    value = value.lstrip() if letter in "chmp" else value
    if (letter == "r" and value not in ("y", "n")) or (letter, value) == ("c", "u"):
        raise Illegal
    return [(QSUB_OPTIONS[letter], value)]


def complain(call: Call, letter: str, illegal: Illegal) -> None:
    call.complain("\n".join([f"{call.name}: illegal -{letter} value", *illegal.args]))


def _path(call: Call, text: str) -> str:
    """Return ``host:path``. Only a path with no host is made absolute."""
    found = re.fullmatch(r"\s*(?:([A-Za-z0-9.-]*):|(?=[^:]*$|[A-Za-z0-9.-]*/))([ -~]*)", text)
    if not found or not (found[1] or found[2]):
        raise Refusal(Code.BAD_VALUE)
    host, path = call.world.layout.find_host(found[1] or call.host), found[2]
    if host is None:
        raise Unmodelled("output for a host outside the cluster")
    if path and not path.endswith("/") and os.path.isdir(call.path(path)):
        path += "/"
    is_whole = path.startswith("/") or found[1] is not None
    return f"{host}:{path if is_whole else f'{call.workdir}/{path}'}"


def _dependencies(call: Call, text: str) -> str:
    """Return a ``depend`` with whole ids."""
    terms = []
    for term in text.split(","):
        if not (match := _DEPENDENCY.fullmatch(term.strip())):
            raise Refusal(Code.BAD_VALUE)
        if match[1].startswith(("on", "sync")) or "@" in term:
            raise Unmodelled("dependencies with a count or a server")
        ids = [call.job_id(each) or "" for each in match[2].split(":")]
        if subjobs := [each for each in ids if re.search(r"\[[^]]", each)]:
            call.complain("cannot have dependancy on subjob or range")
        if subjobs or not all(ids):
            raise Refusal(Code.BAD_VALUE)
        terms.append(":".join([match[1], *ids]))
    return ",".join(terms)


class Rejected(Exception):
    """The library refused a resource, for which ``letter`` is ``l``, or what no option sets."""

    def __init__(self, refusal: Refusal, letter: str) -> None:
        self.refusal, self.letter = refusal, letter


def verified(call: Call, pairs: Pairs, letters: Attrs, usage: str) -> Attrs:
    """Return the attributes as the library sends them, or blame the option in ``letters``."""
    attrs = {}
    for key, value in pairs:
        name, dot, resource = key.partition(".")
        try:
            verify.check("job", key, value)
            proper = schema.attribute("job", key).name
            if proper.endswith("_Path") and proper != "Join_Path":
                value = _path(call, value)
            elif proper == "depend":
                value = _dependencies(call, value)
        except Refusal as refusal:
            letter = letters.get(name, "")
            if letter and refusal.code is Code.NAME_TOO_LONG:
                raise Exit(2, f"{call.name}: Job {refusal.text} ") from None
            if letter not in ("", "l"):
                raise Exit(2, f"{call.name}: illegal -{letter} value\n{usage}") from None
            raise Rejected(refusal, letter) from None
        if "." in resource:
            raise Unmodelled("a resource with a dot in its name")
        attrs[proper + dot + resource] = value
    return attrs
