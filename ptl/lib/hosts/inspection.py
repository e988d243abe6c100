"""Reading a machine's files and process table without starting a process.

This file is also sent to other hosts, and to root, to be run by their ``python3``. So it needs
only Python 3.6 and its standard library, and names travel as bytes.
"""

import contextlib
import marshal
import os
import pwd
import stat
import struct
import sys
from typing import Any, BinaryIO

GREETING = b"ptl-inspection\n"
_LENGTH = struct.Struct("!Q")
_MARSHAL_VERSION = 2
_CHUNK = 2**16
_BLANKS = bytes.maketrans(b"\0\n", b"  ")


def read(path: "bytes | str", offset: int = 0) -> bytes:
    """Return a file's content from ``offset`` on."""
    descriptor = os.open(path, os.O_RDONLY)  # ``open`` would make four more system calls.
    try:
        if offset:
            os.lseek(descriptor, offset, os.SEEK_SET)
        return b"".join(iter(lambda: os.read(descriptor, _CHUNK), b""))
    finally:
        os.close(descriptor)


def read_files(paths: "list[bytes]") -> "dict[bytes, tuple[bytes, int]]":
    """Return the content and mode of each readable file at or under these paths."""
    found = {}
    for top in paths:
        below = [os.path.join(at, name) for at, _, names in os.walk(top) for name in names]
        for path in [top, *below]:
            with contextlib.suppress(OSError):
                mode = os.stat(path).st_mode
                if stat.S_ISREG(mode):
                    found[path] = (read(path), stat.S_IMODE(mode))
    return found


def sizes(paths: "list[bytes]") -> "dict[bytes, int]":
    """Return the size of each file among these paths, or directly in one of them."""
    found = {}
    for top in paths:
        try:
            inside, look = [os.path.join(top, name) for name in os.listdir(top)], os.lstat
        except OSError:
            inside, look = [top], os.stat
        for path in inside:
            with contextlib.suppress(OSError):
                status = look(path)
                if stat.S_ISREG(status.st_mode):
                    found[path] = status.st_size
    return found


def stamps(paths: "list[bytes]") -> "dict[bytes, int]":
    """Return when each of these paths, and all that is directly in one, was last changed."""
    found = {}
    for top in paths:
        inside = []
        with contextlib.suppress(OSError):
            inside = [os.path.join(top, name) for name in os.listdir(top)]
        for path in [top, *inside]:
            with contextlib.suppress(OSError):
                found[path] = os.stat(path).st_ctime_ns
    return found


def _account(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def processes(only: int = 0) -> "list[tuple[int, int, int, str, str, bytes]]":
    """Return each process's id, parent, session, state, user and command, as ``ps`` shows them."""
    rows, accounts = [], {}
    for pid in [b"%d" % only] if only else filter(bytes.isdigit, os.listdir(b"/proc")):
        try:
            uid = os.stat(b"/proc/" + pid).st_uid
            head, _, tail = read(b"/proc/%s/stat" % pid).rpartition(b") ")
            command = read(b"/proc/%s/cmdline" % pid).rstrip(b"\0").translate(_BLANKS)
            state, parent, _, session = tail.split()[:4]
        except (OSError, ValueError):
            continue
        if uid not in accounts:
            accounts[uid] = _account(uid)
        name = b"[%s]%s" % (head.partition(b"(")[2], b" <defunct>" * (state == b"Z"))
        numbers = (int(pid), int(parent), int(session))
        rows.append((*numbers, state.decode(), accounts[uid], command or name))
    return rows


def activity(programs: "list[bytes]") -> int:
    """Return how often these programs' threads have left a processor; -1 if one wants one."""
    switches = 0
    for pid in filter(bytes.isdigit, os.listdir(b"/proc")):
        with contextlib.suppress(OSError):
            # Under valgrind, a program is named only among the arguments.
            names = read(b"/proc/%s/cmdline" % pid).split(b"\0")
            names = [*map(os.path.basename, names)] if b"valgrind" in names[0] else []
            wanted = {read(b"/proc/%s/comm" % pid).strip(), *names} & {*programs}
            for thread in os.listdir(b"/proc/%s/task" % pid) if wanted else ():
                lines = read(b"/proc/%s/task/%s/status" % (pid, thread)).splitlines()
                if any(line.startswith((b"State:\tR", b"State:\tD")) for line in lines):
                    return -1
                switches += sum(int(line.split()[1]) for line in lines if b"ctxt_switches" in line)
    return switches


OFFERED: "dict[str, Any]" = {
    each.__name__: each for each in (read, read_files, sizes, stamps, processes, activity)
}


def frame(message: Any) -> bytes:
    """Return a message as it is sent."""
    data = marshal.dumps(message, _MARSHAL_VERSION)
    return _LENGTH.pack(len(data)) + data


def receive(stream: BinaryIO) -> Any:
    """Return the next message, or raise ``EOFError``."""
    header = stream.read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        raise EOFError
    return marshal.loads(stream.read(*_LENGTH.unpack(header)))


def _serve(requests: BinaryIO, answers: BinaryIO) -> None:
    """Answer each ``(function, arguments)`` with ``(errno, result)``, until the input ends."""
    answer = GREETING
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            answers.write(answer)
            answers.flush()
            name, arguments = receive(requests)
            try:
                answer = frame((0, OFFERED[name](*arguments)))
            except OSError as error:
                answer = frame((error.errno, None))


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
