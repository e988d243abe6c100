"""Clones of a varied site, on real PBS."""

import json
import re
import subprocess
import sys
import tarfile
import textwrap
from pathlib import Path

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.private.installation import find_installation
from ptl.utils.site.reading import read_site

#: What a snapshot shows of the configuration, in PBS's own words.
SHOWN = re.compile(
    r"server/qmgr_ps.out|scheduler/qmgr_lsched.out|hook/.*|node/pbsnodes_va.out"
    r"|reservation/pbs_rstat_f.out"
    r"|sched_priv\w*/(sched_config|holidays|resource_group|dedicated_time|usage)"
)
#: What depends on the hosts, the moment, the jobs or the ids; and that a clone sends no mail.
PASSING = re.compile(
    r"\s*((Mom|pcpus|jobs|resv) =|last_\w+_time|resources_assigned\.\w+|state = (idle|scheduling)"
    r"|Resv ID:|queue = [RS]\d|[cm]time|Variable_List|interactive|Mail_Points)"
)


def ptl(command, *args, cwd):
    argv = [sys.executable, "-m", f"ptl.bin.{command}", *map(str, args)]
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """The original's snapshot, and its obfuscated one."""
    try:
        find_installation(None)
    except ClusterError as error:
        pytest.skip(f"needs real PBS: {str(error).splitlines()[1].strip()}")
    folder = tmp_path_factory.mktemp("original")
    script = Path(__file__).with_name("varied.sh").read_text()
    ptl("pbs_lab", "run", "--moms", 2, "--", "bash", "-c", script, cwd=folder)
    return next(folder.glob("plain/*.tgz")), next(folder.glob("obfuscated/*.tgz"))


def shown(archive):
    """Return each file's lines. PTL's reader has no part in this."""
    with tarfile.open(archive) as tar:
        named = ((member.name.partition("/")[2], member) for member in tar)
        files = {name: tar.extractfile(m).read() for name, m in named if SHOWN.fullmatch(name)}
    lines = {}
    for name, data in files.items():
        if name.endswith("/usage"):  # After the time of the last decay, each name and its usage.
            lines[name] = [data[at : at + 64] for at in range(32, len(data), 64)]
        else:
            text = data.decode().replace("\n\t", "") if name.endswith(".out") else data.decode()
            lines[name] = [line for line in text.splitlines() if not PASSING.match(line)]
    return lines


@pytest.mark.parametrize("moms", [1, 3])
def test_a_snapshot_of_a_clone_shows_the_same_configuration(snapshots, tmp_path, moms):
    site = ["--site", snapshots[0], "--moms", moms]
    done = ptl("pbs_lab", "run", *site, "--", "pbs_snapshot", "-o", ".", cwd=tmp_path)
    assert "differs" not in done.stderr
    original, clone = shown(snapshots[0]), shown(next(tmp_path.glob("*.tgz")))
    assert len(original) == 16
    for name in original:
        assert clone[name] == original[name], name


def test_an_obfuscated_snapshot_clones(snapshots, tmp_path):
    site = read_site(snapshots[1])
    assert "alice" not in site.users
    done = ptl("pbs_lab", "run", "--site", snapshots[1], "--", "pbs_snapshot", "-o.", cwd=tmp_path)
    assert "refuses" not in done.stderr and "reservation" not in done.stderr
    clone = read_site(next(tmp_path.glob("*.tgz")))
    assert list(clone.nodes) == list(site.nodes) and len(site.nodes) == 7
    assert (clone.resources, clone.queues.keys()) == (site.resources, site.queues.keys())
    assert (clone.schedulers.keys(), len(clone.reservations)) == (site.schedulers.keys(), 2)


SUITE = """
    from ptl.utils.pbs_testsuite import *

    class TestSite(PBSTestSuite):
        def check_and_wreck(self):
            server = self.server
            nodes = {node["id"]: node for node in server.status(NODE)}
            assert list(nodes) == ["ptl01", "ptl02", *(f"numa[{i}]" for i in range(4)), "spare"]
            assert nodes["spare"]["state"] == "offline" and nodes["ptl02"]["Priority"] == "7"
            assert [each["Reserve_Name"] for each in server.status(RESV)] == ["demo", "NULL"]
            assert int(self.scheduler.query_fairshare("alice").usage) == 5000
            assert self.scheds["second"].sched_config["strict_ordering"] == "true ALL"
            server.restart()
            for node in server.status(NODE):
                kept = [key for key in node if key.startswith(("resources_av", "sharing"))]
                assert [node[key] for key in kept] == [nodes[node["id"]][key] for key in kept]
            scattered = {"Resource_List.select": "2:ncpus=1", "Resource_List.place": "scatter"}
            jid = server.submit(Job("alice", {"queue": "workq", **scattered}))
            wanted = {"job_state": "R", "Resource_List.walltime": "01:23:00"}
            wanted["exec_vnode"] = "(numa[0]:ncpus=1)+(numa[2]:ncpus=1)"
            server.expect(JOB, wanted, id=jid)
            side = server.submit(Job("bob", {"queue": "side"}))
            server.expect(JOB, {"job_state": "R", "exec_vnode": "(ptl02:ncpus=1)"}, id=side)
            with self.assertRaises(PbsSubmitError):
                server.submit(Job("bob", {"queue": "gpu"}))

            server.cleanup_jobs()
            server.cleanup_reservations()
            self.scheduler.set_fairshare_usage("alice", 1)
            self.scheds["second"].set_sched_config({"strict_ordering": "false ALL"})
            self.scheds["second"].terminate()
            server.manager(MGR_CMD_DELETE, SCHED, id="second")
            server.manager(MGR_CMD_DELETE, HOOK, id="defaults")
            server.manager(MGR_CMD_UNSET, QUEUE, "acl_group_enable", id="gpu")
            self.mom.create_vnodes({"resources_available.ncpus": 1}, 2)

        def test_1(self):
            self.check_and_wreck()

        def test_2(self):
            self.check_and_wreck()

        @requirements(num_moms=2, real_clock=True)
        def test_3(self):
            self.check_and_wreck()

        @requirements(num_moms=2, real_clock=True)
        def test_4(self):
            self.check_and_wreck()
"""


def test_each_test_begins_as_the_site(snapshots, tmp_path):
    (tmp_path / "pbs_site.py").write_text(textwrap.dedent(SUITE))
    ptl("pbs_benchpress", "--site", snapshots[0], "-j", 2, cwd=tmp_path)
    cases = json.loads((tmp_path / "ptl_test_results.json").read_text())["testsuites"]["TestSite"]
    assert [case["results"]["1"]["status"] for case in cases["testcases"].values()] == ["PASS"] * 4


def test_pbs_config_mimics_a_snapshot_with_its_jobs_and_adds_moms(snapshots, tmp_path):
    script = """
        pbs_config() { /opt/pbs/unsupported/pbs_config "$@"; }
        echo '01/01/2027 00:00:00;E;1.h;user=zed group=geo' >log
        pbs_config --snap "$1" --import-jobs --acct-logs log
        id -gn zed
        pbs_config --save kept; echo "reservations' queues saved: $(grep -c '"[RS][0-9]*": {' kept)"
        qstat -f | grep -E 'Job_Name|job_state|exec_vnode|euser' | xargs
        qmgr -c 'list server mailer'
        qmgr -c 'list hook defaults enabled'
        qselect | tac | xargs qdel -Wforce; pbs_rstat -B | cut -d' ' -f3 | xargs pbs_rdel
        pbs_config --restore ptl_logs/configuration-*
        echo "restored: $(qstat -Q | awk 'NR > 2 {print $1}') $(pbsnodes -av | grep '^[a-z]')."
        pbs_config --multi-mom --create 2
        pbs_config --multi-mom --stop 0-1; pbs_config --multi-mom --restart '[1]'
        pgrep -c pbs_mom; pbsnodes -av | grep ^ptl | xargs
    """.replace("/opt/pbs", find_installation(None).pbs_exec)
    show = ["--show", snapshots[0].parent]
    argv = ["--", "bash", "-ec", script, "bash", snapshots[0]]
    said = ptl("pbs_lab", "run", *show, *argv, cwd=tmp_path).stdout
    assert (
        "Job_Name = ran job_state = R exec_vnode = (numa[1]:ncpus=3) euser = alice "
        "Job_Name = after job_state = H euser = carol Job_Name = held job_state = H euser = bob"
    ) in said
    assert "\ngeo\n" in said and "Resource_List.hidden is left to the defaults" in said
    assert "reservations' queues saved: 0" in said
    assert "mailer = /bin/true" in said and "enabled = false" in said
    assert "restored: workq ptl01." in said
    assert said.endswith("\n2\nptl01-0 ptl01-1\n")
