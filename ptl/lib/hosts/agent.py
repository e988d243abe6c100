"""The program that stays on a throw-away host as root, and runs commands and reads files there.

It is started by ``python -IS``, so it needs only the standard library. A connection carries one
request at a time, and has a thread of its own. Nothing here wakes until a request comes.
"""

import contextlib
import os
import pwd
import signal
import socket
import subprocess
import sys
import threading
from typing import Any

from ptl.lib.hosts import inspection

_STREAMS = 3


def _account(user: str) -> tuple[Any, ...] | None:
    with contextlib.suppress(KeyError):
        return tuple(pwd.getpwnam(user))
    return None


_OFFERED: dict[str, Any] = inspection.OFFERED | {
    "account": _account,
    "getenv": os.getenv,
    "killpg": os.killpg,
}


def _run(answers: Any, streams: list[int], argv: list[bytes], user: str, how: Any) -> int:
    """Start a command with these options of ``Popen``, tell its id, and return how it ended."""
    stdin, stdout, stderr = streams
    try:
        uid, gid = pwd.getpwnam(user)[2:4]
        if uid != os.getuid():
            how |= {"user": uid, "group": gid, "extra_groups": os.getgrouplist(user, gid)}
        child = subprocess.Popen(
            argv, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True, **how
        )
    finally:
        for stream in streams:
            os.close(stream)
    with child:
        answers.write(inspection.frame((0, child.pid)))
        answers.flush()
    return child.returncode


def _converse(connection: socket.socket) -> None:
    """Answer requests as ``inspection`` does. Each follows a byte that may carry descriptors."""
    with (
        contextlib.suppress(EOFError, OSError),
        connection,
        connection.makefile("rwb") as stream,
    ):
        while True:
            _, streams, _, _ = socket.recv_fds(connection, 1, _STREAMS)
            name, arguments = inspection.receive(stream)  # type: ignore[arg-type]
            try:
                if name == "run":
                    result = _run(stream, streams, *arguments)
                else:
                    result = _OFFERED[name](*arguments)
                stream.write(inspection.frame((0, result)))
            except OSError as error:
                stream.write(inspection.frame((error.errno, None)))
            stream.flush()


def listen(path: str, owner: int) -> socket.socket:
    """Return a socket that only root and the account ``owner`` may connect to."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.chmod(path, 0o600)
    os.chown(path, owner, -1)
    listener.listen(socket.SOMAXCONN)
    return listener


def serve(listener: socket.socket) -> None:
    """Answer for ever."""
    # A command would inherit an ignored signal, but not a handler.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with open("/proc/self/comm", "w") as name:
        name.write("ptl-agent")
    while True:
        threading.Thread(target=_converse, args=[listener.accept()[0]], daemon=True).start()


def main() -> None:
    """Listen on the path given, for the account whose number is given, and leave the foreground."""
    listener = listen(sys.argv[1], int(sys.argv[2]))
    if os.fork():
        os._exit(0)
    os.setsid()
    os.chdir("/")
    serve(listener)
