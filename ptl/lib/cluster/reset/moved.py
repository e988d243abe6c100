"""Fitting a saved configuration to another cluster, whose paths and host names differ."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset.objects import CGROUPS, Contents, Objects
from ptl.lib.cluster.reset.settings import Settings
from ptl.lib.core import constants as c


def pair_hosts(
    saved: Iterable[str], here: Iterable[str], fixed: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return the host here for each saved one: as ``fixed``, or its namesake, or the next free."""
    pairs, saved, here = dict(fixed or {}), list(saved), list(here)
    for old in sorted(saved, key=lambda name: name not in here):
        free = [name for name in here if name not in pairs.values()]
        if old not in pairs and free:
            pairs[old] = old if old in free else free[0]
    if left := [old for old in saved if pairs.get(old) not in here]:
        raise ValueError(f"this cluster has no MoM to take the place of the one on {left[0]}")
    return pairs


def moved(saved: Any, paths: Mapping[str, str], hosts: Mapping[str, str]) -> Any:
    """Return saved data with each of these paths and hosts replaced. Hooks stay as they are."""
    names = "|".join(re.escape(old) for old, new in hosts.items() if old != new) or "(?!)"
    folders = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    old = re.compile(rf"(?<![\w./-])(?:({folders})|({names})(?:\.[\w-]+)*)(?![\w-])")

    def walk(data: Any) -> Any:
        if isinstance(data, dict):
            return {walk(key): walk(value) for key, value in data.items()}
        if isinstance(data, str):
            return old.sub(lambda found: paths[found[1]] if found[1] else hosts[found[2]], data)
        return data

    return walk(saved) | {key: saved[key] for key in saved.keys() & {"hooks"}}


def keep_shipped_hooks(server: ServerDaemon, settings: Settings, contents: Contents) -> None:
    """Leave alone the hooks that come with only one of the two, unless the saved one is enabled."""
    here, _ = Objects(server).snapshot()
    for kind in (c.PBS_HOOK, c.HOOK):
        for name in here[kind].keys() ^ settings[kind].keys():
            if kind == c.HOOK and name != CGROUPS:
                continue
            if name in here[kind]:
                settings[kind][name] = here[kind][name]
            elif settings[kind][name].get("enabled") != "true":
                del settings[kind][name], contents[kind, name]
