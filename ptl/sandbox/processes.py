"""Finding the processes that are in a sandbox, by their environment."""

import os
from collections.abc import Iterator

from ptl.lib.hosts.base import Process
from ptl.sandbox.layout import HOST_VARIABLE, ROOT_VARIABLE, USER_VARIABLE, Layout


def _read(pid: str, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return os.fsdecode(file.read())


def inside(layout: Layout, host: str | None = None) -> Iterator[Process]:
    """Yield the sandbox's processes, or those of one host, each with its user in the sandbox."""
    marks = [f"\0{ROOT_VARIABLE}={layout.root}\0", f"\0{HOST_VARIABLE}={host}\0" if host else ""]
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        try:
            environment = "\0" + _read(pid, "environ")
            if all(mark in environment for mark in marks):
                state, parent, _, session = _read(pid, "stat").rpartition(")")[2].split()[:4]
                user = environment.partition(f"\0{USER_VARIABLE}=")[2].partition("\0")[0]
                command = _read(pid, "cmdline").replace("\0", " ").strip()
                yield Process(int(pid), int(parent), int(session), state, user, command)
        except OSError:
            continue
