"""The tool that makes checks wrong."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib import pbs_testlib as pbs

TOOL = Path(__file__).parents[2] / "mutation"
SUITE = """\
from ptl.utils.pbs_testsuite import *

class Stuck(int):
    __add__ = lambda self, other: self  # so its mutant is no different

class TestSample(PBSTestSuite):
    def test_checks(self):
        jid = self.server.submit(Job(attrs={ATTR_h: None}))
        self.server.expect(SERVER, {"total_jobs": 1}, max_attempts=1)
        try:
            self.server.log_match("Job Run, never logged", existence=False, max_attempts=1)
        except Exception:
            pass
        self.server.expect(SERVER, {"total_jobs": 9, "scheduling": True}, attrop=PTL_OR)
        self.server.expect(SERVER, {"total_jobs": Stuck(1)})
        self.server.delete(jid, wait=True)

    def test_fails(self):
        self.server.expect(SERVER, {"total_jobs": 0})
        self.fail()
"""


@pytest.fixture(scope="module")
def mutations():
    spec = importlib.util.spec_from_file_location("mutations", TOOL / "mutations.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.mutations


@pytest.mark.parametrize(
    ("attrib", "kind", "wrong"),
    [
        ({"job_state": "R"}, "state", {"job_state": "Q"}),
        ({"job_state": "Q"}, "state", {"job_state": "R"}),
        ({"job_state=R": 0}, "count", {"job_state=R": 1}),
        ({"walltime": "00:00:09"}, "value", {"walltime": "00:00:10"}),
        ({"mem": (pbs.EQ, "2gb")}, "value", {"mem": (pbs.EQ, "3gb")}),
        ({"enabled": "True"}, "value", {"enabled": "False"}),
        ({"ncpus": (pbs.GT, 2)}, "operator", {"ncpus": (pbs.LE, 2)}),
    ],
)
def test_mutations_of_expect(mutations, attrib, kind, wrong):
    found = mutations("expect", {"obj_type": pbs.JOB, "attrib": attrib, "id": "7[2].h1"}, "seed")
    assert found == {kind: {"attrib": wrong}, "id": {"id": "1007[2].h1"}}


@pytest.mark.parametrize(
    ("given", "texts"),
    [
        ({"msg": "7.h1;ncpus=1 ok"}, {"1007.h1;ncpus=1 ok", "7.h1;ncpus=2 ok"}),
        ({"msg": r";E;7\[1\].h;.{3}", "regexp": True}, {r";E;1007\[1\].h;.{3}"}),
        ({"msg": "7.h01;run"}, {"1007.h01;run"}),
        ({"msg": "7.h;a|b", "regexp": True}, set()),
        ({"msg": "7.h;ncpus=1", "existence": False}, set()),
    ],
)
def test_only_text_that_makes_a_log_check_wrong_is_changed(mutations, given, texts):
    found = mutations("log_match", given, "seed")
    assert found.pop("log existence") == {"existence": not given.get("existence", True)}
    assert {change["msg"] for change in found.values()} == texts


def test_each_mutant_gets_the_answer_of_its_own_check(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    (tree / "sample.py").write_text(SUITE)
    rows = [f"sample.py\tTestSample.test_{name}\t1\tPASS\t1" for name in ("checks", "fails")]
    (tmp_path / "rows").write_text("\n".join(["file\ttest\tmoms\tverdict\tseconds", *rows]))
    command = [sys.executable, TOOL / "checks.py", tree, "rows", "--cluster", "sandbox", "-j", "2"]
    command += ["--reach", "300", "--cap", "300"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    mutants = json.loads((tmp_path / "ptl_mutants" / "report.json").read_text())
    assert {mutant["place"]: mutant["found"]["outcome"] for mutant in mutants} == {
        "sample.py:9": "caught",
        "sample.py:11": "caught",
        "sample.py:15": "survived",
    }
    assert "Of 3 wrong checks, 2 fail, and 2 under --strict." in done.stdout
    assert "left out TestSample.test_fails: FAIL" in done.stderr
