"""Scheduler, against a scripted daemon that is slow to act: it takes a step at each look."""

import os
import time

import pytest

from ptl.lib.cluster.current import current
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core.errors import PbsSchedConfigError, PbsServiceError, PtlLogMatchError
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.formats.logs import day_name
from ptl.lib.hosts.base import File, Host, Process, Result
from ptl.lib.hosts.registry import Hosts

PRIV = "/home/sched_priv"
DEFAULTS = {
    "sched_config": b'# Policy\nfair_share: false\tALL\nresources: "ncpus, mem"\n',
    "holidays": b"* none\n",
    "resource_group": b"# none\n",
    "dedicated_time": b"# none\n",
}


class Machine(Host):
    """A host, and the server and the scheduler on it."""

    login = "root"
    result = Result(0, b"", b"")
    platform = "linux"
    terminal_command = None
    hostname = "h1"
    pbs_conf_file = "/etc/pbs.conf"

    def __init__(self):
        super().__init__("h1")
        self.files = {
            "/etc/pbs.conf": b"PBS_EXEC=/exec\nPBS_HOME=/home\n",
            f"{PRIV}/sched.lock": b"7\n",
        }
        for name, data in DEFAULTS.items():
            self.files[f"{PRIV}/{name}"] = data
            self.files[f"/exec/etc/pbs_{name.removesuffix('_time')}"] = data
        self.table = [Process(7, 1, 7, "S", "root", "/exec/sbin/pbs_sched")]
        self.status = {"state": "idle", "scheduling": "False", "log_events": "767"}
        self.steps = []
        self.loaded = None
        self.hups = 0

    def log(self, name, message):
        path = f"/home/sched_logs/{day_name(time.time())}"
        line = f"{time.strftime('%m/%d/%Y %H:%M:%S')};0040;pbs_sched;Job;{name};{message}\n"
        self.files[path] = self.files.get(path, b"") + line.encode()

    def step(self):
        if self.steps:
            self.steps.pop(0)()

    def load(self):
        self.loaded = self.files[f"{PRIV}/sched_config"]
        if b"bogus" in self.loaded:
            self.log("sched_config", "Error reading line 4: Unknown config parameter")
        if b"nowhere" in self.files[f"{PRIV}/resource_group"]:
            self.log("fairshare", "resgroup: error on line 2.")

    def _execute(self, argv, stdin, timeout):
        return self.result

    def read(self, path, *, user=None, offset=0):
        if path == "/proc/7/status":
            self.step()
            return b"Name:\tpbs_sched\nState:\tS\nSigBlk:\t000%d\n" % bool(self.steps)
        if "sched_logs" in path and self.status["state"] == "scheduling":
            self.step()
        if path not in self.files:
            raise FileNotFoundError(path)
        return self.files[path][offset:]

    def read_files(self, paths, *, user=None):
        return {path: File(self.files[path], 0o644) for path in self.existing(paths)}

    def existing(self, paths, *, user=None):
        return set(paths) & {*self.files, *map(os.path.dirname, self.files)}

    def write(self, path, data, *, user=None, mode=None):
        self.files[path] = data

    def remove(self, paths, *, user=None):
        gone = set(paths)
        self.files = {p: d for p, d in self.files.items() if not gone & {p, os.path.dirname(p)}}

    def processes(self):
        return self.table

    def kill(self, pids, signal="TERM"):
        if signal == "HUP":
            self.hups += 1
            self.steps += [lambda: None, lambda: None, self.load]
        else:
            pids = set(pids)
            self.table = [process for process in self.table if process.pid not in pids]
        return Result(0, b"", b"")

    def look(self, kind, id):
        self.step()
        return [{"id": id, **self.status}]

    def manager(self, command, kind, attributes, id):
        self.status |= attributes
        if attributes == {"scheduling": "True"} and self.status["state"] == "idle":
            self.status["state"] = "scheduling"
            self.steps += [
                lambda: None,
                lambda: self.log("", "Starting Scheduling Cycle"),
                lambda: self.log("12.h1", "Formula Evaluation = 4"),
                lambda: self.log("2.h1", "Formula Evaluation = 1.5"),
                lambda: self.log("2.h1", "Considering job to run"),
                lambda: self.log("", "Leaving Scheduling Cycle"),
                lambda: self.status.update(state="idle"),
            ]


@pytest.fixture
def machine(context):
    machine = Machine()
    context.hosts = Hosts(lambda name: machine)
    machine.server = current().daemons.get(ServerDaemon, None, None)
    machine.server.connection = machine
    return machine


@pytest.fixture
def scheduler(machine):
    return Scheduler(machine)


def test_a_change_returns_once_the_daemon_has_read_it(machine, scheduler):
    scheduler.set_sched_config({"fair_share": True})
    assert machine.loaded == b'# Policy\nfair_share: True\nresources: "ncpus, mem"\n'


def test_a_rejected_setting_is_taken_back(machine, scheduler):
    with pytest.raises(PbsSchedConfigError, match="Unknown config parameter"):
        scheduler.set_sched_config({"bogus": "1"})
    assert machine.loaded == DEFAULTS["sched_config"]
    assert "bogus" not in scheduler.sched_config
    assert scheduler.add_resource("color")


def test_unapplied_changes_go_with_the_next(machine, scheduler):
    scheduler.add_resource("a, b, mem", apply=False)
    assert machine.files[f"{PRIV}/sched_config"] == DEFAULTS["sched_config"]
    scheduler.remove_resource("ncpus")
    assert b'resources: "mem, a, b"\n' in machine.loaded


def test_no_hup_without_validation_and_edits_by_hand_are_kept(machine, scheduler):
    before = scheduler.sched_config
    machine.files[f"{PRIV}/sched_config"] += b"by_queue: false\n"
    scheduler.set_sched_config({"fair_share": []}, validate=False)
    assert set(scheduler.sched_config) == {"resources", "by_queue"}
    assert "fair_share" in before
    assert machine.hups == 0


def test_a_dynamic_resource_has_one_script(machine, scheduler):
    scheduler.add_server_dyn_res("a", "echo 1")
    b = scheduler.add_server_dyn_res("b", ["echo 2", "exit 0"])
    a = scheduler.add_server_dyn_res("a", "echo 3")
    assert scheduler.sched_config["server_dyn_res"] == [f'"b !{b}"', f'"a !{a}"']
    assert machine.files[b] == b"echo 2\nexit 0"


def test_resource_group(machine, scheduler):
    scheduler.add_to_resource_group("g", 10, "root", 5)
    scheduler.add_to_resource_group("u", 11, "g", 5)
    scheduler.add_to_resource_group("g", 10, "root", 9)
    with pytest.raises(PbsSchedConfigError, match="resource_group"):
        scheduler.add_to_resource_group("v", 12, "nowhere", 5)
    assert str(scheduler.resource_group) == "g\t10\troot\t9\nu\t11\tg\t5\n"


def test_holidays_and_dedicated_time(machine, scheduler):
    scheduler.holidays_set_year(2024, apply=False)
    scheduler.holidays_set_day("monday", "all", "none")
    assert scheduler.holidays_parse_file() == ["YEAR\t2024", "monday\tall\tnone"]
    scheduler.holidays_invalidate_day("monday")
    assert machine.files[f"{PRIV}/holidays"] == b"YEAR\t2024\n"
    scheduler.holidays_delete_entry("a")
    assert scheduler.holidays_parse_file() == []
    scheduler.add_dedicated_time(start=1714989607, end=1714993259)
    assert scheduler.dedicated_time == [{"from": 1714989600, "to": 1714993200}]
    assert (machine.hups, machine.steps) == (4, [])


def test_the_reset_undoes_everything_and_then_does_nothing(machine, scheduler):
    before = dict(machine.files)
    scheduler.add_server_dyn_res("a", "echo 1")
    scheduler.holidays_set_year(2024)
    machine.files[f"{PRIV}/usage"] = b"\0\1"
    scheduler.revert_to_defaults()
    assert machine.files == before
    assert machine.loaded == DEFAULTS["sched_config"]
    assert scheduler.holidays_get_year()["value"] is None
    hups = machine.hups
    scheduler.revert_to_defaults()
    assert machine.hups == hups


def test_usage_that_a_last_cycle_writes_is_removed_too(machine, scheduler):
    machine.files[f"{PRIV}/usage"] = b"\1"
    machine.steps.append(lambda: machine.write(f"{PRIV}/usage", b"\2"))
    scheduler.revert_to_defaults()
    assert f"{PRIV}/usage" not in machine.files


@pytest.mark.parametrize("scheduling", ["True", "False"])
@pytest.mark.parametrize("log_events", ["767", "0"])
def test_a_cycle_is_run_to_its_end(machine, scheduler, scheduling, log_events):
    machine.status |= {"scheduling": scheduling, "log_events": log_events}
    scheduler.run_scheduling_cycle()
    assert (machine.status["state"], machine.status["scheduling"]) == ("idle", scheduling)
    assert len(scheduler.cycles()) == 1


def test_a_scheduler_that_is_down_runs_no_cycle(machine, scheduler, context):
    context.options.max_wait = 0.05
    machine.status["state"] = "down"
    with pytest.raises(PtlLogMatchError, match="began no cycle; it is down"):
        scheduler.run_scheduling_cycle()
    assert machine.status["scheduling"] == "False"


def test_cycles_and_formulas_wait_for_the_cycle_under_way(machine, scheduler):
    machine.manager(None, None, {"scheduling": "True"}, "default")
    assert scheduler.cycles(lastN=1)[0].political_order == ["2"]
    assert scheduler.job_formula("2.h1") == 1.5
    assert scheduler.job_formula() == {"12.h1": 4, "2.h1": 1.5}


def test_another_scheduler_has_its_own_process_and_folders(machine, scheduler):
    before = dict(machine.files)
    other = Scheduler(machine, id="sc1")
    other.create_scheduler()
    assert other.sched_config_file == f"{PRIV}_sc1/sched_config"
    assert other.get_resources() == ["ncpus", "mem"]
    for pid, name in ((8, "sc10"), (9, "sc1")):
        machine.table.append(Process(pid, 1, pid, "S", "root", f"/exec/sbin/pbs_sched -I {name}"))
    assert (scheduler.get_pid(), other.get_pid()) == ("7", "9")
    machine.server.scheduler("sc1").discard()
    assert [process.pid for process in machine.table] == [7, 8]
    assert machine.files == before


def test_only_the_default_scheduler_raises_when_it_cannot_start(machine, scheduler):
    machine.result = Result(1, b"", b"chdir: no such folder\n")
    machine.table = []
    assert Scheduler(machine, id="sc1").start()["rc"] == 1
    with pytest.raises(PbsServiceError, match="no such folder"):
        scheduler.start()


def test_the_reset_restarts_a_scheduler_that_takes_no_hup(machine, scheduler, context):
    context.options.max_wait = 0.05
    machine.server.scheduler("default").start = lambda: machine.table.append("new")
    machine.step = lambda: None
    machine.table.append(Process(8, 7, 8, "S", "root", "sleep 40"))
    machine.files[f"{PRIV}/holidays"] = b"YEAR 2024\n"
    scheduler.revert_to_defaults()
    assert machine.table == ["new"]
    assert "its cycle did not end" in context.run.doubts[0]
