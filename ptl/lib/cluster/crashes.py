"""Core files: finding the new ones, and reading them with the host's ``gdb``."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host
from ptl.lib.hosts.partial import PartialLogs

_CORE = re.compile(r"(vg)?core(\.\S+|_\d+)?")
_GDB_SECONDS = 120
_MOST_FRAMES = 30
#: In gdb's list of a process's mappings. The program's own come first.
_MAPPED = re.compile(r"^\s*(?:0x[0-9a-f]+\s+){4}(/.*?)\s*$", re.MULTILINE)
_SIGNAL = re.compile(r"terminated with signal (\w+)")
_DIVIDER = "--- "
_ASKED = (
    f"echo {_DIVIDER}The thread that crashed\\n",
    f"backtrace {_MOST_FRAMES}",
    f"echo {_DIVIDER}Every thread\\n",
    "thread apply all backtrace full 200",
)


class Core(NamedTuple):
    """What tells one core file from another, whatever their names."""

    size: int
    written: float


Cores = dict[str, Core]


def cores_among(host: Host, paths: Iterable[str]) -> Cores:
    """Return those of a host's files that are cores."""
    if not (named := [path for path in paths if _CORE.fullmatch(os.path.basename(path))]):
        return {}
    found = host.run(["find", *named, "-maxdepth", "0", "-printf", r"%s %T@ %p\0"], user=ROOT)
    rows = (row.split(" ", 2) for row in decode(found.stdout).split("\0") if row)
    return {path: Core(int(size), float(written)) for size, written, path in rows}


def new_cores(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """Return the cores that have appeared or been replaced. PBS's start script renames old ones."""
    gone = [core for path, core in before.items() if after.get(path) != core]
    found = []
    for path in sorted(path for path, core in after.items() if before.get(path) != core):
        if after[path] in gone:
            gone.remove(after[path])
        else:
            found.append(path)
    return found


def being_written(host: Host) -> bool:
    """Return whether a process of the host is still dumping its core."""
    return bool(host.run(["sh", "-c", "grep -ls '^CoreDumping:.1' /proc/[0-9]*/status"]).stdout)


def diverted(host: Host) -> str:
    """Return where the kernel sends cores, if that is not to the folder of the process."""
    if isinstance(host, PartialLogs):
        return ""
    pattern = "".join(host.run(["cat", "/proc/sys/kernel/core_pattern"]).out)
    return pattern if pattern.startswith(("|", "/", "@")) else ""


def _gdb(host: Host, files: list[str], commands: Iterable[str]) -> tuple[str, str]:
    """Return gdb's output and errors. It runs no script that it finds, and downloads nothing."""
    argv = ["gdb", "-batch", "-nx", "-iex", "set auto-load python-scripts off"]
    argv += [word for command in commands for word in ("-ex", command)]
    env = {"DEBUGINFOD_URLS": "", "LC_ALL": "C"}
    result = host.run([*argv, *files], user=ROOT, env=env, cwd="/", timeout=_GDB_SECONDS)
    return decode(result.stdout), decode(result.stderr)


def backtrace(host: Host, core: str) -> tuple[str, str]:
    """Return what to show of a crash, and all that gdb says of it."""
    if host.run(["sh", "-c", "command -v gdb"], user=ROOT).rc:
        return f"For a backtrace, install gdb on {host.name}.", ""
    try:
        out, err = _gdb(host, [f"--core={core}"], ["info proc mappings"])
        if not (program := _MAPPED.search(out)):
            why = err.strip().partition("\n")[0]
            return f"gdb cannot read it: {why}", out + err
        out, err = _gdb(host, [f"--se={program[1]}", f"--core={core}"], _ASKED)
    except subprocess.TimeoutExpired:
        return f"gdb gave no backtrace in {_GDB_SECONDS} s.", ""
    crashed = "".join(out.split(f"\n{_DIVIDER}")[1:2]).splitlines()[1:]
    signal = _SIGNAL.search(out)
    ending = f"{program[1]} ended with {signal[1] if signal else 'a core'}:"
    return "\n".join([ending, *(crashed or err.splitlines())]), out + err
