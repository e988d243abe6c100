"""The daemons' own files: ``pbs.conf``, ``sched_priv``, MoMs' configuration; and ``site.json``.

Comments are never kept. Nor is a line that can't be read: it is counted in ``Values.unknown``.
"""

import json
import re
import struct
from collections.abc import Callable, Iterator

from ptl.lib.formats.config.pbs_conf import format_conf, parse_conf
from ptl.lib.formats.text import decode, encode
from ptl.utils.snapshot.facts import VERSION, ZONE
from ptl.utils.snapshot.obfuscation import names as n
from ptl.utils.snapshot.obfuscation import vocabulary
from ptl.utils.snapshot.obfuscation.values import PLAIN, Unsafe, Values

_USUAL_PLACES = {"PBS_EXEC": "/opt/pbs", "PBS_HOME": "/var/spool/pbs"}
_DAY = r"(?:weekday|(?:mon|tues|wednes|thurs|fri|satur|sun)day)(?:\s+(?:\d+|all|none)){2}"
_MONTH = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
#: A 64-bit scheduler's ``usage``: a tag, a version and the last decay; then names and their usage.
_USAGE_HEAD, _USAGE_ROW = struct.Struct("<9s7xdq"), struct.Struct("<50s6xd")
_USAGE_TAG = b"PBS_MAG!\0"

Line = Callable[[str], str | None]


def _lines(text: str) -> Iterator[str]:
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return (line for line in lines if line and not line.startswith("*"))


def _each_line(values: Values, text: str, rewrite: Line) -> str:
    kept = []
    for line in _lines(text):
        if (made := rewrite(line)) is None:
            values.unknown[line.split()[0]] += 1
        elif made:
            kept.append(f"{made}\n")
    return "".join(kept)


def pbs_conf(values: Values, text: str) -> str:
    """Keep the hosts and the numbers. PBS's folders become the usual ones."""
    kept = dict(_USUAL_PLACES)
    for name, value in parse_conf(text).items():
        if name in vocabulary.CONF_HOSTS:
            kept[name] = values.hosts(value)
        elif name in vocabulary.CONF_NUMBERS and PLAIN.fullmatch(value):
            kept[name] = value
    return format_conf(kept)


def environment(values: Values, text: str) -> str:
    """Keep only the time zone."""
    zone = parse_conf(text).get("TZ", "")
    return f"TZ={zone}\n" if ZONE.fullmatch(zone) else ""


def number(values: Values, text: str) -> str:
    """Keep a file that holds one number."""
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text.strip()):
        raise Unsafe("it is not a number")
    return text.strip()


def resource_types(text: str) -> dict[str, str]:
    """Return the type of each resource in ``resourcedef``, or in the output of ``print``."""
    printed = re.findall(r"^set resource (\S+) type = (\w+)", text, re.MULTILINE)
    return dict(printed or re.findall(r"^[ \t]*([^#\s]+).*\btype=(\w+)", text, re.MULTILINE))


def resourcedef(values: Values, text: str) -> str:
    """Rewrite the definitions of resources."""

    def rewrite(line: str) -> str:
        name, *settings = line.split()
        pairs = (values.attribute(*each.partition("=")[::2]) for each in settings)
        return " ".join([values.resource(name), *map("=".join, filter(None, pairs))])

    return _each_line(values, text, rewrite)


def queue_prefix(values: Values, prefix: str) -> str:
    """Return what stands for the start of the names of dedicated, prime or non-prime queues."""
    return prefix if prefix in vocabulary.PREFIXES.values() else values.names.name(prefix, n.QUEUE)


def sched_config(values: Values, text: str) -> str:
    """Rewrite the scheduler's settings."""

    def rewrite(line: str) -> str | None:
        name, _, value = (part.strip() for part in line.partition(":"))
        if name not in vocabulary.SCHED_CONFIG:
            return None
        if name in vocabulary.PREFIXES:
            return f"{name}: {queue_prefix(values, value)}"
        if name == "preempt_order" and re.fullmatch(r'["SCRD\d\s]*', value):
            return f"{name}: {value}"
        if name == "peer_queue":
            return f"{name}: " + re.sub(r'[^\s"]+', lambda found: values.queues(found[0]), value)
        expression, bang, command = value.partition("!")
        return f"{name}: {values.formula(expression)}{bang}{values.names.label(command)}"

    return _each_line(values, text, rewrite)


def holidays(values: Values, text: str) -> str:
    """Keep the year, the hours and the days, but not what the holidays are called."""

    def rewrite(line: str) -> str | None:
        if found := re.match(rf"(?i)(YEAR\s+\d+|HOLIDAYFILE_VERSION1|{_DAY})\b", line):
            return found[1]
        found = re.match(rf"(?i)\d{{1,3}}\b(?:\s+{_MONTH}\s+\d\d?\b)?", line)
        return f"{found[0]}\tholiday" if found else None

    return _each_line(values, text, rewrite)


def dedicated_time(values: Values, text: str) -> str:
    """Keep the periods."""
    period = re.compile(r"(?:\s*\d+/\d+/\d+\s+\d+:\d+){2}")
    return _each_line(values, text, lambda line: (period.match(line) or [None])[0])


def _entity(values: Values, by_queue: bool, name: str) -> str:
    if name in ("unknown", "TREEROOT"):
        return name
    return values.queues(name) if by_queue else values.names.name(name, n.GROUP)


def resource_group(by_queue: bool, values: Values, text: str) -> str:
    """Rewrite the fairshare tree. ``by_queue`` says that its entities are queues."""

    def rewrite(line: str) -> str | None:
        if not (found := re.match(r"(\S+)\s+(\d+)\s+(\S+)\s+(\d+)\b", line)):
            return None
        name, parent = (_entity(values, by_queue, found[place]) for place in (1, 3))
        return f"{name}\t{found[2]}\t{parent}\t{found[4]}"

    return _each_line(values, text, rewrite)


def usage(by_queue: bool, values: Values, data: bytes) -> bytes:
    """Write the fairshare usage anew. The bytes between its fields may be anything."""
    rows = data[_USAGE_HEAD.size :]
    whole = len(data) >= _USAGE_HEAD.size and len(rows) % _USAGE_ROW.size == 0
    if not whole or _USAGE_HEAD.unpack_from(data)[:2] != (_USAGE_TAG, 2):
        raise Unsafe("it is not version 2 of a 64-bit scheduler's fairshare usage")
    made = [_USAGE_HEAD.pack(*_USAGE_HEAD.unpack_from(data))]
    for name, amount in _USAGE_ROW.iter_unpack(rows):
        renamed = encode(_entity(values, by_queue, decode(name.partition(b"\0")[0])))
        if len(renamed) >= len(name):
            raise Unsafe("a pseudonym is too long for it")
        made.append(_USAGE_ROW.pack(renamed, amount))
    return b"".join(made)


def formula(values: Values, text: str) -> str:
    """Rewrite the scheduler's copy of ``job_sort_formula``. It passes over the first line."""
    return "#\n" + _each_line(values, text, values.formula)


def mom_config(values: Values, text: str) -> str:
    """Rewrite a MoM's settings, or its definitions of vnodes."""

    def rewrite(line: str) -> str | None:
        name, *words = line.split()
        if name in ("$clienthost", "$restricted", "$momname"):
            return " ".join([name, *map(values.hosts, words)])
        if name == "$restrict_user_exceptions":
            return f"{name} {values.names.name(' '.join(words), n.USER)}"
        if name.startswith("$"):
            kept = (word if PLAIN.fullmatch(word) else values.names.label(word) for word in words)
            return " ".join([name, *kept]) if name[1:] in vocabulary.MOM_CONFIG else None
        if found := re.fullmatch(r"([^\s:]+)\s*:\s*([\w.-]+)\s*=\s*(.*)", line):
            pair = values.attribute(found[2], found[3])
            return f"{values.names.host(found[1])}: {pair[0]} = {pair[1]}" if pair else ""
        pair = values.attribute(f"resources_available.{name}", " ".join(words))
        return f"{pair[0].partition('.')[2]} {pair[1]}" if pair else ""

    return _each_line(values, text, rewrite)


def site(values: Values, text: str) -> str:
    """Rewrite ``site.json``."""
    rename = values.names.name
    try:
        facts = json.loads(text)
        if facts["version"] != VERSION:
            raise Unsafe(f"only its version {VERSION} is known")
        users = {
            rename(user, n.USER): [rename(group, n.GROUP) for group in groups]
            for user, groups in facts["users"].items()
        }
        made = {
            "version": VERSION,
            "timezone": facts["timezone"] if ZONE.fullmatch(facts["timezone"] or "") else None,
            "utc_offset": int(facts["utc_offset"]),
            # The original order is that of the alphabet, which would give names away.
            "users": dict(sorted(users.items())),
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Unsafe("it can't be read") from None
    return json.dumps(made, indent=1) + "\n"
