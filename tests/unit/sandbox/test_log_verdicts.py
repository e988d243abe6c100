"""A look at a sandbox's log gets a verdict only if real PBS would give the same."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib.hosts.partial import Coverage
from ptl.sandbox.written import hook_text, kinds

SUITE = r'''
from ptl.utils.pbs_logutils import PBSLogAnalyzer, PBSLogUtils
from ptl.utils.pbs_testsuite import *

BODY = """import pbs
if str(pbs.event().job.Priority) == "7":
    pbs.logmsg(pbs.LOG_DEBUG, "job of %s is a greedy one" % pbs.event().requestor)
    pbs.logmsg(pbs.LOG_DEBUG, "error")
    pbs.logmsg(pbs.LOG_DEBUG, "okapi")
"""

class Logs(PBSTestSuite):
    def submit(self, priority=0):
        return self.server.submit(Job(TEST_USER, {ATTR_h: None, ATTR_p: priority}))

    def hook(self):
        self.server.create_import_hook("okapi", {"event": "queuejob"}, BODY)

    def absent(self, text, **options):
        self.server.log_match(text, existence=False, **options)

    def test_pass_a_known_line_is_absent(self):
        self.absent(self.submit() + ";Job Run")
        self.absent("Job (Run|moved)", regexp=True)
        self.server.accounting_match("anything at all", existence=False)
    def test_fail_a_known_line_is_missing(self):
        self.server.log_match(self.submit() + ";Job Run", max_attempts=2)
    def test_pass_any_line_is_found(self):
        self.server.log_match(self.submit())
    def test_fail_any_line_is_there(self):
        self.absent(self.submit())
    def test_pass_known_lines_are_counted(self):
        self.submit()
        self.assertEqual(len(self.server.log_match("Job Queued", allmatch=True)), 1)
    def test_skip_other_lines_are_counted(self):
        self.server.log_match(self.submit(), allmatch=True)
    def test_skip_another_line_is_absent(self):
        self.absent("Compiling script file")
    def test_skip_another_line_is_awaited(self):
        self.server.log_match("Compiling script file", max_attempts=1000, interval=1)
    def test_skip_a_gap_ends_the_wait(self):
        job = Job(TEST_USER)
        job.create_script("sleep 1; pbsdsh hostname; sleep 500")
        self.server.submit(job)
        self.server.log_match("Exit_status=", max_attempts=1000, interval=1)
    def test_skip_one_alternative_is_unknown(self):
        self.absent("Job Run|Compiling", regexp=True)
    def test_skip_the_line_is_another_daemons(self):
        self.mom.log_match("Job Queued", existence=False)
    def test_skip_the_license_record(self):
        self.server.accounting_match("license", existence=False)
    def test_skip_the_line_may_have_scrolled_away(self):
        first = self.submit()
        for _ in range(3):
            self.submit()
        self.absent(first + ";Job Queued", n=20)

    def test_pass_a_hooks_text(self):
        self.hook()
        self.submit()
        self.absent("is a greedy one")
        self.submit(7)
        self.server.log_match("pbsuser is a greedy one", allmatch=True)
    def test_fail_a_hooks_text_is_missing(self):
        self.hook()
        self.server.log_match("greedy", max_attempts=2)
    def test_pass_a_deleted_hooks_text(self):
        self.hook()
        self.server.manager(MGR_CMD_DELETE, HOOK, id="okapi")
        self.absent("greedy")
    def test_skip_a_hooks_word_that_pbs_uses(self):
        self.hook()
        self.absent("error")
    def test_skip_a_hooks_word_that_is_a_name(self):
        self.hook()
        self.absent("okapi", starttime=time.time())

    def test_skip_log_lines(self):
        self.server.log_lines(self.server)
    def test_skip_grep(self):
        self.du.run_cmd(cmd=["grep", "-c", "x", self.mom.logfile], sudo=True)
    def test_skip_cat(self):
        self.du.cat(filename=self.scheduler.logfile, sudo=True)
    def test_skip_open(self):
        open(self.server.logfile).close()
    def test_skip_open_log(self):
        PBSLogUtils().get_num_lines(self.server.logfile)
    def test_skip_the_analyzer(self):
        PBSLogAnalyzer().analyze_server_log(self.server.logfile)
    def test_pass_other_readings(self):
        self.submit()
        self.assertTrue(self.du.isfile(path=self.server.logfile, sudo=True))
        self.assertTrue(self.server.log_lines("accounting"))
        self.assertTrue(self.du.cat(filename=self.server.acctlogfile, sudo=True)["out"])
        PBSLogAnalyzer().analyze_scheduler_log(self.scheduler.logfile)
'''


def test_each_look_gets_the_verdict_that_its_name_says(tmp_path):
    (tmp_path / "looks.py").write_text(SUITE)
    runner = str(Path(sys.executable).with_name("pbs_benchpress"))
    argv = [runner, "--cluster", "sandbox", "-f", "looks.py", "--timeout", "120"]
    subprocess.run(argv, cwd=tmp_path, capture_output=True)
    tests = json.loads((tmp_path / "ptl_test_results.json").read_text())["testsuites"]["Logs"]
    runs = {name: test["results"]["1"] for name, test in tests["testcases"].items()}
    assert len(runs) == SUITE.count("def test_")
    wrong = {
        name: (run["status"], run["status_data"])
        for name, run in runs.items()
        if run["status"] != name.split("_")[1].upper()
    }
    assert wrong == {}


@pytest.mark.parametrize(
    ("pattern", "readings"),
    [
        (r"7\.a.b\d+", ["7.a_b_"]),
        ("Job Runs?", ["Job Run_"]),
        ("(Job Run)?x", ["_x"]),
        ("a(?:bb|cc)|d", ["abb", "acc", "d"]),
        ("(?!Job Run)x", ["_x"]),
        ("(?i)Job Run", ["_"]),
        ("(?i:Job Run)", ["_"]),
    ],
)
def test_only_text_that_every_match_holds_is_fixed(pattern, readings):
    assert [text.replace(kinds.GAP, "_") for text in kinds.readings(pattern, True)] == readings


@pytest.mark.parametrize(
    ("script", "search", "coverage"),
    [
        ("pbs.logmsg(4, f'AUDIT {x}')", "AUDIT", Coverage.EXACT),
        ("say('quota of {} spent'.format(x))", "Hook;x;quota of bob spent", Coverage.EXACT),
        ("e.reject('job is not running')", "job is not running", Coverage.EXACT),
        ("pbs.logmsg(4, 'job started')", "started", Coverage.SOMETIMES),
        ("pbs.logmsg(4, 'rejected')", "reject", Coverage.SOMETIMES),
        ("pbs.logmsg(4, 'sent to gpuq')", "gpuq", Coverage.SOMETIMES),
        ("pbs.logmsg(4, '%s' % job.Resource_List['zebra'])", "zebra", Coverage.UNKNOWN),
        ("job.comment = 'a zebra'", "a zebra", Coverage.UNKNOWN),
        ("if job.project == 'zebra': pass", "zebra", Coverage.UNKNOWN),
        ("'''About a zebra.'''", "a zebra", Coverage.UNKNOWN),
        ("pbs.logmsg(4, 'zebra'", "zebra", Coverage.UNKNOWN),
    ],
)
def test_a_hooks_text_must_be_its_own(script, search, coverage):
    assert hook_text.of_text(search, hook_text.phrases(script.encode()), ["gpuq"]) is coverage
