"""The users and groups that suites act as."""

from __future__ import annotations

import contextlib
import grp
import pwd
from collections.abc import Iterable


class PbsGroup:
    """A group. ``str()`` gives its name and ``int()`` its gid."""

    def __init__(
        self, name: str, gid: int | None = None, users: Iterable[PbsUser | str] | None = None
    ) -> None:
        self.name = name
        self.gid = gid
        with contextlib.suppress(KeyError):
            self.gid = grp.getgrnam(name).gr_gid
        self.users = [PbsUser.get_user(user) for user in users or ()]

    @staticmethod
    def get_group(group: PbsGroup | str | int) -> PbsGroup:
        """Return the group with this name or gid, a test group if there is one."""
        if isinstance(group, PbsGroup):
            return group
        for known in PBS_ALL_GROUPS:
            if group in (known.name, known.gid):
                return known
        return PbsGroup(grp.getgrgid(group).gr_name if isinstance(group, int) else group)

    def __repr__(self) -> str:
        return self.name

    def __int__(self) -> int:
        return _known_id(self.gid, self)


class PbsUser:
    """A user. ``str()`` gives the name and ``int()`` the uid; the first group is the primary."""

    def __init__(
        self, name: str, uid: int | None = None, groups: Iterable[PbsGroup | str] | None = None
    ) -> None:
        self.uid = uid
        self.groups = [g if isinstance(g, PbsGroup) else PbsGroup(g) for g in groups or ()]
        self.gid = self.groups[0].gid if self.groups else None
        self.home: str | None = None
        self.shell: str | None = None
        self.gecos: str | None = None
        self.rename(name)
        for group in self.groups:
            group.users.append(self)

    def rename(self, name: str) -> None:
        """Stand for the account ``name``, which may be written ``name@host+port``."""
        self.name, _, place = name.partition("@")
        host, _, port = place.partition("+")
        self.host, self.port = host or None, port or None
        with contextlib.suppress(KeyError):
            _, _, self.uid, self.gid, self.gecos, self.home, self.shell = pwd.getpwnam(self.name)

    @staticmethod
    def get_user(user: PbsUser | str | int) -> PbsUser:
        """Return the user with this name or uid, a test user if there is one."""
        if isinstance(user, PbsUser):
            return user
        for known in PBS_ALL_USERS:
            if user in (known.name, known.uid):
                return known
        return PbsUser(pwd.getpwuid(user).pw_name if isinstance(user, int) else user)

    def __repr__(self) -> str:
        return self.name

    def __int__(self) -> int:
        return _known_id(self.uid, self)


def _known_id(number: int | None, owner: object) -> int:
    if number is None:
        raise ValueError(f"{owner} has no numeric id on this host")
    return number


def user_name(user: PbsUser | str | int | None) -> str | None:
    """Return the name of a user given in any of the forms that the API takes."""
    if user is None or isinstance(user, str):
        return user
    return PbsUser.get_user(user).name


TSTGRP0 = PbsGroup("tstgrp00", 1900)
TSTGRP1 = PbsGroup("tstgrp01", 1901)
TSTGRP2 = PbsGroup("tstgrp02", 1902)
TSTGRP3 = PbsGroup("tstgrp03", 1903)
TSTGRP4 = PbsGroup("tstgrp04", 1904)
TSTGRP5 = PbsGroup("tstgrp05", 1905)
TSTGRP6 = PbsGroup("tstgrp06", 1906)
TSTGRP7 = PbsGroup("tstgrp07", 1907)
GRP_PBS = PbsGroup("pbs", 901)
GRP_AGT = PbsGroup("agt", 1146)
ROOT_GRP = PbsGroup("root", 0)

TEST_USER = PbsUser("pbsuser", 4359, [TSTGRP0])
TEST_USER1 = PbsUser("pbsuser1", 4361, [TSTGRP0, TSTGRP1, TSTGRP2])
TEST_USER2 = PbsUser("pbsuser2", 4362, [TSTGRP0, TSTGRP1, TSTGRP3])
TEST_USER3 = PbsUser("pbsuser3", 4363, [TSTGRP0, TSTGRP1, TSTGRP4])
TEST_USER4 = PbsUser("pbsuser4", 4364, [TSTGRP1, TSTGRP4, TSTGRP5])
TEST_USER5 = PbsUser("pbsuser5", 4365, [TSTGRP2, TSTGRP4, TSTGRP6])
TEST_USER6 = PbsUser("pbsuser6", 4366, [TSTGRP3, TSTGRP4, TSTGRP7])
TEST_USER7 = PbsUser("pbsuser7", 4368, [TSTGRP1])
OTHER_USER = PbsUser("pbsother", 4358, [TSTGRP0, TSTGRP2, GRP_PBS, GRP_AGT])
PBSTEST_USER = PbsUser("pbstest", 4355, [TSTGRP0, TSTGRP2, GRP_PBS, GRP_AGT])
TST_USR = PbsUser("tstusr00", 11000, [TSTGRP0])
TST_USR1 = PbsUser("tstusr01", 11001, [TSTGRP0])
BUILD_USER = PbsUser("pbsbuild", 9000, [TSTGRP0])
DATA_USER = PbsUser("pbsdata", 4372, [TSTGRP0])
MGR_USER = PbsUser("pbsmgr", 4367, [TSTGRP0])
OPER_USER = PbsUser("pbsoper", 4356, [TSTGRP0, TSTGRP2, GRP_PBS, GRP_AGT])
ADMIN_USER = PbsUser("pbsadmin", 4357, [TSTGRP0, TSTGRP2, GRP_PBS, GRP_AGT])
PBSROOT_USER = PbsUser("pbsroot", 4371, [TSTGRP0, TSTGRP2])
ROOT_USER = PbsUser("root", 0, [ROOT_GRP])
DAEMON_USER = PbsUser("pbsdaemon", 4373, [GRP_PBS])
DAEMON_SERVICE_USER = PbsUser("root", 0, [ROOT_GRP])

REQUIRED_USERS = (TEST_USER, TEST_USER1, TEST_USER2, TEST_USER3)
PBS_USERS = (
    *REQUIRED_USERS,
    TEST_USER4,
    TEST_USER5,
    TEST_USER6,
    TEST_USER7,
    OTHER_USER,
    PBSTEST_USER,
    TST_USR,
    TST_USR1,
)
PBS_OPER_USERS = (OPER_USER,)
PBS_MGR_USERS = (MGR_USER, ADMIN_USER)
PBS_DATA_USERS = (DATA_USER,)
PBS_ROOT_USERS = (PBSROOT_USER, ROOT_USER)
PBS_BUILD_USERS = (BUILD_USER,)
PBS_DAEMON_SERVICE_USERS = (DAEMON_SERVICE_USER,)
PBS_ALL_USERS = (
    *PBS_USERS,
    *PBS_OPER_USERS,
    *PBS_MGR_USERS,
    *PBS_DATA_USERS,
    *PBS_ROOT_USERS,
    *PBS_BUILD_USERS,
    *PBS_DAEMON_SERVICE_USERS,
)
PBS_GROUPS = (
    TSTGRP0,
    TSTGRP1,
    TSTGRP2,
    TSTGRP3,
    TSTGRP4,
    TSTGRP5,
    TSTGRP6,
    TSTGRP7,
    GRP_PBS,
    GRP_AGT,
)
PBS_ALL_GROUPS = (*PBS_GROUPS, ROOT_GRP)
