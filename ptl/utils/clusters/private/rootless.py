"""The user namespace in which an ordinary user is root, and has other accounts to hand out.

Its root is the caller, and its other ids are the caller's subordinate ones. Whatever belongs to
anybody else, the machine's root included, shows there as ``nobody``'s.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ptl.lib.core.errors import ClusterError

#: Accounts and groups are numbered from 1 to this, which is ``nobody``. sshd needs that one.
LAST_ID = 65534
#: Each file of subordinate ids, with the program that grants them.
RANGES = {"/etc/subuid": "newuidmap", "/etc/subgid": "newgidmap"}
# A program has root's powers only if the ids were mapped when it began.
_AWAIT_IDS = 'echo; read -r && exec "$@"'


def needed() -> bool:
    """Return whether this process can make hosts only in a user namespace."""
    return os.geteuid() != 0


def login() -> str:
    """Return the caller's name, or number."""
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(os.geteuid()).pw_name
    return str(os.geteuid())


def subordinate_ids(table: str) -> list[int]:
    """Return the triples that map ids from 1 to the caller's ranges; none if those are too few."""
    triples: list[int] = []
    mapped, owners = 0, (login(), str(os.geteuid()))
    with contextlib.suppress(OSError):
        for line in dict.fromkeys(Path(table).read_text(errors="replace").splitlines()):
            with contextlib.suppress(ValueError):
                owner, first, size = line.split(":")
                if owner in owners and (count := min(int(size), LAST_ID - mapped)) > 0:
                    triples += [mapped + 1, int(first), count]
                    mapped += count
    return triples if mapped == LAST_ID else []


def piped(argv: Sequence[str], **options: Any) -> subprocess.Popen[str]:
    """Start a command with a pipe for its input, and one for all that it says."""
    return subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        **options,
    )


def start(argv: Sequence[str], **options: Any) -> subprocess.Popen[str]:
    """Start a ``piped`` command as root: for an ordinary user, that of a new user namespace."""
    if not needed():
        return piped(argv, **options)
    process = piped(["unshare", "--user", "bash", "-c", _AWAIT_IDS, "bash", *argv], **options)
    try:
        _map_ids(process, options.get("env"))
    except BaseException:
        with process:
            process.kill()
        raise
    return process


def _map_ids(process: subprocess.Popen[str], env: dict[str, str] | None) -> None:
    assert process.stdin and process.stdout
    if (said := process.stdout.readline()) != "\n":
        raise ClusterError(said.strip())
    for (table, program), own in zip(RANGES.items(), (os.geteuid(), os.getegid()), strict=True):
        numbers = [process.pid, 0, own, 1, *subordinate_ids(table)]
        argv = [program, *map(str, numbers)]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ClusterError(done.stderr.strip())
    print(file=process.stdin, flush=True)
