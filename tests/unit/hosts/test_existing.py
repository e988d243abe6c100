"""The guards round an existing cluster, against scripts that answer as PBS does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.waiting import wait_until
from ptl.lib.hosts.base import Result
from ptl.utils.clusters.base import Topology
from ptl.utils.clusters.existing import ExistingCluster, RunLock

ONE = Topology(("here",), ("here",), ("here",), ("here",))
PROGRAMS = {
    "bin/qmgr": "test ! -e down",
    "bin/qstat": "cat jobs",
    "bin/pbs_rstat": "cat reservations",
    "bin/qterm": "touch down",
    "sbin/pbs_server": "if [ -e broken ]; then echo no database >&2; exit 1; fi; rm down",
}


@pytest.fixture
def pbs(here, tmp_path):
    Path(here.conf_file).write_text(f"PBS_EXEC={tmp_path}\nPBS_HOME={tmp_path}\n")
    for name, script in PROGRAMS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
        (tmp_path / name).chmod(0o755)
    queue(tmp_path)
    (tmp_path / "reservations").touch()
    return tmp_path


def queue(pbs, *owners):
    jobs = (f"Job Id: {n}.here\n    Job_Owner = {user}@here\n\n" for n, user in enumerate(owners))
    (pbs / "jobs").write_text("".join(jobs))


def usable(**options):
    cluster = ExistingCluster(ONE, **options)
    cluster.start()
    cluster.stop()
    cluster.stop()
    return True


def test_jobs_of_the_caller_and_the_test_users_are_no_obstacle(pbs, here):
    queue(pbs, "pbsuser", "tstusr01", here.login, "ann")
    assert usable(users=["ann"])


def test_other_peoples_work_is_refused_unless_forced(pbs):
    queue(pbs, "ann", "pbsuser", "ann")
    (pbs / "reservations").write_text("Resv ID: R1.here\nReserve_Owner = bob@here\n")
    with pytest.raises(ClusterError, match=r"2 jobs of ann, 1 reservation of bob.*--force"):
        usable()
    assert usable(force=True)


def test_a_server_that_is_down_is_asked_and_left_down_if_refused(pbs):
    (pbs / "down").touch()
    queue(pbs, "ann")
    with pytest.raises(ClusterError, match="1 job of ann"):
        usable()
    assert (pbs / "down").exists()
    queue(pbs)
    assert usable() and not (pbs / "down").exists()


def test_a_server_that_cannot_start_says_why(pbs):
    (pbs / "down").touch()
    (pbs / "broken").touch()
    with pytest.raises(ClusterError, match="does not start: no database"):
        usable()


def test_jobs_that_cannot_be_listed_are_not_taken_for_none(pbs):
    (pbs / "jobs").unlink()
    with pytest.raises(ClusterError, match="Cannot list the jobs"):
        usable()


def test_a_host_without_pbs_is_named_with_the_alternatives(here):
    with pytest.raises(ClusterError, match=r"No PBS on here.*pbs\.conf.*--cluster sandbox"):
        usable()


def test_an_incomplete_pbs_conf_is_named(here):
    Path(here.conf_file).write_text("PBS_EXEC=/x\n")
    with pytest.raises(ClusterError, match="does not set PBS_HOME"):
        usable()


def test_missing_sudo_is_named(pbs, here, monkeypatch):
    monkeypatch.setattr(here, "_execute", lambda *_: Result(1, b"", b"a password is required"))
    with pytest.raises(ClusterError, match="needs sudo without a password on here"):
        usable()


def test_a_second_run_is_refused_naming_the_first(pbs, here):
    first = ExistingCluster(ONE)
    first.start()
    try:
        with pytest.raises(ClusterError, match=f"{here.login} on here, process {os.getpid()}"):
            usable(force=True)
    finally:
        first.stop()
    assert usable()


def test_the_lock_holds_between_machines(pbs, remote):
    lock = RunLock(remote, str(pbs))
    try:
        with pytest.raises(ClusterError, match="Another run"):
            usable()
    finally:
        lock.release()
    assert usable()


def test_a_killed_run_leaves_no_lock(pbs):
    script = (
        "import sys; from ptl.lib.cluster.current import get_host\n"
        "from ptl.utils.clusters.existing import RunLock\n"
        "lock = RunLock(get_host(), sys.argv[1]); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, pbs], **pipes) as run:
        run.stdout.readline()
        with pytest.raises(ClusterError, match=f"process {run.pid}"):
            usable()
        run.kill()
    assert wait_until(lambda: subprocess.run(["flock", "-n", pbs, "true"]).returncode == 0, 60)
    assert usable()
