"""The labs' records, in the cache: one JSON file for each."""

import contextlib
import dataclasses
import fcntl
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.base import ROLES, Topology
from ptl.utils.clusters.cache import cache_folder
from ptl.utils.clusters.lab.handle import Lab, Process

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_VERSION = 1


def folder() -> Path:
    """Return this boot's folder. A record means nothing after a reboot, or on another machine."""
    path = cache_folder() / "labs" / Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    path.mkdir(parents=True, exist_ok=True)
    return path


def _path(name: str) -> Path:
    return folder() / f"{name}.json"


@contextlib.contextmanager
def changing() -> Iterator[None]:
    """Be the only one to add, change or remove a record."""
    with open(folder() / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def testing(lab: Lab) -> Iterator[None]:
    """Be the only run of tests on a lab."""
    with open(_path(lab.name).with_suffix(".run"), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ClusterError(f"Another run is using the lab {lab.name}") from None
        yield


def save(lab: Lab) -> None:
    """Write a lab's record."""
    fields = {"version": _VERSION, **dataclasses.asdict(lab)}
    partial = folder() / "partial"
    partial.write_text(json.dumps(fields, indent=1))
    partial.replace(_path(lab.name))


def remove(lab: Lab) -> None:
    """Delete a lab's record."""
    for suffix in (".json", ".run"):
        _path(lab.name).with_suffix(suffix).unlink(missing_ok=True)


def _read(path: Path) -> Lab | None:
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("version")) != _VERSION:
            raise ValueError(f"another release of PTL wrote it, in format {version}")
        fields["topology"] = Topology(*(tuple(fields["topology"][role]) for role in ROLES))
        fields["enclosure"] = Process(*fields["enclosure"])
        fields["hosts"] = {host: Process(*first) for host, first in fields["hosts"].items()}
        lab = Lab(**fields | {"name": path.stem})
        return lab if lab.enclosure.lives else None
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ClusterError(f"Cannot read the record {path}: {error}") from None


def get(name: str) -> Lab | None:
    """Return the lab of this name, if it is running."""
    return _read(_path(name)) if NAME.fullmatch(name) else None


def names() -> list[str]:
    """Return the names that have a record, whether or not the lab still runs."""
    return sorted(path.stem for path in folder().glob("*.json"))


def running() -> list[Lab]:
    """Return the labs that are running."""
    return list(filter(None, map(get, names())))


def find(name: str | None) -> Lab:
    """Return the lab of this name, or with none the only one. Raise ``ClusterError``."""
    if name and (lab := get(name)):
        return lab
    labs = running()
    if len(labs) == 1 and name is None:
        return labs[0]
    there = ", ".join(lab.name for lab in labs)
    if labs and name is None:
        raise ClusterError(f"Several labs are up, so name one: {there}")
    missing = "No lab is up" if name is None else f"No lab named {name!r} is up"
    raise ClusterError(f"{missing}; there is {there}" if labs else f"{missing}: see pbs_lab up")


def unused(stem: str) -> str:
    """Return a name that no running lab has."""
    return next(name for count in itertools.count(1) if not get(name := f"{stem}-{count}"))
