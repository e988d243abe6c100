"""Stand-ins for the commands that know of real hosts and users, or that manage a real machine.

Tests and their jobs find these first on ``PATH``. Each runs this file as a script.
"""

import getopt
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

sys.path.append(str(Path(__file__).parents[2]))

from ptl.lib.core.hostnames import short_name
from ptl.lib.core.users import PBS_ALL_GROUPS, PBS_ALL_USERS, PbsGroup, PbsUser
from ptl.sandbox.layout import HOST_VARIABLE, TEST_LOGIN, USER_VARIABLE, Layout

_USERS = {key: user for user in PBS_ALL_USERS for key in (user.name, str(user.uid))}


def _fail(message: str, status: int = 1) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


class Shims:
    def __init__(self, layout: Layout, name: str) -> None:
        self.layout = layout
        self.name = name
        self.host = os.environ.get(HOST_VARIABLE, layout.shape.server)
        self.user = os.environ.get(USER_VARIABLE, TEST_LOGIN)

    def refuse(self, args: list[str]) -> NoReturn:
        _fail(self.layout.report(" ".join(["the command", self.name, *args[:1]])), 125)

    def _become(self, host: str, user: str, argv: list[str]) -> NoReturn:
        if user not in _USERS:
            _fail(f"{self.name}: unknown user {user}")
        if path := self.layout.off_limits(" ".join(argv), user):
            _fail(self.layout.report(path), 125)
        env = {**os.environ, **self.layout.identity(host, _USERS[user].name)}
        os.execve("/usr/bin/env", ["env", *argv], env)

    def _host(self, name: str) -> str:
        host = self.host if name == "localhost" else self.layout.find_host(name)
        return host or _fail(
            f"ssh: Could not resolve hostname {name}: Name or service not known", 255
        )

    def sudo(self, args: list[str]) -> None:
        options, argv = getopt.getopt(args, "EHnSu:")
        self._become(self.host, dict(options).get("-u", "root").lstrip("#"), argv or ["false"])

    def su(self, args: list[str]) -> None:
        options, names = getopt.gnu_getopt(args, "c:l")
        user = next((name for name in names if name != "-"), "root")
        self._become(self.host, user, ["bash", "-c", dict(options).get("-c") or self.refuse(args)])

    def ssh(self, args: list[str]) -> None:
        options, words = getopt.getopt(args, "l:no:p:qtT")
        if len(words) < 2:
            self.refuse(args)
        user, _, host = words[0].rpartition("@")
        user = user or dict(options).get("-l", self.user)
        os.chdir(self.layout.home(user) if user in _USERS else "/")
        self._become(self._host(host), user, ["bash", "-c", " ".join(words[1:])])

    def scp(self, args: list[str]) -> None:
        """All hosts share their files, so this is ``cp``."""
        options, places = getopt.getopt(args, "Bo:P:pqr")
        paths = []
        for place in places:
            host, colon, path = place.partition(":")
            if remote := bool(colon) and "/" not in host:
                self._host(host.rpartition("@")[2])
            paths.append(os.path.join(self.layout.home(self.user), path) if remote else place)
        if len(paths) == 2 and os.path.abspath(paths[0]) == os.path.abspath(paths[1]):
            return
        flags = [flag for flag, _ in options if flag in ("-p", "-r")]
        self._become(self.host, self.user, ["cp", *flags, "--", *paths])

    def hostname(self, args: list[str]) -> None:
        if set(args) - {"-s", "-f", "--short", "--fqdn", "--long"}:
            self.refuse(args)
        print(short_name(self.host) if {"-s", "--short"} & set(args) else self.host)

    def whoami(self, _: list[str]) -> None:
        print(self.user)

    def id(self, args: list[str]) -> None:
        options, names = getopt.gnu_getopt(args, "ugGnr")
        flags, name = dict(options), names[0] if names else self.user
        user = _USERS.get(name) or _fail(f"id: '{name}': no such user")
        parts: dict[str, list[PbsUser] | list[PbsGroup]] = {
            "-u": [user],
            "-g": user.groups[:1],
            "-G": user.groups,
        }
        for flag in flags.keys() & parts.keys():
            print(*(each if "-n" in flags else int(each) for each in parts[flag]))
        if not flags:
            uid, gid, groups = (",".join(f"{int(x)}({x})" for x in part) for part in parts.values())
            print(f"uid={uid} gid={gid} groups={groups}")

    def getent(self, args: list[str]) -> None:
        table, *keys = [word for word in args if word != "--"] or [""]
        if table == "passwd":
            rows = [
                [u.name, "x", int(u), int(u.groups[0]), "", self.layout.home(u.name), "/bin/bash"]
                for u in PBS_ALL_USERS
            ]
        elif table == "group":
            rows = [[g.name, "x", int(g), ",".join(map(str, g.users))] for g in PBS_ALL_GROUPS]
        else:
            self.refuse(args)
        found = {
            ":".join(map(str, r)): r for r in rows if not keys or {r[0], str(r[2])} & set(keys)
        }
        print(*found, sep="\n", end="\n" * bool(found))
        sys.exit(2 if len(found) < len(keys) else 0)

    def chown(self, args: list[str]) -> None:
        """Every file stays the invoking user's."""
        _, words = getopt.gnu_getopt(args, "fhRv")
        if len(words) < 2:
            _fail(f"{self.name}: missing operand")
        for path in words[1:]:
            if not os.path.lexists(path):
                _fail(f"{self.name}: cannot access '{path}': No such file or directory")

    chgrp = chown


def _main(root: str, name: str, *args: str) -> None:
    shims = Shims(Layout(root), name)
    command: Callable[[list[str]], None] = getattr(shims, name, shims.refuse)
    try:
        command(list(args))
    except getopt.GetoptError as error:
        shims.refuse([f"-{error.opt}"])


if __name__ == "__main__":
    _main(*sys.argv[1:])
