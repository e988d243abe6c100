"""``--against``, on real PBS."""

import csv
import shutil

SUITE = """
    class TestA(PBSTestSuite):
        def marked(self):
            return os.path.exists(self.server.pbs_conf["PBS_EXEC"] + "/marked")
        def test_breaks(self):
            self.assertFalse(self.marked())
        def test_measures(self):
            trials = [{"trial_no": 1, "value": 1 + self.marked()}]
            data = {"test_measure": "time", "unit": "sec", "test_data": {"trials": trials}}
            self.set_test_measurements(data)
"""


def test_each_build_gets_its_own_verdicts_and_numbers(installed, benchpress, tmp_path):
    shutil.copytree(installed.pbs_exec, new := tmp_path / "new", symlinks=True)
    (new / "marked").touch()
    flags = ["--pbs-exec", new, "--against", installed.pbs_exec, "--rounds", 3, "--clock", "real"]
    out, results = benchpress(SUITE, *flags, "--bisect")
    assert results["test_breaks"]["status"] == "FAIL"
    assert "Bisect: bad (TestA.test_breaks passes only with the old build)" in out
    with open(tmp_path / "run/ptl_test_results_comparison.csv", newline="") as sheet:
        [row] = csv.DictReader(sheet)
    assert (row["Change (+ is higher)"], row["Verdict"]) == ("100.00%", "worse")
