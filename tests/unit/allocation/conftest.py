"""Fixtures for the ledger's tests."""

import contextlib
import sqlite3
import time
from pathlib import Path

import pytest

from ptl.lib.hosts.base import Result
from ptl.utils.pbs_allocation import Ledger

START = 1_899_999_000


class Clock:
    now = 1_900_000_000

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def ledger(tmp_path, clock):
    with Ledger(tmp_path / "ledger.db", clock=clock) as opened:
        yield opened


@pytest.fixture
def dump():
    """Return a function that gives a ledger file's whole content."""

    def read(path):
        with contextlib.closing(sqlite3.connect(path)) as db:
            return list(db.iterdump())

    return read


@pytest.fixture
def load():
    """Return a function that makes a ledger file from one of the samples, and more statements."""

    def write(path, version, more=""):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(Path(__file__).with_name(f"ledger-v{version}.sql").read_text() + more)

    return write


class Host:
    """A server's host: the jobs that qstat lists, the accounting files, and the other commands."""

    name, conf_file = "h", "/etc/pbs.conf"

    def __init__(self):
        self.jobs, self.files, self.commands, self.failing = {}, {}, [], ()

    def add(self, job, state, walltime=3600, **more):
        self.jobs[job] = {
            "job_state": state,
            "project": "bio",
            "euser": "amy",
            "Hold_Types": "n",
            "Resource_List.ncpus": 3,
            **({"Resource_List.walltime": walltime} if walltime else {}),
            "stime": time.ctime(START),
            "run_count": 2,
            **more,
        }

    def read_conf(self, path):
        return {"PBS_EXEC": "/opt/pbs", "PBS_HOME": "/var/spool/pbs"}

    def run(self, argv, **_):
        command, output = [argv[0].rpartition("/")[2], *argv[1:]], ""
        if command[:-1] == ["qstat", "-f", "-F", "dsv", "-D"]:
            output = "".join(
                argv[-1].join([f"Job Id: {job}", *(f"{k}={v}" for k, v in each.items())]) + "\n"
                for job, each in self.jobs.items()
            )
        elif command[0] != "qselect":
            self.commands.append(" ".join(command))
            output = "Sched default\n    scheduling = True\n\nSched off\n    scheduling = False\n"
        return Result(int(command[0] in self.failing), output.encode(), b"Connection refused")

    def sizes(self, folders, user):
        return {f"/{day}": len(data) for day, data in self.files.items()}

    def read(self, path, user, offset):
        return self.files[path[1:]][offset:]


@pytest.fixture
def host():
    return Host()
