"""The plugins, under nose itself; and ``LcovUtils``."""

import shutil
import subprocess
import sys

import nose
import pytest

from ptl.utils.pbs_covutils import CoverageError, LcovUtils
from ptl.utils.plugins.ptl_test_data import PTLTestData
from ptl.utils.plugins.ptl_test_db import PTLTestDb
from ptl.utils.plugins.ptl_test_info import PTLTestInfo, get_effective_reqs
from ptl.utils.plugins.ptl_test_loader import PTLTestLoader
from ptl.utils.plugins.ptl_test_tags import get_tag_value, tags
from ptl.utils.runner.results import results_file

SUITES = """
import unittest

class TestA(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.ready = True
    def tearDown(self):
        assert "twice" not in self.id()
    def test_passes(self):
        assert self.ready
    def test_fails(self):
        self.fail("on purpose")
    def test_twice(self):
        raise KeyError
    def test_skips(self):
        self.skipTest("no")
    def test_left_out(self):
        pass

class TestB(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise KeyError
    def test_never(self):
        pass
"""


@pytest.fixture
def under_nose(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "pbs_under_nose.py").write_text(SUITES)
    yield lambda *plugins: nose.run(argv=["nose", "pbs_under_nose.py"], plugins=list(plugins))
    del sys.modules["pbs_under_nose"]


def test_choosing_and_recording(under_nose, tmp_path):
    loader, db, data = PTLTestLoader(), PTLTestDb(), PTLTestData()
    loader.set_data(None, "TestA,TestB", "TestA.test_left_out", False)
    db.set_data("file", "out/report.txt", None)
    data.set_data("kept", 1)
    assert not under_nose(loader, db, data)
    run = results_file.load(tmp_path / "out/ptl_test_results.json")
    assert {each.case.id: each.label for each in run.results} == {
        "TestA.test_fails": "FAIL",
        "TestA.test_passes": "PASS",
        "TestA.test_skips": "SKIP",
        "TestA.test_twice": "ERROR",
        "TestB.setup": "ERROR",
    }
    assert "TestA.test_passes" in (tmp_path / "out/report.txt").read_text()
    assert sorted(p.name for p in tmp_path.glob("kept/*")) == ["TestA.test_fails", "TestB.setup"]
    assert "on purpose" in (tmp_path / "kept/TestA.test_fails/failure.txt").read_text()


def test_describing(under_nose, capsys):
    plugin = PTLTestInfo()
    plugin.set_data("TestB", True, False, True, False)
    assert under_nose(plugin)
    text = capsys.readouterr().out
    assert "test_never" in text and "TestA" not in text


def test_tags_and_requirements():
    suite, test = tags("smoke", size=1)(type("S", (), {})), tags(size=2)(lambda: None)
    assert [get_tag_value(test, suite, tag) for tag in ("smoke", "size", "x")] == [True, "2", False]
    wanted = get_effective_reqs({"num_moms": 2, "num_comms": 2}, {"num_moms": 3})
    assert [wanted[f"num_{role}"] for role in ("moms", "comms", "servers")] == [3, 2, 1]


@pytest.mark.skipif(not all(map(shutil.which, ("gcc", "lcov"))), reason="needs gcc and lcov")
def test_lcov_utils(tmp_path):
    (tmp_path / "a.c").write_text("int idle(void) { return 1; }\nint main(void) { return 0; }\n")
    subprocess.run(["gcc", "--coverage", "a.c", "-o", "a"], cwd=tmp_path, check=True)
    utils = LcovUtils(cov_out=str(tmp_path / "out"), data_dir=str(tmp_path))
    utils.initialize_coverage()
    subprocess.run([tmp_path / "a"], check=True)
    utils.capture_coverage(name="my test")
    utils.merge_coverage_traces()
    assert "TN:my_test" in (tmp_path / "out/total.info").read_text()
    assert "1 of 2 functions" in utils.summarize_coverage()
    utils.change_baseurl(html_baseurl="https://example.org/c")
    assert "https://example.org/c/index.html" in (tmp_path / "out/html/index.html").read_text()
    utils.zero_coverage()
    with pytest.raises(CoverageError, match="has no counts"):
        utils.capture_coverage()
