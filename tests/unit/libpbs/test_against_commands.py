"""libpbs and the commands must give the same answers. These tests change a real cluster."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ptl.lib.cluster.client.libpbs import open_client
from ptl.lib.cluster.client.libpbs.client import BURST
from ptl.lib.cluster.current import get_host
from ptl.lib.core.constants import HOOK, JOB, NODE, PBS_HOOK, QUEUE, RESV, RSC, SCHED, SERVER
from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.core.waiting import wait_until
from ptl.lib.formats.status import only, parse_status
from ptl.lib.formats.text import decode

pytestmark = pytest.mark.skipif(
    not os.environ.get("PTL_TEST_REAL_PBS"),
    reason="needs a throw-away real PBS on this host: set PTL_TEST_REAL_PBS=1",
)

USER = "pbsuser"
SLEEP = ["--", "/bin/sleep", "1000"]
COMMANDS = {
    JOB: ["qstat", "-f"],
    SERVER: ["qstat", "-Bf"],
    QUEUE: ["qstat", "-Qf"],
    RESV: ["pbs_rstat", "-f"],
}
QMGR_NOUNS = {SCHED: "sched", HOOK: "hook", PBS_HOOK: "pbshook", RSC: "resource"}


class Pbs:
    """The commands, and a client beside them."""

    def __init__(self):
        self.host = get_host()
        self.conf = self.host.read_conf()
        self.client = open_client(self.host, self.conf, self.host.conf_file, None)

    def run(self, command, *arguments, **options):
        return self.host.run([f"{self.conf['PBS_EXEC']}/bin/{command}", *arguments], **options)

    def qmgr(self, *lines):
        for line in lines:
            done = self.run("qmgr", "-c", line, user="root")
            assert done.rc == 0, done.err

    def qsub(self, *argv, **options):
        done = self.run("qsub", *argv, user=USER, cwd="/tmp", **options)
        assert done.rc == 0, done.err
        return done.out[0]

    def command(self, kind, id=None, extend=None, user=None):
        if kind in QMGR_NOUNS:
            name = id or ("@default" if kind == SCHED else "")
            return self.run("qmgr", "-c", f"list {QMGR_NOUNS[kind]} {name}", user=user)
        argv = COMMANDS.get(kind, ["pbsnodes", "-v" if id else "-av"])
        return self.run(*argv, *[f"-{extend}"] * bool(extend), *[id] * bool(id), user=user)

    def printed(self, kind, id=None, extend=None, user=None):
        return parse_status(decode(self.command(kind, id, extend, user).stdout), kind)

    def fetched(self, kind, id=None, extend=None, names=None, user=None):
        result = self.client.listing(kind, id, extend, names, user)
        return None if not result or result.rc else parse_status(decode(result.stdout), kind)

    def same(self, kind, id=None, extend=None, names=None, user=None):
        """Assert agreement at a moment when the object holds still, and return the status."""
        for _ in range(10):
            printed = only(self.printed(kind, id, extend, user), names)
            fetched = self.fetched(kind, id, extend, names, user)
            assert fetched is not None
            if only(fetched, names) == printed:
                break
        assert only(fetched, names) == printed
        assert names or [list(item) for item in fetched] == [list(item) for item in printed]
        return printed

    def wait_for(self, kind, id, name, value):
        assert wait_until(lambda: self.printed(kind, id, "x" * (kind == JOB))[0][name] == value, 60)

    def server_pid(self):
        return int(self.host.read(f"{self.conf['PBS_HOME']}/server_priv/server.lock", user="root"))


@pytest.fixture(scope="module")
def pbs():
    pbs = Pbs()
    node = pbs.printed(NODE)[0]["id"]
    pbs.qmgr(
        "create resource lib_s type=string_array,flag=h",
        "create resource lib_n type=long",
        "create queue lib_q queue_type=e,enabled=t,started=f,resources_max.lib_n=5",
        'set queue lib_q max_run="[u:pbsuser=2],[o:PBS_ALL=9]"',
        'set server job_history_enable=t,comment="one, two = three"',
        f'set node {node} resources_available.ncpus=12,resources_available.lib_s="a,b"',
        'create hook lib_h event="queuejob,modifyjob",enabled=f',
        "create sched lib_sc",
    )
    yield pbs
    pbs.run("pbs_rdel", *[resv["id"] for resv in pbs.printed(RESV)], user="root")
    jobs = [job["id"] for job in pbs.printed(JOB, extend="x")]
    assert pbs.client.delete_jobs(jobs, "nomailforcedeletehist", "root")
    pbs.qmgr("unset server job_history_enable,comment", "delete queue lib_q", "delete hook lib_h")
    pbs.qmgr("delete sched lib_sc", "delete resource lib_s", "delete resource lib_n")
    pbs.client.close()


@pytest.fixture(scope="module")
def jobs(pbs):
    later = time.strftime("%H%M", time.localtime(time.time() + 3600))
    jobs = {
        "running": pbs.qsub("-v", "LIST='a,b',LONG=" + "x y" * 60, *SLEEP),
        "held": pbs.qsub("-h", "-l", "select=2:ncpus=1:mem=1gb", stdin=b"true\n"),
        "waiting": pbs.qsub("-a", later, "--", "/bin/echo", "<a&b>", "c d"),
        "array": pbs.qsub("-J", "1-5", "-l", "ncpus=4", *SLEEP),  # Two fit.
        "finished": pbs.qsub("--", "/bin/true"),
    }
    jobs["subjob"] = jobs["array"].replace("[]", "[1]")
    jobs["queued subjob"] = jobs["array"].replace("[]", "[5]")
    jobs["short id"] = jobs["held"].split(".")[0]
    pbs.wait_for(JOB, jobs["running"], "substate", "42")
    pbs.wait_for(JOB, jobs["finished"], "job_state", "F")
    return jobs


@pytest.mark.parametrize("user", [None, USER, "root"])
@pytest.mark.parametrize("kind", [JOB, SERVER, QUEUE, NODE, SCHED, RSC])
def test_every_object(pbs, jobs, kind, user):
    assert pbs.same(kind, user=user)


@pytest.mark.parametrize("kind", [QUEUE, NODE, SCHED, RSC, HOOK, PBS_HOOK])
def test_objects_by_name(pbs, kind):
    for status in pbs.same(kind, user="root"):
        assert pbs.same(kind, status["id"], user="root") == [status]
    assert pbs.fetched(kind, "lib_missing", user="root") is None


@pytest.mark.parametrize("extend", ["x", "xt"])
def test_jobs_in_every_state(pbs, jobs, extend):
    assert len(pbs.same(JOB, extend=extend)) >= 5
    for id in jobs.values():
        assert pbs.same(JOB, id, extend)


@pytest.mark.parametrize(
    "names",
    [["job_state"], ["substate", "comment"], ["Resource_List.ncpus", "CTIME"], ["queue", "bogus"]],
)
def test_chosen_attributes(pbs, jobs, names):
    assert pbs.same(JOB, extend="t", names=names)
    assert pbs.same(JOB, jobs["queued subjob"], names=names)
    assert pbs.same(NODE, names=["state", *names])
    assert len(pbs.fetched(JOB, jobs["held"], names=["job_state"])[0]) == 2


def test_reservations(pbs):
    assert pbs.same(RESV) == []
    start = time.strftime("%H%M", time.localtime(time.time() + 7200))
    for repeat in ([], ["-r", "FREQ=DAILY;COUNT=2"]):
        argv = ["-R", start, "-D", "60", *repeat]
        id = pbs.run("pbs_rsub", *argv, user=USER, env={"PBS_TZID": "UTC"}).out[0].split()[0]
        pbs.wait_for(RESV, id, "reserve_state", "RESV_CONFIRMED")
        assert pbs.same(RESV, id) and pbs.same(RESV, id.split(".")[0], names=["reserve_start"])
    assert len(pbs.same(RESV)) == 2


def test_missing_jobs_get_qstats_words(pbs, jobs):
    for id in ("987654", jobs["finished"], jobs["array"].replace("[]", "[99]")):
        assert pbs.client.listing(JOB, id) == pbs.command(JOB, id)
        assert pbs.fetched(JOB, id) is None


def test_dates_follow_the_time_zone(pbs, jobs, monkeypatch):
    before = pbs.same(JOB, jobs["held"])
    monkeypatch.setenv("TZ", "ABC-7")
    assert pbs.same(JOB, jobs["held"]) != before


@pytest.mark.parametrize("value", ["a\nb", "caf\xe9", "a\x07b", "'a,,b'", "a\\b", " a ", '"a=b"'])
def test_odd_values_are_the_same_or_declined(pbs, value):
    id = pbs.qsub("-h", "-v", "ODD", "-A", value, *SLEEP, env={"ODD": value})
    assert pbs.fetched(JOB, id) in (None, pbs.printed(JOB, id))
    assert pbs.client.delete_jobs([id], "nomailforcedeletehist", "root")
    assert pbs.printed(JOB, id, "x") == []


def _comparable(pbs, id):
    """Return a job's attributes and script, without what must differ between two jobs."""
    (job,) = pbs.printed(JOB, id, user="root")
    number = id.split(".")[0].removesuffix("[]")
    for name in ("Output_Path", "Error_Path"):
        job[name] = job[name].replace(number, "N")
    unique = ("id", "queue_rank", "ctime", "etime", "mtime", "qtime")
    return {name: value for name, value in job.items() if name not in unique}


@pytest.mark.parametrize(
    "argv",
    [
        SLEEP,
        [],
        ["lib_script.sh"],
        [
            "-N",
            "name",
            "-l",
            "select=1:ncpus=1,walltime=1:00",
            "-lplace=pack",
            "/tmp/lib_script.sh",
        ],
        ["-h", "-J", "1-4:2", "-k", "oe", "-j", "oe", "-m", "abe", "-M", "a@b", "--", "/bin/true"],
        ["-o", "/dev/null", "-e", "/tmp/", "-p", "-5", "-r", "n", "-A", "a", "-P", "p", "-"],
        ["-S", "/bin/sh", "-R", "oe", "--", "/bin/echo", "<a>", "b c", "'d'", "-x"],
    ],
)
def test_a_submitted_job_equals_qsubs(pbs, argv):
    pbs.host.write("/tmp/lib_script.sh", b"#!/bin/sh\nexit 3\n")
    argv = ["-q", "lib_q", *argv]
    wanted = _comparable(pbs, pbs.qsub(*argv, stdin=b"exit 4\n"))
    for _ in range(2):  # The first may go through qsub.
        id = pbs.client.submit(USER, argv, "/tmp", None, b"exit 4\n", eager=True)
        assert _comparable(pbs, id) == wanted


def test_a_submitted_script_runs(pbs):
    for _ in range(2):
        id = pbs.client.submit(USER, ["-k", "oe"], "/tmp", None, b"exit 4\n", eager=True)
    pbs.wait_for(JOB, id, "job_state", "F")
    assert pbs.printed(JOB, id, "x")[0]["Exit_status"] == "4"


@pytest.mark.parametrize("options", [["-q", "nowhere"], ["-qlib_q", "-llib_n=6"], ["-lnope=1"]])
def test_a_refusal_has_qsubs_words(pbs, options):
    assert pbs.client.submit(USER, ["-h", *SLEEP], "/tmp", eager=True)
    wanted = pbs.run("qsub", *options, *SLEEP, user=USER)
    with pytest.raises(PbsSubmitError) as caught:
        pbs.client.submit(USER, [*options, *SLEEP], "/tmp", eager=True)
    assert (caught.value.rc, caught.value.msg) == (wanted.rc, wanted.err)


def test_what_only_qsub_can_do_is_declined(pbs):
    assert pbs.client.submit(USER, ["-h", *SLEEP], "/tmp", eager=True)
    assert pbs.client.submit(USER, ["-lwalltime=soon", *SLEEP], "/tmp", eager=True) is None
    assert pbs.client.submit(USER, [], "/tmp", None, b"#PBS -h\ntrue\n", eager=True) is None
    assert pbs.client.submit(USER, ["/tmp/lib_missing"], "/tmp", eager=True) is None
    pbs.qmgr("set server default_qsub_arguments=-h")
    try:
        assert pbs.client.submit(USER, SLEEP, "/tmp", eager=True) is None
    finally:
        pbs.qmgr("unset server default_qsub_arguments")


def test_only_a_long_run_of_submissions_is_taken_on(pbs):
    client = Pbs().client
    ids = [client.submit(USER, ["-h", *SLEEP], "/tmp") for _ in range(BURST + 2)]
    client.close()
    assert ids[:BURST] == [None] * BURST and all(ids[BURST:])


def test_threads_get_their_own_answers(pbs, jobs):
    ids = [jobs["held"], jobs["running"], jobs["waiting"]] * 50
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda id: pbs.fetched(JOB, id)[0]["id"], ids)) == ids


def _own_bridges():
    ours = [child for child in psutil.Process().children() if child.uids().real == os.getuid()]
    return [child for child in ours if "marshal" in " ".join(child.cmdline())]


def test_one_connection_serves_every_request(pbs):
    def ports():
        assert pbs.fetched(SERVER)
        pids = {bridge.pid for bridge in _own_bridges()}
        return [each.laddr.port for each in psutil.net_connections() if each.pid in pids]

    assert ports() == ports() != []


def test_a_killed_bridge_is_replaced(pbs):
    assert pbs.fetched(SERVER)
    for bridge in _own_bridges():
        bridge.kill()
    assert wait_until(lambda: pbs.fetched(SERVER), 5)


def test_a_timeout_interrupts_a_request_to_a_frozen_server(pbs):
    def interrupt(*_):
        raise KeyboardInterrupt

    assert pbs.fetched(SERVER)
    previous = signal.signal(signal.SIGUSR1, interrupt)
    pbs.host.kill([pbs.server_pid()], "STOP")
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            pbs.fetched(SERVER)
    finally:
        pbs.host.kill([pbs.server_pid()], "CONT")
        signal.signal(signal.SIGUSR1, previous)
    assert pbs.same(QUEUE, "lib_q")


@pytest.mark.parametrize("asked_meanwhile", [True, False])
def test_a_server_restart(pbs, asked_meanwhile):
    assert pbs.fetched(SERVER)
    pid = pbs.server_pid()
    pbs.run("qterm", "-t", "quick", user="root")
    assert wait_until(lambda: not psutil.pid_exists(pid), 60)
    assert not asked_meanwhile or pbs.fetched(SERVER) is None
    pbs.host.run([f"{pbs.conf['PBS_EXEC']}/sbin/pbs_server"], user="root")
    assert wait_until(lambda: pbs.printed(SERVER), 60)
    assert pbs.fetched(SERVER)
