"""The part of ``DshUtils`` that looks up, adds and deletes users and groups."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.core.errors import PtlUtilError
from ptl.lib.core.log import INFOCLI2
from ptl.lib.hosts.base import ROOT
from ptl.lib.shell.commands import Commands, User

_NUMBER_AND_NAME = re.compile(r"(\d+)\(([^)]*)\)")


def _options(**values: object) -> list[str]:
    return [
        word
        for flag, value in values.items()
        if value is not None
        for word in (f"-{flag}", str(value))
    ]


class Accounts(Commands):
    """Users and groups, on the host that tests run on unless a method takes another."""

    def check_user_exists(
        self, username: User = None, hostname: str | None = None, port: int | str | None = None
    ) -> bool:
        """Return whether the host has this user."""
        host = get_host(f"{hostname}+{port}" if hostname and port else hostname)
        try:
            host.home(str(username))
        except KeyError:
            return False
        return True

    def get_id_info(self, user: User) -> dict[str, Any]:
        """Return a user's ``uid``, ``gid``, ``name``, ``pgroup`` and ``groups``, or None."""
        found = _NUMBER_AND_NAME.findall("".join(get_host().run(["id", "--", str(user)]).out))
        if not found:
            return dict.fromkeys(("uid", "gid", "name", "pgroup", "groups"))
        (uid, name), (gid, primary), *groups = found
        names = [group for _, group in groups]
        return {"uid": int(uid), "gid": int(gid), "name": name, "pgroup": primary, "groups": names}

    def check_group_membership(
        self,
        username: User = None,
        uid: int | None = None,
        grpname: object = None,
        gid: int | None = None,
    ) -> bool:
        """Return whether a user, by name or number, is in a group, by name or number."""
        user = uid if username is None else username
        flag, group = ("-G", gid) if grpname is None else ("-Gn", grpname)
        return str(group) in "".join(get_host().run(["id", flag, "--", str(user)]).out).split()

    def group_memberships(self, group_list: Iterable[object] = ()) -> dict[str, list[str]]:
        """Return the users that each of these groups lists as its members."""
        names = [str(group) for group in group_list]
        rows = get_host().run(["getent", "group", "--", *names]).out if names else []
        fields = (row.split(":") for row in rows)
        return {name: list(filter(None, members.split(","))) for name, _, _, members in fields}

    def _administer(self, argv: list[str], logerr: bool, level: int) -> None:
        outcome = self._run(None, [self.which(exe=argv[0]), *argv[1:]], ROOT, logerr, level)
        if outcome["rc"] and logerr:
            cause = " ".join(outcome["err"])
            raise PtlUtilError(cause, rv=False, rc=outcome["rc"], msg=outcome["err"])

    def useradd(
        self,
        name: object,
        uid: int | None = None,
        gid: object = None,
        shell: str | None = "/bin/bash",
        create_home_dir: bool = True,
        home_dir: str | None = None,
        groups: Iterable[object] | None = None,
        logerr: bool = True,
        level: int = INFOCLI2,
    ) -> None:
        """Add a user. With ``logerr``, a failure raises ``PtlUtilError``."""
        members = ",".join(map(str, groups or ())) or None
        options = _options(u=uid, g=gid, s=shell, d=home_dir, G=members)
        home = "-m" if create_home_dir else "-M"
        self._administer(["useradd", *options, home, "--", str(name)], logerr, level)

    def userdel(
        self,
        name: object,
        del_home: bool = True,
        force: bool = True,
        logerr: bool = True,
        level: int = INFOCLI2,
    ) -> None:
        """Delete a user."""
        flags = ["-r"] * del_home + ["-f"] * force
        self._administer(["userdel", *flags, "--", str(name)], logerr, level)

    def groupadd(
        self, name: object, gid: int | None = None, logerr: bool = True, level: int = INFOCLI2
    ) -> None:
        """Add a group."""
        self._administer(["groupadd", *_options(g=gid), "--", str(name)], logerr, level)

    def groupdel(self, name: object, logerr: bool = True, level: int = INFOCLI2) -> None:
        """Delete a group."""
        self._administer(["groupdel", "--", str(name)], logerr, level)
