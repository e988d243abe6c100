"""``Login``: the account, folder and environment that a caller's command has in a private host."""

import os
import site
import sys
from collections.abc import Sequence
from typing import NamedTuple

from ptl.lib.core.users import PBSROOT_USER
from ptl.utils.clusters.private.installation import system_program

#: Variables that speak of the machine, or of a PBS job that PTL itself runs in.
_OUTSIDE = ("PBS_", "SSH_", "SUDO_", "XDG_", "DBUS_", "TMPDIR", "TZ", "MAIL", "OLDPWD")


class Login(NamedTuple):
    """An account in a host."""

    user: str
    group: str
    home: str

    @property
    def privileges(self) -> list[str]:
        """The options of ``setpriv`` that become it."""
        return [f"--reuid={self.user}", f"--regid={self.group}", "--init-groups"]

    def command(self, argv: Sequence[str], folder: str, path: str) -> list[str]:
        """Return ``argv`` as run in a folder, with the hosts' ``path`` after the caller's."""
        unset = [f"--unset={name}" for name in os.environ if name.startswith(_OUTSIDE)]
        folders = [*os.get_exec_path(), *path.split(":"), os.path.dirname(sys.executable)]
        variables = {
            "HOME": self.home,
            "USER": self.user,
            "LOGNAME": self.user,
            "SHELL": "/bin/bash",
            "PATH": ":".join(dict.fromkeys(folders)),
            "PYTHONUSERBASE": site.getuserbase(),
        }
        settings = [f"{name}={value}" for name, value in variables.items()]
        return [system_program("env"), f"--chdir={folder}", *unset, *settings, *argv]


def tester() -> Login:
    """Return the account that tests run as."""
    return Login(str(PBSROOT_USER), str(PBSROOT_USER.groups[0]), f"/home/{PBSROOT_USER}")
