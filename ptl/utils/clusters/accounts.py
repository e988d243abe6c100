"""The test users and groups on a host: what is wrong with them, and the commands that mend it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.users import DAEMON_USER, PBS_ALL_USERS, PBS_GROUPS
from ptl.lib.hosts.base import ROOT, Host

TEST_USERS = tuple({u.name: u for u in (*PBS_ALL_USERS, DAEMON_USER) if u.name != ROOT}.values())
_ADMIN_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
_FIELDS = 4


class Change(NamedTuple):
    """Something that is wrong, and the commands with which root puts it right."""

    reason: str
    commands: list[list[str]]


def _look_up(host: Host, table: str, keys: list[object]) -> dict[str, list[str]]:
    """Return the table's rows for these names and numbers, each under both."""
    rows = [line.split(":") for line in host.run(["getent", table, "--", *map(str, keys)]).out]
    return {key: row for row in rows if len(row) >= _FIELDS for key in (row[0], row[2])}


def _tables(host: Host) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    return (
        _look_up(host, "passwd", [*TEST_USERS, *map(int, TEST_USERS)]),
        _look_up(host, "group", [*PBS_GROUPS, *map(int, PBS_GROUPS)]),
    )


def _number(flag: str, wanted: int, taken: dict[str, list[str]]) -> list[str]:
    """Ask for the usual number unless somebody has it: suites go by name."""
    return [] if str(wanted) in taken else [flag, str(wanted)]


def to_make(host: Host) -> Iterator[Change]:
    """Yield what the host lacks. An account that exists keeps its number and its files."""
    users, groups = _tables(host)
    for group in PBS_GROUPS:
        if group.name not in groups:
            command = ["groupadd", *_number("-g", int(group), groups), group.name]
            yield Change(f"group {group} is missing", [command])
    for user in TEST_USERS:
        wanted = [group.name for group in user.groups]
        memberships = ["-g", wanted[0], "-G", ",".join(wanted)]
        if user.name not in users:
            home = f"/home/{user}"
            options = [*_number("-u", int(user), users), "-m", "-d", home, "-s", "/bin/bash"]
            add = ["useradd", *options, *memberships, user.name]
            yield Change(f"user {user} is missing", [add, ["chmod", "755", home]])
            continue
        found = "".join(host.run(["id", "-Gn", user.name]).out).split()
        if found[:1] != wanted[:1] or set(wanted) - set(found):
            reason = f"user {user} is in {', '.join(found)}, and needs {', '.join(wanted)}"
            yield Change(reason, [["usermod", "-a", *memberships, user.name]])
        home = users[user.name][5]
        if not host.existing([home]):
            make = ["install", "-d", "-m", "755", "-o", user.name, "-g", wanted[0], "--", home]
            yield Change(f"user {user} has no home, {home}", [make])


def to_delete(host: Host) -> Iterator[Change]:
    """Yield the test users, with their homes, and the test groups that the host has."""
    users, groups = _tables(host)
    for user in TEST_USERS:
        if user.name in users:
            yield Change(f"user {user} exists", [["userdel", "-r", user.name]])
    for group in PBS_GROUPS:
        if group.name in groups:
            yield Change(f"group {group} exists", [["groupdel", group.name]])


def apply(host: Host, change: Change) -> None:
    """Make a change, or raise ``ClusterError``."""
    for command in change.commands:
        result = host.run(command, user=ROOT, env=_ADMIN_PATH)
        if result.rc:
            cause = " ".join(result.err)
            raise ClusterError(f"{host.name}: `{' '.join(command)}` failed as root: {cause}")
