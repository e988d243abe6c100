"""A user's command or shell in a lab's host: its account, terminal, signals and exit status."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from types import FrameType

import psutil

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.lab.handle import Lab
from ptl.utils.clusters.private.login import Login

_SIGNALLED = 128
#: What a terminal would send to every process of the command, and what is for the first alone.
_FOR_ALL = (signal.SIGINT, signal.SIGQUIT)
_FOR_THE_FIRST = (signal.SIGTERM, signal.SIGHUP, signal.SIGWINCH)


def on_new_terminal(argv: Sequence[str]) -> list[str]:
    """Return ``argv`` as run on a terminal of its own, which has this one's keys and size."""
    return ["script", "--quiet", "--return", "--command", f"exec {shlex.join(argv)}", os.devnull]


def login(lab: Lab, host: str, user: str) -> Login:
    """Return a host's account, or raise ``ClusterError``."""
    for row in lab.run(host, "cat /etc/passwd").splitlines():
        if (fields := row.split(":"))[0] == user:
            return Login(user, fields[3], fields[5])
    raise ClusterError(f"{host} has no account {user!r}; it has root, pbsroot, pbsuser and others")


def can_enter(lab: Lab, host: str, account: Login, folder: str) -> bool:
    """Return whether a host has one of the machine's folders, and the account may go there."""
    return bool(lab.run(host, '! cd "$1" || echo yes', folder, privileges=account.privileges))


def run(lab: Lab, host: str, account: Login, folder: str, argv: Sequence[str]) -> int:
    """Run a command with this process's streams, and return its status as a shell would."""
    # The machine's terminal is no device of the host's, so it could not control jobs there.
    if all(map(os.isatty, range(3))):
        argv = on_new_terminal(argv)
    command = lab.command(host, account.command(argv, folder, lab.path), account.privileges)

    def pass_on(number: int, frame: FrameType | None) -> None:
        with contextlib.suppress(psutil.Error):
            for process in psutil.Process(entry.pid).children(recursive=number in _FOR_ALL):
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)

    sys.stdout.flush()
    # A signal would end the process that enters the host, and leave the command running.
    entry = subprocess.Popen(command, start_new_session=True)
    numbers = [n for n in (*_FOR_ALL, *_FOR_THE_FIRST) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    status = entry.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    return status if status >= 0 else _SIGNALLED - status
