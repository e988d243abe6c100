"""``Surroundings``: what a test can change in its own process, and the next would find."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

from ptl.lib.core.users import PBS_ALL_USERS
from ptl.lib.objects.base import PBSObject
from ptl.lib.shell.dshutils import DshUtils
from ptl.lib.shell.procutils import ProcUtils

_ABSENT = object()


class Place(NamedTuple):
    """Named values: how to read them all, set one, and remove one."""

    read: Callable[[], Mapping[str, Any]]
    put: Callable[[str, Any], object]
    drop: Callable[[str], object]


def items(mapping: MutableMapping[str, Any]) -> Place:
    """Return the place that a mapping is."""
    return Place(lambda: dict(mapping), mapping.__setitem__, mapping.__delitem__)


def fields(owner: object) -> Place:
    """Return an object's or a class's own public attributes, patched methods among them."""
    return Place(
        lambda: {name: value for name, value in vars(owner).items() if not name.startswith("_")},
        lambda name, value: setattr(owner, name, value),
        lambda name: delattr(owner, name),
    )


def _read_process() -> dict[str, Any]:
    # ``os.umask`` only tells by changing it, under the feet of other threads.
    (umask,) = re.findall(rb"Umask:\s*(\d+)", Path("/proc/self/status").read_bytes())
    return {"umask": int(umask, 8), "folder": os.readlink("/proc/self/cwd")}


def _put_process(name: str, value: Any) -> None:
    with contextlib.suppress(OSError):  # The folder may have been deleted.
        os.umask(value) if name == "umask" else os.chdir(value)


def _family(base: type[Any]) -> Iterator[type[Any]]:
    yield base
    for child in base.__subclasses__():
        yield from _family(child)


def _shared() -> list[Place]:
    classes = [*_family(PBSObject), DshUtils, ProcUtils]
    tables = [table for each in classes for table in fields(each).read().values()]
    return [
        Place(_read_process, _put_process, lambda name: None),
        items(os.environ),
        *map(fields, [*classes, *PBS_ALL_USERS]),
        *(items(table) for table in tables if isinstance(table, dict)),
    ]


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    def same(one: object, other: object) -> bool:
        return one is other or (isinstance(one, str | int) and one == other)

    names = first.keys() | second.keys()
    return [name for name in names if not same(first.get(name, _ABSENT), second.get(name, _ABSENT))]


class Surroundings:
    """The environment, umask and folder, the library's classes and users, and ``more``, as now.

    As a context manager, it undoes what is done to them inside.
    """

    def __init__(self, more: Iterable[Place] = ()) -> None:
        self._found = [(place, place.read()) for place in (*_shared(), *more)]

    def undoer(self) -> Callable[[], None]:
        """Return what undoes the changes made so far, and leaves later ones alone."""
        changes = [
            (place, name, found.get(name, _ABSENT))
            for place, found in self._found
            for name in _differing(found, place.read())
        ]

        def undo() -> None:
            for place, name, value in changes:
                if value is not _ABSENT:
                    place.put(name, value)
                elif name in place.read():
                    place.drop(name)
            time.tzset()

        return undo

    def __enter__(self) -> None:
        pass

    def __exit__(self, *raised: object) -> None:
        self.undoer()()
