"""Private hosts, which need root or subordinate ids; and clusters, which need real PBS too."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.waiting import wait_until
from ptl.utils.clusters.base import Topology
from ptl.utils.clusters.private import PrivateCluster, installation
from ptl.utils.clusters.private.machine import Machine, connect
from ptl.utils.clusters.private.view import view_script

ONE = Topology(("ptl01",), ("ptl01",), ("ptl01",), ("ptl01",))


def output(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def members(namespace):
    """Return the live processes in a pid namespace."""
    found = []
    for process in psutil.process_iter():
        try:
            inside = os.readlink(f"/proc/{process.pid}/ns/pid") == namespace
            if inside and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
        except (OSError, psutil.Error):
            continue
    return found


@pytest.fixture
def boot(tmp_path):
    if problems := installation.machine_problems():
        pytest.skip(problems[0])
    machines = [enclosure := Machine("the hosts", installation.SYSTEM_PATH)]
    for folder in ("scratch", "shared"):
        (tmp_path / folder).mkdir()
    enclosure.enclose(tmp_path / "shared")

    def boot(name, *visible):
        machines.append(Machine(name, installation.SYSTEM_PATH))
        machines[-1].boot(view_script(tmp_path / "scratch", visible), within=enclosure)
        return machines[-1]

    yield boot
    for machine in reversed(machines):
        machine.halt()


def test_nothing_that_a_host_writes_reaches_the_machine_or_another_host(boot, tmp_path):
    folders = ["/", "/etc", "/usr/bin", "/tmp", "/home", "/root", "/run", "/dev", "/var/spool"]
    name = f"ptl-{uuid.uuid4()}"
    paths = [os.path.join(folder, name) for folder in (*folders, tmp_path)]
    first, second = boot("a", str(tmp_path)), boot("b", str(tmp_path))
    assert len(output(first.command(["sh", "-c", 'touch "$@" && ls "$@"', "sh", *paths]))) == 10
    assert (
        output(second.command(["find", *folders, tmp_path, "-maxdepth", "1", "-name", name])) == []
    )
    assert [path for path in paths if os.path.exists(path)] == []
    assert os.listdir(tmp_path / "scratch") == []


def test_a_host_has_no_way_out_and_no_hold_on_the_kernel(boot):
    first, second = boot("a"), boot("b")
    connect([first, second])
    assert output(second.command(["hostname"])) == ["b"]
    routes = " ".join(output(second.command(["ip", "-4", "route"])))
    assert (
        routes.removesuffix(" linkdown")
        == "10.77.0.0/16 dev eth0 proto kernel scope link src 10.77.0.2"
    )
    bounds = output(second.command(["sh", "-c", "setpriv --dump | grep bounding"]))[-1].split(",")
    assert "chown" in bounds and not {"sys_time", "sys_boot", "sys_module"} & set(bounds)
    for mount in ("/sys", "/proc/sys"):
        assert output(second.command(["findmnt", "-no", "OPTIONS", mount]))[0].startswith("ro,")


def test_every_user_reads_a_visible_folder_and_sees_no_other(boot, tmp_path):
    suites, hidden = tmp_path / "my, suites:1", tmp_path / "hidden"
    (suites / "deep").mkdir(parents=True, mode=0o700)
    (suites / "deep" / "data").write_text("seen")
    (suites / "deep" / "data").chmod(0o600)
    suites.chmod(0o700)
    hidden.mkdir()
    machine = boot("a", str(suites))
    nobody = ["--reuid=65534", "--regid=65534", "--clear-groups"]
    assert output(machine.command(["cat", str(suites / "deep" / "data")], nobody)) == ["seen"]
    assert suites.stat().st_mode & 0o777 == 0o700
    if tmp_path.is_relative_to("/tmp"):
        assert output(machine.command(["find", str(tmp_path), "-name", "hidden"])) == []


def test_halt_ends_every_process_and_orphans_are_reaped(boot):
    machine = boot("a")
    namespace = os.readlink(f"/proc/{machine.pid}/ns/pid")
    machine.run("setsid sleep 600 & (sleep 0.01 &)")
    states = machine.command(["ps", "-C", "sleep", "-o", "state="])
    assert wait_until(lambda: output(states) == ["S"], 60)
    daemons = members(namespace)
    machine.halt()
    assert len(daemons) == 2 and not any(each.is_running() for each in daemons)
    with pytest.raises(ClusterError, match="has ended"):
        machine.command(["true"])


def test_a_host_that_cannot_be_made_says_why(boot):
    machine = Machine("a", installation.SYSTEM_PATH)
    with pytest.raises(ClusterError, match="Cannot make the host a: no overlay"):
        machine.boot("echo no overlay >&2; false")
    machine.halt()


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    try:
        PrivateCluster.check()
    except ClusterError as error:
        pytest.skip(f"needs real PBS and namespaces: {str(error).splitlines()[1].strip()}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTL_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder / "private"


@pytest.fixture(scope="module")
def inside(cache):
    """Runs a script where tests run, in a cluster whose server has neither MoM nor comm."""
    cluster = PrivateCluster(Topology(("ptl01",), ("m1", "m2.test"), ("m1",), ("ptl01", "login")))
    cluster.start()
    yield lambda script: output(cluster.worker_command(["bash", "-ec", script]))
    cluster.stop()


def test_a_job_spans_hosts_and_its_files_are_staged(inside):
    assert wait_until(lambda: len(inside("pbsnodes -a | grep 'state = free' || true")) == 6, 120)
    inside(
        "cd; echo staged > in; qsub -l select=2 -l place=scatter -o out "
        "-W stagein=/tmp/got@ptl01:$PWD/in <<<'cat /tmp/got $PBS_NODEFILE'"
    )
    lines = wait_until(lambda: inside("cat ~/out 2>/dev/null || true"), 120)
    assert lines == ["staged", "m1", "m2.test"]


def test_tests_run_as_pbsroot_with_sudo_su_and_ssh(inside):
    script = """
    id -un; sudo -u pbsuser1 id -Gn; sudo su - pbsuser -c pwd
    sudo -H -u pbsuser ssh login 'hostname; qstat -B | grep -o ^ptl01'; sudo ssh m2 hostname -s
    """
    groups = ["tstgrp00", "tstgrp01", "tstgrp02"]
    assert inside(script) == ["pbsroot", *groups, "/home/pbsuser", "login", "ptl01", "m2"]


def test_ssh_uses_what_fips_mode_allows(inside):
    said = inside("ssh -v login true 2>&1 | grep -E 'kex: (host key )?algorithm|accepts key'")
    assert {"ecdh-sha2-nistp256", "ecdsa-sha2-nistp256", "ECDSA"} <= set(said)


def test_the_machines_pbs_settings_do_not_reach_tests(inside, monkeypatch):
    monkeypatch.setenv("PBS_CONF_FILE", "/elsewhere")
    monkeypatch.setenv("MINE", "kept")
    assert inside('echo "${PBS_CONF_FILE-unset}" "$MINE" "$PWD"') == ["unset", "kept", os.getcwd()]


def test_only_the_first_worker_finds_the_cluster_new(inside):
    program = (
        "from ptl.utils.clusters.private import PrivateCluster; "
        "from ptl.lib.cluster.current import current; context = current().context; "
        "PrivateCluster.enter_worker(context); print(context.options.new_cluster)"
    )
    assert inside(f"{sys.executable} -c '{program}'\n" * 2) == ["True", "False"]


def test_pbs_config_mends_accounts_and_restores_a_configuration(inside):
    config = f"{sys.executable} -m ptl.bin.pbs_config"
    script = f"""
    cd; state() {{ sudo qmgr -c 'print server'; sudo qmgr -c 'print hook'; }}
    sudo userdel -r pbsuser3; sudo groupdel tstgrp07
    if {config} --check-ug >report; then exit 1; fi
    {config} --make-ug >/dev/null; {config} --check-ug >/dev/null
    sudo qmgr -c 'create hook h event=queuejob'; state >before
    {config} -t ptl01,m1 --save saved.json >/dev/null
    sudo qmgr -c 'delete hook h'; sudo qmgr -c 'create queue q2'
    {config} --restore saved.json >/dev/null
    state | diff before - >&2; grep -o '[a-z0-9]* is missing' report | cut -d' ' -f1
    """
    assert inside(script) == ["tstgrp07", "pbsuser3"]


JOB_IDS = """
from ptl.utils.pbs_testsuite import *

class TestIds(PBSTestSuite):
    def test_1_restarts(self):
        self.server.submit(Job())
        self.server.restart()
    def test_2_has_the_same_cluster_and_kills(self):
        self.assertIn(int(self.server.submit(Job()).split(".")[0]), range(1, 10))
        self.server.stop("-KILL")
        self.server.start()
    def test_3_has_a_new_one(self):
        self.assertEqual(self.server.submit(Job()).split(".")[0], "0")
"""


def test_a_cluster_is_replaced_once_its_job_ids_have_jumped(cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ids.py").write_text(JOB_IDS)
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "private"]
    assert output([*command, "-f", "ids.py"]).count("PASS") == 3


@pytest.mark.parametrize("name", ["a_b", "a b", "localhost", "-a"])
def test_a_name_that_no_host_can_have_is_refused(cache, name):
    with pytest.raises(ClusterError, match="cannot be the name"):
        PrivateCluster(Topology((name,), (), (), ())).start()


def test_a_killed_run_leaves_no_process_or_mount_and_the_next_clears_its_files(cache):
    script = (
        "from ptl.utils.clusters.base import Topology\n"
        "from ptl.utils.clusters.private import PrivateCluster\n"
        f"cluster = PrivateCluster({ONE!r}); cluster.start(); print(flush=True); input()"
    )
    (cache / "partial" / "spool").mkdir(parents=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as run:
        assert run.stdout.readline()
        processes = psutil.Process(run.pid).children(recursive=True)
        assert {"pbs_server.bin", "pbs_mom", "postgres"} <= {each.name() for each in processes}
        run.kill()
        run.wait()

    def alive():
        table = {p.pid: p.info["status"] for p in psutil.process_iter(["status"])}
        return [p for p in processes if table.get(p.pid, "zombie") != "zombie" and p.is_running()]

    assert wait_until(lambda: not alive(), 60)
    assert str(cache) not in Path("/proc/self/mountinfo").read_text()
    left = {path.name[:4] for path in cache.iterdir()} - {"cloc"}
    assert left == {"home", "lock", "scra", "shar"}


def test_the_cray_suite_passes_on_a_simulated_cray(cache, tmp_path):
    suite = Path(__file__).parents[2] / "functional" / "pbs_cray.py"
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "private"]
    command += ["--platform", "craysim", "-f", str(suite)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert (done.returncode, "SKIP" in done.stdout) == (0, False), done.stdout + done.stderr
