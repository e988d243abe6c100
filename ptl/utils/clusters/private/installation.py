"""The installed software that private clusters are made from."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ptl.lib.core.errors import ClusterError
from ptl.lib.hosts.local import LocalHost
from ptl.utils.clusters.private import needs

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PBS_HOME = "/var/spool/pbs"

_DEFAULT_EXEC = "/opt/pbs"
NAMESPACES = ["--net", "--uts", "--mount", "--pid", "--ipc"]


def system_program(name: str) -> str:
    """Return the path of one of the programs that ``find_installation`` checked for."""
    return shutil.which(name, path=SYSTEM_PATH) or name


@dataclass(frozen=True)
class Installation:
    """Where PBS and PostgreSQL's server programs are."""

    pbs_exec: str
    postgres_bin: str

    @property
    def path(self) -> str:
        """The hosts' ``PATH``."""
        return f"{SYSTEM_PATH}:{self.pbs_exec}/bin:{self.pbs_exec}/sbin:{self.postgres_bin}"

    @property
    def stamp(self) -> list[object]:
        """Facts that change when either is installed again."""
        programs = (f"{self.pbs_exec}/sbin/pbs_server.bin", f"{self.postgres_bin}/pg_ctl")
        return [(path, (s := os.stat(path)).st_size, s.st_mtime_ns) for path in programs]


def usual_execs() -> list[str]:
    """Return where PBS is looked for when no build is named, the likeliest place first."""
    with contextlib.suppress(OSError, KeyError):
        return [LocalHost("localhost").read_conf()["PBS_EXEC"], _DEFAULT_EXEC]
    return [_DEFAULT_EXEC]


def _postgres_bin(pbs_exec: str) -> str | None:
    """Look for PostgreSQL as PBS does."""
    folders = [f"{pbs_exec}/pgsql/bin"]
    search = f"{SYSTEM_PATH}:{os.environ.get('PATH', '')}"
    if pg_config := shutil.which("pg_config", path=search):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        folders += answer.stdout.splitlines()
    if psql := shutil.which("psql", path=search):
        folders.append(os.path.dirname(psql))
    return next((folder for folder in folders if Path(folder, "pg_ctl").exists()), None)


def has_server(pbs_exec: str) -> bool:
    """Return whether a folder holds a PBS that private clusters can be made from."""
    return os.path.exists(f"{pbs_exec}/sbin/pbs_server.bin")


def _pbs_problems(pbs_exec: str) -> list[str]:
    if not has_server(pbs_exec):
        return [
            f"there is no PBS server in {pbs_exec}: install OpenPBS, name its folder with "
            "--pbs-exec, or use --cluster sandbox"
        ]
    return []


def machine_problems() -> list[str]:
    """Return what keeps this process from making hosts, each with its remedy."""
    return needs.problems(SYSTEM_PATH, NAMESPACES)


@functools.cache
def find_installation(pbs_exec: str | None) -> Installation:
    """Return the installation, or raise a ``ClusterError`` that names all that is missing."""
    pbs_exec = os.path.abspath(pbs_exec or usual_execs()[0])
    postgres_bin = _postgres_bin(pbs_exec)
    problems = machine_problems() + _pbs_problems(pbs_exec)
    if postgres_bin is None:
        problems.append(needs.NO_POSTGRES)
    if problems or postgres_bin is None:
        raise ClusterError("\n  ".join(["A private cluster cannot start:", *problems]))
    return Installation(pbs_exec, postgres_bin)
