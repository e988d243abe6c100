"""What ``pbs_lab`` knows and refuses without a cluster."""

import json
import os
import subprocess

import pytest

from ptl.bin import pbs_benchpress, pbs_lab
from ptl.utils.clusters.base import Topology
from ptl.utils.clusters.lab import records, stopping
from ptl.utils.clusters.lab.handle import SETTINGS, Lab, Process


@pytest.fixture
def process(tmp_path, monkeypatch):
    """A process that stands for a lab's first one, with a cache of its own."""
    monkeypatch.setenv("PTL_CACHE_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        yield child


def record(name, first):
    topology = Topology(*[("one",)] * 4)
    records.save(
        Lab(name, topology, first, {"one": first}, SETTINGS | {"pbs_exec": "/x"}, "", "", 0)
    )


def test_down_ends_the_lab_that_is_named(process, capsys):
    record("a", Process.now(process.pid))
    record("b", Process.now(os.getpid()))
    assert pbs_lab.main(["down"]) == 3
    assert "name one: a, b" in capsys.readouterr().err
    assert pbs_lab.main(["down", "a"]) == 0
    assert (process.wait(), records.names()) == (-9, ["b"])


def test_a_process_that_only_has_the_same_id_is_left_alone(process):
    pid, birth = Process.now(process.pid)
    record("a", Process(pid, birth - 1))
    assert (pbs_lab.main(["down", "a"]), pbs_lab.main(["down", "--all"])) == (3, 0)
    assert process.poll() is None


@pytest.mark.parametrize("text", ["{", json.dumps({"version": 99}), json.dumps({"version": 1})])
def test_a_record_that_cannot_be_read_is_named(process, capsys, text):
    (records.folder() / "a.json").write_text(text)
    assert pbs_lab.main(["list"]) == 3
    assert "a.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("main", "args", "said"),
    [
        (pbs_lab.main, "up a", "A lab named a is up"),
        (pbs_lab.main, "shell two", "there is no host 'two', only one"),
        (pbs_lab.main, "run -n a --moms 2", "--moms is for a new cluster"),
        (pbs_benchpress.main, "--lab b", "No lab named 'b' is up; there is a"),
        (pbs_benchpress.main, "--lab a -j 2", "cannot go with -j"),
        (pbs_benchpress.main, "--lab a --mock-mom", "the lab was started otherwise"),
        (pbs_benchpress.main, "--keep-on-failure --cluster sandbox", "is for --cluster private"),
    ],
)
def test_what_does_not_fit_a_lab_is_refused(process, capsys, main, args, said):
    record("a", Process.now(process.pid))
    assert main(args.split()) in (2, 3)
    assert said in capsys.readouterr().err


def test_stopping_takes_schedulers_moms_and_jobs_with_parents_first():
    table = """\
  9 7 S sleep 5
  1 0 S bash
  2 1 S /opt/pbs/sbin/pbs_server.bin X=/opt/pbs/sbin/pbs_mom
  3 1 S valgrind /opt/pbs/sbin/pbs_sched
  7 4 S -bash
  4 1 S /opt/pbs/sbin/pbs_mom -m
  5 1 S orphan PBS_JOBID=1.one
  8 4 T suspended PBS_JOBID=2.one
"""
    assert stopping.moving(table) == [3, 4, 5, 7, 9]
