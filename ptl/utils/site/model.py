"""``Site``: a PBS site's configuration, as plain data."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

#: An object's attributes, named and written as ``qmgr list`` shows them. Lists have commas.
Attributes = dict[str, str]

DEFAULT = "default"
SCHEDULER_FILES = ("sched_config", "holidays", "resource_group", "dedicated_time", "usage")


class Omission(NamedTuple):
    """A way in which a clone is not its site."""

    what: str
    why: str

    def __str__(self) -> str:
        return f"{self.what}: {self.why}"


def describe_omissions(omissions: Iterable[Omission]) -> str:
    """Return the lines that tell a user of these. What a site wrote can't drive the terminal."""
    lines = ("".join(each if each.isprintable() else "?" for each in str(one)) for one in omissions)
    return "\n  ".join(["The clone differs from the site:", *lines])


@dataclass
class Scheduler:
    """A scheduler. It has PBS's default for each file of ``sched_priv`` that is not named."""

    attributes: Attributes = field(default_factory=dict)
    #: Any of ``SCHEDULER_FILES``.
    files: dict[str, bytes] = field(default_factory=dict)
    #: Settings to lay over ``sched_config``. A list gives a line for each item; an empty one, none.
    settings: dict[str, str | list[str]] = field(default_factory=dict)


@dataclass
class Hook:
    """A hook. One of PBS's own, a ``pbshook``, is ``builtin`` and has no script."""

    attributes: Attributes = field(default_factory=dict)
    script: bytes | None = None
    config: bytes | None = None
    builtin: bool = False


@dataclass
class Site:
    """Everything that a clone is made from. Each dict is by name, in the site's order."""

    #: The server's host and PBS's version, at the site.
    name: str = ""
    version: str = ""
    #: The name of its time zone, if that is known; and when it was captured, from the epoch.
    timezone: str | None = None
    captured: float | None = None
    #: Each custom resource's ``type`` and ``flag``.
    resources: dict[str, Attributes] = field(default_factory=dict)
    server: Attributes = field(default_factory=dict)
    queues: dict[str, Attributes] = field(default_factory=dict)
    schedulers: dict[str, Scheduler] = field(default_factory=lambda: {DEFAULT: Scheduler()})
    hooks: dict[str, Hook] = field(default_factory=dict)
    #: Vnodes. One with no ``resources_available.host`` is a host of its own.
    nodes: dict[str, Attributes] = field(default_factory=dict)
    #: As ``pbs_rstat -f`` shows them, but with times in seconds from the epoch.
    reservations: dict[str, Attributes] = field(default_factory=dict)
    #: Each user's groups, the primary one first; and the groups, whether or not they have members.
    users: dict[str, list[str]] = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)
    #: What could not be taken.
    omissions: list[Omission] = field(default_factory=list)

    def copy(self) -> Site:
        """Return a site that shares nothing with this one."""
        return copy.deepcopy(self)

    def add_user(self, name: str, groups: Iterable[str] = ()) -> None:
        """Have this user, in these groups as well as any that it is in."""
        own = self.users.setdefault(name, [])
        for group in groups:
            self.add_group(group)
            if group not in own:
                own.append(group)

    def add_group(self, name: str) -> None:
        """Have this group."""
        if name not in self.groups:
            self.groups.append(name)

    def configure(self, settings: Mapping[str, str | list[str]], scheduler: str = DEFAULT) -> None:
        """Change settings of a scheduler's ``sched_config``, be that the site's or PBS's own."""
        if scheduler not in self.schedulers:
            raise ValueError(f"there is no scheduler {scheduler}")
        self.schedulers[scheduler].settings.update(settings)

    def omit(self, what: str, why: str) -> None:
        """Record something that is left out or changed."""
        self.omissions.append(Omission(what, why))

    def host_of(self, node: str) -> str:
        """Return the host that a vnode is on."""
        return self.nodes[node].get("resources_available.host", node)
