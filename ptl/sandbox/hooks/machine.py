"""The machine as a hook sees it. On PBS a hook is root on its daemon's host.

Here it is told so, and is stopped short of what would then touch or show the real machine. That
guards against accidents, and is no security boundary.
"""

import grp
import os
import pwd
import re
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ptl.lib.core.users import PBS_ALL_GROUPS, PBS_ALL_USERS
from ptl.sandbox.hooks.link import unmodelled
from ptl.sandbox.layout import Layout

#: The audit events that change files, with the places of their paths among their arguments.
_CHANGES = {
    **{f"os.{name}": [0] for name in ("chmod", "mkdir", "remove", "rmdir", "truncate", "utime")},
    **{"os.rename": [0, 1], "os.link": [1], "os.symlink": [1], "os.setxattr": [0]},
    **{"shutil.rmtree": [0], "sqlite3.connect": [0]},
}
#: Those that run a command, likewise.
_COMMANDS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1}
_AS_ROOT = """
    setuid seteuid setreuid setresuid setgid setegid setregid setresgid setgroups initgroups chown
    fchown lchown chroot mknod
"""
_PROGRAMS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/proc/self")
#: Where a hook's command, such as the ledger's sweep, may import PTL from.
_LIBRARY = str(Path(__file__).parents[3])
#: What the sandbox's stand-ins for commands know better, and what they only pretend to do.
_ACCOUNTS = ("/etc/passwd", "/etc/group", "/etc/shadow", "/etc/hosts", "/etc/hostname")
_PRETENDED = r"\b(chown|chgrp|runuser)\b|/s?bin/(sudo|su|ssh|scp|id|whoami|hostname|getent)\b"


def _within(path: str, *folders: str) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


class _Guard:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._stat, self._access = layout, os.stat, os.access
        own = [layout.root, tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm", os.devnull]
        own += [os.path.expanduser("~")] if os.getuid() else []
        self._own = [*own, *map(os.path.realpath, own)]

    def looks_at(self, path: Any) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            return
        name = os.path.abspath(os.fsdecode(path))
        if _within(name, *self._own):
            return
        if name in _ACCOUNTS or self._layout.off_limits(name, "a user"):
            unmodelled(f"a hook that reads this machine's {name}")
        try:
            self._stat(name)
        except PermissionError:
            unmodelled(f"a hook that reads {name} as root")
        except (OSError, ValueError):
            pass

    def changes(self, path: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            name = os.path.realpath(os.fsdecode(path))
            if not _within(name, *self._own):
                unmodelled(f"a hook that changes this machine's {name}")

    def runs(self, command: Any) -> None:
        words = [command] if isinstance(command, str | bytes | os.PathLike) else command
        line = " ".join(map(os.fsdecode, words))
        if folder := self._layout.off_limits(os.environ.get("PATH", ""), "a user"):
            unmodelled(f"a hook that looks for commands in {folder}")
        if pretended := re.search(_PRETENDED, line):
            unmodelled(f"a hook that runs {pretended[0]}")
        for path in re.findall(r"""(?<![\w./}*)-])/[^\s'";|&<>)]*""", line):
            program = _within(path, *_PROGRAMS, sys.prefix) and not os.path.isdir(path)
            if not _within(os.path.normpath(path), *self._own) and not program and path != _LIBRARY:
                unmodelled(f"a hook's command that names this machine's {path}")
            if program and os.path.exists(f"{self._layout.shims}/{os.path.basename(path)}"):
                unmodelled(f"a hook that runs {path}")

    def audit(self, event: str, args: tuple) -> None:
        if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            self.changes(args[0])
        elif event in ("open", "os.listdir", "os.scandir") and not isinstance(args[0], int | None):
            self.looks_at(args[0])
            if os.path.exists(args[0]) and not self._access(args[0], os.R_OK):
                unmodelled(f"a hook that reads {args[0]} as root")
        elif event in _CHANGES:
            for place in _CHANGES[event]:
                self.changes(args[place])
        elif event in _COMMANDS:
            self.runs(args[_COMMANDS[event]])
        elif event == "import" and re.match(r"pbs\.v1|_pbs_|pbs_ifl", args[0]):
            unmodelled(f"the module {args[0]}")
        elif event.startswith("socket.get") and self._layout.find_host(str(args and args[0])):
            unmodelled("the addresses of its hosts")


def _accounts(layout: Layout) -> None:
    """Have ``pwd`` and ``grp`` know PTL's test users, as ``getent`` does in a sandbox."""
    users = [
        pwd.struct_passwd((u.name, "x", int(u), int(u.groups[0]), "", home, "/bin/bash"))
        for u in PBS_ALL_USERS
        for home in [layout.home(u.name)]
    ]
    groups = [
        grp.struct_group((g.name, "x", int(g), [user.name for user in g.users]))
        for g in PBS_ALL_GROUPS
    ]

    def lookup(rows: list, column: int, otherwise: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda key: next((r for r in rows if r[column] == key), None) or otherwise(key)

    def every(rows: list, real: Callable[[], list]) -> Callable[[], list]:
        return lambda: rows + [row for row in real() if all(row[0] != r[0] for r in rows)]

    for module, stem, number, rows in ((pwd, "getpw", "uid", users), (grp, "getgr", "gid", groups)):
        for ending, column in (("nam", 0), (number, 2)):
            setattr(module, stem + ending, lookup(rows, column, getattr(module, stem + ending)))
        setattr(module, stem + "all", every(rows, getattr(module, stem + "all")))
    os.getgrouplist = lambda user, group, /: [
        group,
        *(g.gr_gid for g in grp.getgrall() if user in g.gr_mem and g.gr_gid != group),
    ]


def become_root(layout: Layout, host: str) -> None:
    guard = _Guard(layout)
    sys.dont_write_bytecode = True
    _accounts(layout)

    def refusal(name: str) -> Callable[..., Any]:
        return lambda *_, **__: unmodelled(f"os.{name} in a hook, which is root only on PBS")

    def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
        def look(path: Any, *args: Any, **named: Any) -> Any:
            guard.looks_at(path)
            return function(path, *args, **named)

        return look

    vars(os).update({name: refusal(name) for name in _AS_ROOT.split()})
    vars(os).update({name: guarded(getattr(os, name)) for name in ("stat", "access", "statvfs")})
    vars(os).update(dict.fromkeys(("getuid", "geteuid", "getgid", "getegid"), lambda: 0))
    real = os.uname()
    os.uname = lambda: os.uname_result((real[0], host, *real[2:]))
    socket.gethostname = lambda: host
    if platform := sys.modules.get("platform"):
        vars(platform)["_uname_cache"] = None
    sys.addaudithook(guard.audit)
