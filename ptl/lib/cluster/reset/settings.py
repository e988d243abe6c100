"""Everything that ``qmgr`` manages, as data, and the directives that lead from one to another."""

from collections.abc import Iterator, Mapping

from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.attributes import READ_ONLY
from ptl.lib.formats.commands import directive
from ptl.lib.formats.status import Status

#: For each kind of object, each object's settable attributes. The server's own id is empty.
Settings = dict[int, dict[str, Status]]

#: The kinds, in the order in which they can be made; they are deleted in the opposite one.
KINDS = (c.RSC, c.QUEUE, c.SCHED, c.SERVER, c.NODE, c.PBS_HOOK, c.HOOK)
#: The attributes that can only be given when an object is made.
_AT_CREATION = {c.NODE: ("Mom", "Port"), c.QUEUE: ("queue_type",), c.RSC: ("type", "flag")}
#: The attributes that name an object, and so keep it from being deleted.
_REFERENCES = ("default_queue", "queue")
#: The node states that somebody set.
_CHOSEN_STATES = ("offline", "maintenance", "offline_by_mom", "sleep", "provisioning")


def settable(kind: int, status: Status) -> Status:
    """Return the attributes of an object that an administrator chooses."""
    kept = {k: v for k, v in status.items() if k.partition(".")[0] not in READ_ONLY[kind]}
    if kind == c.NODE:
        states = [state for state in kept.pop("state", "").split(",") if state in _CHOSEN_STATES]
        kept |= {"state": ",".join(states)} if states else {}
        if kept.get("comment", "").startswith("node down"):
            del kept["comment"]
    return kept


def _value(kind: int, name: str, text: str) -> object:
    """Return a listed value in the form that sets it."""
    if name == "state" and kind == c.NODE:
        return "offline"
    return text.split(",") if '"' in text and "'" in text else text


def creation(kind: int, id: str, attrs: Mapping[str, str]) -> str:
    """Return the directive that makes an object."""
    first = {name: attrs[name] for name in _AT_CREATION.get(kind, ()) if name in attrs}
    return directive(ifl.MGR_CMD_CREATE, kind, first, id)


def _unsets(kind: int, id: str, found: Status, wanted: Status) -> Iterator[str]:
    for name, value in found.items():
        if name == "state" and name not in wanted:
            yield directive(ifl.MGR_CMD_SET, kind, {"state": "free"}, id)
        elif name not in wanted or (
            value != wanted[name] and (value[:1] == "[" or name in _REFERENCES)
        ):
            yield directive(ifl.MGR_CMD_UNSET, kind, name, id)


def _sets(kind: int, id: str, found: Status, wanted: Status) -> Iterator[str]:
    for name, value in wanted.items():
        if found.get(name) != value:
            yield directive(ifl.MGR_CMD_SET, kind, {name: _value(kind, name, value)}, id)


def plan(found: Settings, wanted: Settings) -> list[str]:
    """Return the directives that turn ``found`` into ``wanted``, in the kinds that it has.

    Each attribute gets its own, so that one that PBS refuses doesn't hold up the others.
    """
    steps: list[str] = []
    kinds = [kind for kind in KINDS if kind in wanted]
    for kind in reversed(kinds):
        for id, attrs in found[kind].items():
            if id in wanted[kind]:
                steps += _unsets(kind, id, attrs, wanted[kind][id])
            else:
                steps.append(directive(ifl.MGR_CMD_DELETE, kind, ids=id))
    for kind in kinds:
        for id, attrs in wanted[kind].items():
            if id not in found[kind]:
                steps.append(creation(kind, id, attrs))
    for kind in kinds:
        for id, attrs in wanted[kind].items():
            made = {name: attrs.get(name, "") for name in _AT_CREATION.get(kind, ())}
            steps += _sets(kind, id, found[kind].get(id, made), attrs)
    return steps
