"""The sandbox as processes and files: its daemons, and what it leaves behind."""

import asyncio
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ptl.lib.core.errors import ClusterError, NotModelled
from ptl.sandbox import processes
from ptl.sandbox.hooks import script
from ptl.sandbox.launch import Sandbox
from ptl.sandbox.layout import Layout, Shape

PBS_SANDBOX = [sys.executable, "-m", "ptl.bin.pbs_sandbox", "run"]
#: A job with a child that leaves its session, and a folder that cannot be emptied as it is.
MESSY = "mkdir -p d/e; chmod 0 d; setsid sleep 500 & touch ready; sleep 500"


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_it_is_private_and_listens_on_no_port(lab):
    assert stat.S_IMODE(os.stat(lab.layout.root).st_mode) == 0o700
    engine = psutil.Process(lab.pid("server")).parent()
    assert engine.net_connections("inet") == []
    assert engine.net_connections("unix")


@pytest.mark.parametrize("engine_killed", [False, True])
def test_closing_leaves_nothing(lab, engine_killed):
    lab.submit(script=MESSY.replace("chmod 0 d;", "") if engine_killed else MESSY)
    lab.until(Path(lab.layout.home("pbsuser"), "ready").exists)
    lab.until(lambda: len(list(processes.inside(lab.layout))) >= 8)
    pids = [process.pid for process in processes.inside(lab.layout)]
    if engine_killed:
        psutil.Process(lab.pid("server")).parent().kill()
    lab.sandbox.close()
    assert not os.path.exists(lab.layout.root)
    lab.until(lambda: not any(map(alive, pids)))


def test_a_killed_owner_leaves_nothing(lab, tmp_path):
    script = 'qsub -- /bin/sleep 500 >/dev/null; echo "$PTL_SANDBOX"; read -r _'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path, "text": True}
    with subprocess.Popen([*PBS_SANDBOX, "--", "sh", "-c", script], **pipes) as owner:
        layout = Layout(owner.stdout.readline().strip())
        assert os.path.isdir(layout.root)
        owner.kill()
        owner.stdin.close()
    lab.until(lambda: not os.path.exists(layout.root) and not list(processes.inside(layout)))


def test_pbs_sandbox_runs_a_command_as_the_caller(tmp_path):
    script = """
        echo 'sort -u "$PBS_NODEFILE"' | qsub -z -W block=true -l select=2:ncpus=3 -o out
        cat out; pbs_rsub -R 1200 -E 1300; exit 7
    """
    argv = [*PBS_SANDBOX, "--moms", "2", "--ncpus", "3", "--", "sh", "-c", script]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "sandbox\nsandbox-m1\n")
    assert done.stderr.splitlines() == [
        "pbs_rsub: the sandbox does not model reservations",
        "pbs_sandbox: the sandbox does not model reservations",
    ]


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--moms", "0"], 2, "'0' is not a whole number above 0"),
        (["--moms", "501"], 2, "--moms is at most 500"),
        (["--", "./no-such-program"], 127, "cannot run ./no-such-program: No such file"),
    ],
)
def test_pbs_sandbox_explains_bad_input(args, status, message):
    done = subprocess.run([*PBS_SANDBOX, *args], capture_output=True, text=True)
    assert done.returncode == status
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_host_name_is_never_a_path():
    with pytest.raises(ClusterError, match=r"'\.\./x' is not a host name"):
        Sandbox(Shape("../x", (), ()))


def test_a_deep_temporary_folder_works(start, tmp_path, monkeypatch):
    deep = tmp_path / ("it's deep " * 15)
    deep.mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    lab = start()
    assert lab.layout.root.startswith(str(deep))
    assert lab.shell(["qsub", "-W", "block=true", "--", "/bin/false"], "pbsuser").returncode == 1


def test_jobs_outlive_the_server(lab):
    lab.qmgr("set server job_history_enable=1")
    job = lab.submit(script="until [ -e go ]; do sleep 0.05; done")
    lab.wait(job, substate="42")
    lab.host.kill([lab.pid("server")], "KILL")
    assert lab.run("qstat").err[0] == "Connection refused"
    Path(lab.layout.home("pbsuser"), "go").touch()
    lab.ok("pbs_server")
    assert lab.wait(job, job_state="F")["Exit_status"] == "0"


def test_a_long_chain_of_dependencies_ends_with_its_first_link(lab):
    chain = [lab.submit("-h")]
    for _ in range(510):
        chain.append(lab.submit(f"-Wdepend=afterok:{chain[-1]}"))
    lab.ok("qdel", chain[1])
    assert lab.ok("qselect") == chain[0]


def test_a_stopped_server_does_not_answer(lab):
    qstat = [f"{lab.layout.exec}/bin/qstat", "-B"]
    lab.host.kill([lab.pid("server")], "STOP")
    with pytest.raises(subprocess.TimeoutExpired):
        lab.host.run(qstat, timeout=0.3)
    os.kill(lab.pid("server"), signal.SIGCONT)
    assert lab.host.run(qstat).rc == 0


def test_a_crashed_mom_leaves_a_core_and_her_job_is_rerun(start):
    lab = start(moms=("headnode",))
    job = lab.submit()
    session = int(lab.wait(job, substate="42")["session_id"])
    os.kill(lab.pid("mom"), signal.SIGSEGV)
    lab.until(lambda: "state = down" in lab.ok("pbsnodes", "-a"))
    assert (lab.home / "mom_priv/core").exists()
    assert lab.run("qdel", job).err == [f"qdel: Server could not connect to MOM {job}"]
    lab.ok("pbs_mom")
    lab.wait(job, run_count="2", substate="42")
    lab.until(lambda: not alive(session))


def test_nothing_runs_without_the_scheduler_or_a_comm(lab):
    lab.host.kill([lab.pid("sched")], "TERM")
    job = lab.submit()
    assert lab.run("qrun", job).err == [f"qrun: Could not contact Scheduler {job}"]
    lab.host.kill([int((lab.home / "server_priv/comm.lock").read_text())], "TERM")
    lab.ok("pbs_sched")
    lab.wait(job, comment="Not Running: Not enough free nodes available")
    lab.ok("pbs_init.d", "start")
    lab.qmgr("set server scheduling=true")  # A node that comes up starts no cycle.
    lab.wait(job, job_state="R")


def test_a_mock_job_has_no_process_and_skips_some_hooks(start):
    lab = start(moms=("headnode",))
    lab.host.kill([lab.pid("mom")], "TERM")
    lab.ok("pbs_mom", "-m")
    events = "execjob_begin,execjob_prologue,execjob_epilogue,execjob_end"
    body = "import pbs\npbs.logmsg(pbs.LOG_DEBUG, f'event {pbs.event().type}.')"
    lab.hook("all", f"event='{events}'", body)
    job = lab.submit("-l", "walltime=500", script="touch ran")
    session = int(lab.wait(job, substate="42")["session_id"])
    assert session >= int(Path("/proc/sys/kernel/pid_max").read_text())
    lab.ok("qdel", job)
    lab.until(lambda: not lab.ok("qselect"))
    assert [n for n in (64, 128, 256, 512) if f"event {n}." in lab.log("mom_logs")] == [64, 512]
    assert os.listdir(lab.layout.home("pbsuser")) == []


def test_craysim_reserves_a_compute_node_for_a_job(start):
    lab = start(moms=("headnode",), platform="craysim")
    script = "aprun -B -n 1 touch ran; sleep 500"
    job = lab.submit("-l", "select=1:vntype=cray_compute", script=script)
    assert lab.wait(job, substate="42")["exec_vnode"] == "(headnode_1:ncpus=1)"
    lab.until(Path(lab.layout.home("pbsuser"), "ran").exists)
    assert lab.ok("apstat", "-rn").splitlines()[-1].split() == ["XT", "4", "4", "1", "0", "3", "0"]


def test_a_router_must_be_a_comm(lab):
    lab.host.kill([lab.pid("mom")])
    with open(lab.host.conf_file, "a") as conf:
        conf.write("PBS_LEAF_ROUTERS=headnode:17001,headnode-m1\n")
    with pytest.raises(NotModelled, match="a router"):
        lab.run("pbs_mom")


def test_a_refused_job_leaves_no_staged_file(lab):
    home = Path(lab.layout.home("pbsuser"))
    (home / "given").touch()
    lab.hook("no", "event=execjob_begin", "import pbs\npbs.event().reject('no')")
    lab.qmgr("set server scheduling=0")
    job = lab.submit("-W", "stagein=copy@headnode:given")
    lab.run("qrun", "-H", "(headnode:ncpus=1)", job)
    lab.wait(job, run_count="1", job_state="Q")
    assert [path.name for path in home.iterdir()] == ["given"]


def test_end_hooks_outlast_a_jobs_queue_and_resources(lab, tmp_path):
    lab.qmgr("create resource own type=long,flag=m", "set queue workq kill_delay=7")
    body = f"""import os, time, pbs
while not os.path.exists("{tmp_path}/go"):
    time.sleep(0.01)
with open("{tmp_path}/saw", "a") as file:
    file.write(str(pbs.event().job.job_kill_delay))
"""
    lab.hook("last", "event=execjob_end", body)
    job = lab.submit("-l", "select=2,place=scatter,own=1")
    lab.wait(job, substate="42")
    lab.ok("qdel", "-W", "force", job)
    lab.qmgr("unset server default_queue", "delete queue workq", "delete resource own")
    for name in ("saw", "go"):
        (tmp_path / name).touch()
    lab.until(lambda: (tmp_path / "saw").read_text() == "77")


def test_a_run_that_is_cut_short_as_its_hook_ends_goes_no_further():
    async def run():
        async def hook(waiter):
            asyncio.get_running_loop().call_soon(waiter.cancel)

        await script.within(5, hook(asyncio.current_task()))

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run())
