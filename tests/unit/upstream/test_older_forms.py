"""The older forms of calls, on a sandbox and on real PBS; and the names that need no cluster."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.lib.daemons.versions import Version
from ptl.lib.pbs_api_to_cli import convert_api_to_cli
from ptl.lib.ptl_batchutils import BatchUtils, PbsBatchStatus
from ptl.lib.ptl_entities import Queue
from ptl.lib.ptl_types import PbsTypeAttribute
from ptl.utils.clusters.private.installation import find_installation

SUITE = Path(__file__).with_name("suites") / "pbs_older_forms.py"


def run(folder, cluster, tests):
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", cluster, "-t", tests]
    done = subprocess.run([*command, "-f", SUITE], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_on_the_sandbox(tmp_path):
    assert "4 passed, 1 skipped" in run(tmp_path, "sandbox", "TestSteps,TestOlderForms")


def test_on_real_pbs(tmp_path):
    try:
        find_installation(None)
    except ClusterError:
        pytest.skip("needs real PBS")
    if os.geteuid():
        pytest.skip("needs root, for a private cluster")
    assert " passed" in run(tmp_path, "private", "TestOnRealPbs")


def test_versions_order_by_their_numbers():
    assert Version("9.1") < "19.1.3" < Version("2021.1") >= "23.06.06"
    assert Version("23.06") == "23.06"


def test_options():
    names = ["Job_Name", "Resource_List.ncpus", "depend"]
    assert convert_api_to_cli(names) == ["N", "lncpus", "Wdepend="]


def test_statuses_as_objects():
    status = {"id": "1.h", "Resource_List.mem": "1mb"}
    (job,) = listing = PbsBatchStatus([status])
    assert (job.name, job[1].resource_name) == ("1.h", "mem")
    assert str(listing) == "id=1.h\nResource_List.mem=1mb\n"
    assert PbsTypeAttribute(status)["Resource_List.mem"] == 1024


def test_batch_utils(capsys):
    utils, one = BatchUtils(), Queue("a", {"enabled": True})
    assert utils.compare(one, Queue("b", {"enabled": "True"})) == 0
    assert utils.compare(one, Queue("b", {"enabled": False}), showdiff=True) == 1
    assert capsys.readouterr().out == "enabled: True != False\n"
    assert utils.anupbs_exechost_numhosts("n[1-3,7]/cpus=0") == 4
    assert utils.decode_value("1:00") == 60
