"""What PBS's commands print, each taken into a ``Site``."""

import codecs
import contextlib
import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.formats.status import parse_status
from ptl.lib.formats.text import decode
from ptl.utils.site.directives import take_printed
from ptl.utils.site.model import DEFAULT, Attributes, Hook, Scheduler, Site

_ATTRIBUTE = re.compile(r"(?m)^[ \t]*([\w.-]+) =(?: |$)")
#: Only at the start of a record: its later fields hold what users have typed.
_ACCOUNT = re.compile(rb"(?m)^[^;\n]*;\w;[^;\n]*;user=\"?([^\s\"]+)\"? group=\"?([^\s\"]+)")
#: PBS writes some values into its JSON as they are.
_BAD_JSON = re.compile(r'(?m)^(\s*"[^"]*":\s*)(?!-?(?:0|[1-9]\d*)(?:\.\d+)?,?$)([-+.\w]+)(,?)$')
_JSON_KEYS = {c.SERVER: "Server", c.QUEUE: "Queue", c.NODE: "nodes"}
_JSON_OPENING = re.compile(r'(?m)^[ \t]*(?=\{\s*")')
#: What a reservation's queue has only if a manager has set it.
_ADDED = re.compile(r"max_|queued_jobs_|resources_(default|min)|default_chunk|Priority")
_SHOWN = 5


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Have a ``ValueError`` name its file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def text_of(data: bytes) -> str:
    """Return a file's text, however it was saved."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16", "replace") if wide else decode(data).removeprefix("\ufeff")
    return re.sub(r"\r\n?", "\n", text)


def _in_json(text: str, key: str) -> dict[str, Attributes]:
    """A JSON object is read as a tuple of pairs, since PBS repeats a key for each of its limits."""
    reader = json.JSONDecoder(strict=False, parse_float=str, parse_int=str, object_pairs_hook=tuple)
    text, at = _BAD_JSON.sub(r'\1"\2"\3', text), 0
    found: dict[str, Attributes] = {}
    try:
        while opening := _JSON_OPENING.search(text, at):
            whole, at = reader.raw_decode(text, opening.end())
            found |= {name: _flat(each, {}) for name, each in dict(whole).get(key, ())}
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"its {key} is not the JSON that PBS writes: {error}") from None
    return found


def objects(text: str, kind: int) -> dict[str, Attributes]:
    """Return a listing's objects by name. It may be JSON, or have had its indentation changed."""
    if kind in _JSON_KEYS and _JSON_OPENING.search(text):
        return _in_json(text, _JSON_KEYS[kind])
    text = re.sub(r"(?m)^[ \t]+$", "", textwrap.dedent(text))
    text = _ATTRIBUTE.sub(("" if kind == c.RESV else "    ") + r"\1 = ", text)
    text = re.sub(r"\n {8,}", "\n\t", text)
    # A heading may have lost its blank line. But a line of a node's comment can look like one.
    first = r"(?=\n+    Mom = )" if kind == c.NODE and "\n    Mom = " in text else "$"
    text = re.sub(rf"(?m)^([^\s=][^=\n]*?)[ \t]*{first}", r"\n\1", text)
    found = {each.pop("id"): each for each in parse_status(text, kind)}
    # What follows a blank line is not of the listing: a prompt, for example.
    return {
        name: {key: value.partition("\n\n")[0].strip() for key, value in each.items()}
        for name, each in found.items()
        if each
    }


def printed(site: Site, name: str, text: str) -> None:
    """Take the output of ``qmgr``'s ``print``."""
    problems = take_printed(site, text)
    for problem in problems[:_SHOWN]:
        site.omit(name, problem)
    if problems[_SHOWN:]:
        site.omit(name, f"{len(problems) - _SHOWN:,} more lines cannot be followed")


def server(site: Site, text: str) -> Attributes:
    """Take the server's name and version from ``qstat -Bf``; return its attributes."""
    name, attributes = next(iter(objects(text, c.SERVER).items()), (site.name, {}))
    site.name, site.version = name, attributes.get("pbs_version", site.version)
    return attributes


def queues(site: Site, text: str) -> None:
    """Take ``qstat -Qf``."""
    site.queues |= objects(text, c.QUEUE)


def schedulers(site: Site, text: str) -> None:
    """Take ``list sched``. Before there could be several, the one had its server's name."""
    found = objects(text, c.SCHED)
    for name, attributes in found.items():
        alone = len(found) == 1 and "partition" not in attributes
        site.schedulers.setdefault(DEFAULT if alone else name, Scheduler()).attributes |= attributes


def hooks(site: Site, text: str) -> None:
    """Take ``list hook`` or ``list pbshook``."""
    for name, attributes in objects(text, c.HOOK).items():
        hook = site.hooks.setdefault(name, Hook())
        hook.attributes, hook.builtin = attributes, attributes.get("type") == "pbs"


def resources(site: Site, text: str) -> None:
    """Take a ``resourcedef``."""
    for line in text.splitlines():
        if words := line.partition("#")[0].split():
            site.resources[words[0]] = dict(re.findall(r"\b(type|flag)\s*=\s*(\w+)", line))


def _flat(pairs: Any, flat: Attributes, prefix: str = "") -> Attributes:
    for key, value in pairs:
        if isinstance(value, tuple):
            _flat(value, flat, f"{key}.")
        else:
            values = value if isinstance(value, list) else [value]
            earlier = [flat[name]] if (name := prefix + key) in flat else []
            flat[name] = ",".join(map(str, earlier + values))
    return flat


def nodes(site: Site, text: str) -> None:
    """Take ``pbsnodes -av``, as text or JSON."""
    found = objects(text, c.NODE)
    if any("<various>" in node.values() for node in found.values()):
        raise ValueError("it sums up hosts, and lacks their vnodes: use pbsnodes -av, with -v")
    site.nodes |= found


def reservations(site: Site, text: str, zone: tzinfo | None) -> None:
    """Take ``pbs_rstat -f``, whose dates are in this zone, or else in this machine's."""
    for id, attributes in objects(text, c.RESV).items():
        del attributes["Resv ID"]
        for key in attributes.keys() & {"reserve_start", "reserve_end"}:
            with contextlib.suppress(ValueError):
                at = datetime.strptime(attributes[key], "%a %b %d %H:%M:%S %Y")
                attributes[key] = str(int(at.replace(tzinfo=zone).timestamp()))
        if attributes:
            site.reservations[id] = attributes


def drop_queues_of_reservations(site: Site, listed: dict[str, Attributes]) -> None:
    """A reservation makes its own. ``listed`` is from ``qstat -Qf``, which shows those too."""
    known = {id.partition(".")[0] for id in site.reservations}
    for name in sorted(known & listed.keys()):
        if added := list(filter(_ADDED.match, listed[name])):
            site.omit(f"queue {name} {', '.join(added)}", "its reservation makes it anew")
    for name, queue in list(site.queues.items()):
        if name in known:
            del site.queues[name]
        elif re.fullmatch(r"[RSM]\d+", name) and {"acl_users", "partition"} <= queue.keys():
            del site.queues[name]
            site.omit(f"queue {name}", "it is a reservation's, which pbs_rstat -f does not show")


def owners(site: Site, text: str) -> None:
    """Take the accounts in ``qstat -f``."""
    # A job that names no group has its owner's primary one.
    for job in sorted(parse_status(text, c.JOB), key=lambda job: "group_list" in job):
        if user := job.get("euser") or job.get("Job_Owner", "").partition("@")[0]:
            site.add_user(user, [job["egroup"]] if "egroup" in job else [])


def accounts(site: Site, log: bytes) -> None:
    """Take the accounts in an accounting log. A user's commonest group comes first."""
    for user, group in dict(Counter(_ACCOUNT.findall(log)).most_common()):
        site.add_user(decode(user), [] if group == b"-default-" else [decode(group)])
