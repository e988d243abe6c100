"""Private hosts for root and for an ordinary user, on a machine as awkward as a site's.

Root makes that machine, and the user, in a mount namespace that ends with the command.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import ptl
from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.private import installation

USER = 54321
# ``site`` is an overlay of an overlay, which overlayfs refuses as it does Lustre.
MACHINE = f"""
mount -t tmpfs -o mode=755 test layers
over() {{
    mkdir layers/$1 layers/$1.work
    mount -t overlay -o lowerdir=$2,upperdir=layers/$1,workdir=layers/$1.work test $3
}}
over etc /etc /etc; over var /var /var; over first site site; over second site site
if over third site site 2>/dev/null; then echo "overlayfs took the folder"; exit 1; fi
echo "ptl-test:x:{USER}:{USER}::$PWD/home:/bin/sh" >>/etc/passwd
echo ptl-test:500000:65536 | tee /etc/subuid >/etc/subgid
rm -rf /var/mail  # only in the overlay
ln -s "$PWD/mail" /var/mail
chown -R $uid:$uid home site
cd site
exec setpriv --reuid=$uid --regid=$uid --clear-groups env HOME="$OLDPWD/home" "$@"
"""
HOST = """
import os, subprocess, sys
from ptl.utils.clusters.cache import cache_folder
from ptl.utils.clusters.private import installation
from ptl.utils.clusters.private.machine import Machine
from ptl.utils.clusters.private.view import view_script

assert not (problems := installation.machine_problems()), problems
host = Machine("a", installation.SYSTEM_PATH)
host.boot(view_script(cache_folder() / "scratch", [os.getcwd(), os.path.abspath("shut")]))
sys.exit(subprocess.call(host.command(["env", "-C", os.getcwd(), "bash", "-ec", sys.argv[1]])))
"""
SUITE = """
from ptl.utils.pbs_testsuite import *

class TestJob(PBSTestSuite):
    @requirements(num_moms=2, skip_clock=True)
    def test_five_minutes_on_two_hosts(self):
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        job = Job(TEST_USER, {"Resource_List.select": "2", "Resource_List.place": "scatter"})
        job.create_script("sleep 300; sudo ssh ptl02 true")
        ended = {"job_state": "F", "Exit_status": 0}
        self.server.expect(JOB, ended, id=self.server.submit(job), extend="x", offset=300)
"""


class Site:
    """That machine. Commands start in its folder ``site``."""

    def __init__(self, path):
        self.path = path
        for name in ("layers", "home", "site", "mail"):
            (path / name).mkdir(0o700 if name == "home" else 0o755)

    def run(self, uid, *argv):
        env = {"PATH": installation.SYSTEM_PATH, "uid": str(uid), "LANG": "C.UTF-8"}
        env["PTL_CACHE_DIR"] = f"{self.path}/home/cache"
        command = ["unshare", "--mount", "bash", "-ec", MACHINE, "bash", *argv]
        done = subprocess.run(
            command, cwd=self.path, env=env, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def site():
    if os.geteuid() or not shutil.which("newuidmap", path=installation.SYSTEM_PATH):
        pytest.skip("needs root and newuidmap, to make an ordinary user")
    if problems := installation.machine_problems():
        pytest.skip(problems[0])
    become = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
    trial = ["unshare", "-rn", "cat", sys.executable, ptl.__file__]
    if subprocess.run([*become, *trial], capture_output=True).returncode:
        pytest.skip("needs a Python, a checkout and user namespaces that every user may use")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are shut to other users
        os.chmod(folder, 0o755)
        yield Site(Path(folder))


@pytest.mark.parametrize("uid", [0, USER])
def test_a_host_shows_a_folder_that_overlayfs_refuses_and_changes_nothing(site, uid):
    files = {"small": "a\n", "large": "b" * 2**21, "deep/file": "c\n", "shut/deep/file": "d\n"}
    for name, text in files.items():
        (path := site.path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (site.path / "site/shut").chmod(0o700)
    (site.path / "site/shut/deep/file").chmod(0o600)
    script = """
    setpriv --reuid=4359 --regid=1900 --clear-groups cat small deep/file shut/deep/file
    wc -c <large; id -u
    for file in small new shut/deep/file large deep/file /etc/passwd /var/mail/x; do
        { echo more >>$file; } 2>/dev/null && echo $file
    done; test ! -L /var/mail
    """
    after = f"{shlex.join([sys.executable, '-c', HOST, script])}; cat small shut/deep/file; ls"
    assert site.run(uid, "sh", "-ec", after).split() == [
        *("a", "c", "d", str(2**21), "0"),
        *("small", "new", "shut/deep/file", "/etc/passwd", "/var/mail/x"),
        *("a", "d", "deep", "large", "shut", "small"),
    ]
    assert not any((site.path / "mail").iterdir())


@pytest.fixture
def pbs():
    try:
        return installation.find_installation(None).pbs_exec
    except ClusterError as error:
        pytest.skip(f"needs real PBS and namespaces: {str(error).splitlines()[1].strip()}")


def test_a_user_runs_a_suite_on_the_systems_pbs(site, pbs):
    (site.path / "site" / "pbs_job.py").write_text(SUITE)
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "private"]
    assert "\n1 passed in" in site.run(USER, *command)


def test_a_user_keeps_a_lab_of_their_own_pbs(site, pbs):
    own = site.path / "home" / "pbs"
    subprocess.run(["cp", "-R", "--preserve=links", pbs, own], check=True)  # drops setuid
    script = f"""
    lab() {{ {shlex.quote(sys.executable)} -m ptl.bin.pbs_lab "$@"; }}
    lab up --pbs-exec {own} >&2; trap 'lab down >&2' EXIT
    echo 'qsub -W block=true -- /bin/true; . /etc/pbs.conf; echo $PBS_EXEC' | lab shell
    find ~ ! -user {USER}
    """
    assert site.run(USER, "bash", "-ec", script).split() == ["0.ptl01", str(own)]
