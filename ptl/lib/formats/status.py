"""The listings of ``qstat -f``, ``pbsnodes -av``, ``pbs_rstat -f`` and ``qmgr list``."""

import re
from collections.abc import Iterable

from ptl.lib.core import constants as c

Status = dict[str, str]

_QMGR_HEADING = r"(?:Server|Queue|Node|Sched|Hook|Resource) "
#: For each kind of object: what starts its heading, and how far its attributes are indented.
_LAYOUTS = {
    c.JOB: ("Job Id: ?", "    "),
    c.SERVER: ("Server:? ", "    "),
    c.QUEUE: ("Queue:? ", "    "),
    c.RESV: ("Resv ID: ", ""),
    c.NODE: (r"(?:Node )?(?=\S+$)", "     ?"),
    c.HOST: (r"(?=\S+$)", "     "),
    **dict.fromkeys((c.SCHED, c.HOOK, c.PBS_HOOK, c.RSC), (_QMGR_HEADING, "    ")),
}
_PATTERNS = {
    kind: (re.compile(f"{heading}(.*)"), re.compile(rf"{indent}([\w.\[\]:@+-]+) =(?: (.*))?$"))
    for kind, (heading, indent) in _LAYOUTS.items()
}


def parse_status(text: str, kind: int) -> list[Status]:
    """Return a dict for each object in a listing: its ``id``, and its attributes unwrapped.

    A line that is neither a heading nor an attribute goes on the value above it. An attribute
    that is listed several times, as limits are, gets its values joined with commas.
    """
    heading, attribute = _PATTERNS[kind]
    objects: list[Status] = []
    current: Status = {}
    name = None
    blanks = 0
    for line in text.replace("\r\n", "\n").replace("\n\t", "").split("\n"):
        if not line:
            blanks += 1
            continue
        if objects and (found := attribute.match(line)):
            name, value = found.groups("")
            current[name] = f"{current[name]},{value}" if name in current else value
        elif (blanks or not name or kind == c.JOB) and (found := heading.match(line)):
            current = {"id": found[1].strip()}
            if kind == c.RESV:
                current["Resv ID"] = current["id"]
            objects.append(current)
            name = None
        elif name and not (blanks and line.startswith("#")):
            current[name] += "\n" * (blanks + 1) + line
        blanks = 0
    return objects


def only(objects: list[Status], names: Iterable[str] | None) -> list[Status]:
    """Keep ``id``, ``Mom`` and the named attributes. ``Resource_List`` names all resources."""
    wanted = {name.lower() for name in names or ()}
    if not wanted:
        return objects
    wanted.update(("id", "mom"))
    keys = {key for status in objects for key in status}
    kept = {key for key in keys if wanted & {key.lower(), key.lower().partition(".")[0]}}
    return [{key: value for key, value in status.items() if key in kept} for status in objects]
