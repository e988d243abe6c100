"""What the sandbox does not model is reported, and the real machine is left alone."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib.core.errors import NotModelled

SUITE = """
import socket
from ptl.utils.pbs_testsuite import *

class Gaps(PBSTestSuite):
    def test_caught(self):
        try:
            self.server.submit(Reservation(TEST_USER))
        except BaseException:
            pass

    def test_in_a_job(self):
        job = Job(TEST_USER)
        job.create_script("pbsdsh hostname; sleep 500")
        self.server.expect(JOB, "queue", op=UNSET, id=self.server.submit(job))

    def test_lookup(self):
        socket.gethostbyname(self.mom.hostname)

    def test_account(self):
        import pwd
        pwd.getpwnam(TEST_USER7.name)
        self.skipTest("the sandbox does not model the account pbsuser7, which this machine has")

    def test_owner(self):
        from pathlib import Path
        self.assertEqual(Path(self.du.create_temp_file(asuser=TEST_USER)).owner(), "pbsuser")

    def test_clients_conf(self):
        self.du.set_pbs_config(confs={"PBS_AUTH_METHOD": "munge"})
        self.server.status(SERVER)

    def test_installed_file(self):
        try:
            open(self.server.pbs_conf["PBS_EXEC"] + "/include/pbs_ifl.h")
        except OSError:
            self.fail("no header")

    def test_setting(self):
        self.scheduler.set_sched_config({"fair_share": "true"})

    def test_the_next_is_unharmed(self):
        self.server.expect(JOB, {"job_state": "R"}, id=self.server.submit(Job(TEST_USER)))
"""


def test_each_gap_skips_its_own_test(tmp_path):
    (tmp_path / "gaps.py").write_text(SUITE)
    runner = str(Path(sys.executable).with_name("pbs_benchpress"))
    argv = [runner, "--cluster", "sandbox", "-f", "gaps.py"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    tests = json.loads((tmp_path / "ptl_test_results.json").read_text())["testsuites"]["Gaps"]
    runs = {name: test["results"]["1"] for name, test in tests["testcases"].items()}
    assert runs.pop("test_the_next_is_unharmed")["status"] == "PASS"
    reasons = {
        "test_account": "the account pbsuser7",
        "test_clients_conf": "PBS_AUTH_METHOD in pbs.conf",
        "test_caught": "reservations",
        "test_in_a_job": "the command pbsdsh",
        "test_installed_file": "the file PBS_EXEC/include/pbs_ifl.h",
        "test_lookup": "the network addresses of hosts",
        "test_owner": "which user owns a file",
        "test_setting": "fair_share: true in sched_config",
    }
    for name, run in runs.items():
        assert run["status"] == "SKIP"
        assert f"the sandbox does not model {reasons[name]}" in run["status_data"]


def test_requests_that_are_not_modelled_change_nothing(lab):
    before = lab.qmgr("print server", "print sched", "list hook")
    for what, *argv in [
        ("server attribute backfill_depth", "qmgr", "-c", "set server comment=x,backfill_depth=2"),
        ("sched attribute throughput_mode", "qmgr", "-c", "set sched throughput_mode=false"),
        ("more than one scheduler", "qmgr", "-c", "create sched other"),
        ("execjob_launch hooks", "qmgr", "-c", "create hook h event=execjob_launch"),
        ("the cgroups hook", "qmgr", "-c", "print hook"),
        ("PBS's built-in hooks", "qmgr", "-c", "list pbshook"),
        ("placement sets", "qsub", "-l", "select=1,place=group=host"),
        ("resource min_walltime", "qsub", "-l", "min_walltime=5"),
        ("dependencies of the kind runone", "qsub", "-W", "depend=runone:1"),
        ("interactive jobs", "qsub", "-I"),
        ("pbs_server -t create", "pbs_server", "-t", "create"),
    ]:
        with pytest.raises(NotModelled, match=what):
            lab.run(*argv)
    assert lab.qmgr("print server", "print sched", "list hook") == before
    assert lab.ok("qselect") == ""


def test_a_hook_cannot_hide_a_gap(lab, context):
    body = "import pbs\ntry:\n    pbs.reboot()\nexcept BaseException:\n    pass\n"
    lab.hook("sly", "event=queuejob", body)
    with pytest.raises(NotModelled, match=r"pbs\.reboot in hooks"):
        lab.submit()
    assert context.run.unmodelled == ["the sandbox does not model pbs.reboot in hooks"]


def test_a_mom_reports_a_setting_when_she_reads_it(lab):
    with open(lab.home / "mom_priv/config", "a") as config:
        config.write("$enforce mem\r\n")
    with pytest.raises(NotModelled, match=r"the MoM setting \$enforce"):
        lab.host.kill([lab.pid("mom")], "HUP")


def test_paths_of_a_real_pbs_are_off_limits(lab):
    for text, user in [
        ("cat /etc/pbs.conf", "pbsuser"),
        ("rm -r //var/spool/pbs/x", "pbsuser"),
        ("touch /home/pbsuser/x", "pbsuser"),
        ("tee /etc/hosts", "root"),
        (f"cat {lab.home}/server_priv/hooks/pbs_cgroups.CF", "root"),
    ]:
        assert lab.layout.off_limits(text, user)
    for text, user in [("cat /etc/os-release", "pbsuser"), (f"ls {lab.layout.exec}/etc", "root")]:
        assert not lab.layout.off_limits(text, user)
    with pytest.raises(NotModelled, match=r"this machine's /etc/pbs\.conf"):
        lab.host.run(["echo", "/etc/pbs.conf"])


def test_only_the_hosts_own_processes_can_be_signalled(lab):
    with subprocess.Popen(["sleep", "500"]) as outsider:
        assert lab.host.kill([outsider.pid], "KILL").rc == 1
        assert lab.link.resolve("headnode-m1").kill([lab.pid("mom")], "KILL").rc == 1
        assert outsider.poll() is None
        outsider.kill()


def test_hosts_and_users_are_names(lab):
    script = """
        hostname; whoami; sudo -H -u pbsuser4 id
        ssh headnode-m2 'hostname; echo $PBS_CONF_FILE'; ssh nowhere true
        echo a > ~/a; sudo chown pbsuser1 ~/a; scp ~/a headnode-m1:b; cat ~/b
    """
    result = lab.host.run(["bash", "-c", script], user="pbsuser")
    assert result.out == [
        "headnode",
        "pbsuser",
        "uid=4364(pbsuser4) gid=1901(tstgrp01) groups=1901(tstgrp01),1904(tstgrp04),1905(tstgrp05)",
        "headnode-m2",
        lab.layout.conf("headnode-m2"),
        "a",
    ]
    assert result.err == ["ssh: Could not resolve hostname nowhere: Name or service not known"]
    assert os.stat(f"{lab.layout.home('pbsuser')}/a").st_uid == os.getuid()


def refuse_on_sisters(lab, event):
    body = "import pbs\nif not pbs.event().job.in_ms_mom():\n    pbs.event().reject('not here')\n"
    lab.hook("picky", f"event={event}", body)
    lab.wait(lab.submit("-l", "select=3,place=scatter", "-W", "run_count=20"), job_state="H")


def test_a_sisters_prologue_is_too_late_to_keep_a_job_from_starting(lab):
    with pytest.raises(NotModelled, match="refuses a job on a sister MoM"):
        refuse_on_sisters(lab, "execjob_prologue")


def test_each_sister_is_asked_to_join_though_one_refuses(lab):
    refuse_on_sisters(lab, "execjob_begin")
    for host in ("headnode-m1", "headnode-m2"):
        [log] = Path(lab.layout.pbs_home(host), "mom_logs").iterdir()
        assert "not here" in log.read_text()
