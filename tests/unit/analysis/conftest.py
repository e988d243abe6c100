"""Fixtures for the tests of log analysis."""

import json
import time

import pytest

from ptl.bin import pbs_compare_results, pbs_loganalyzer


@pytest.fixture(autouse=True)
def zone(monkeypatch, tmp_path):
    """Work in a new folder, in UTC. The fixture's value sets another time zone."""

    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    monkeypatch.chdir(tmp_path)
    set_zone("UTC")
    yield set_zone
    monkeypatch.undo()
    time.tzset()


class Command:
    """Runs a command in this process, and keeps what it printed."""

    def __init__(self, main, capfd):
        self.main, self.capfd = main, capfd

    def __call__(self, *args):
        try:
            status = self.main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        self.out, self.err = self.capfd.readouterr()
        return status

    def json(self, *args):
        assert self(*args, "--json") == 0, self.err
        return json.loads(self.out)

    def refusal(self, *args):
        assert (self(*args), self.out) == (2, "")
        return self.err


@pytest.fixture
def analyzer(capfd):
    return Command(pbs_loganalyzer.main, capfd)


@pytest.fixture
def comparer(capfd):
    return Command(pbs_compare_results.main, capfd)


@pytest.fixture
def write_log(tmp_path):
    """Write a log from rows of seconds after 2024-05-06 10:00:00 UTC, then the record's fields."""

    def write(path, daemon, rows):
        lines = []
        for offset, *fields in rows:
            stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(1714989600 + offset))
            stamp += f"{offset % 1:.6f}"[1:] if isinstance(offset, float) else ""
            lines.append(";".join([stamp, *(["0008", daemon, "Job"] if daemon else []), *fields]))
        target = tmp_path / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
        return target

    return write


@pytest.fixture
def write_home(write_log, tmp_path):
    """Write a PBS_HOME in which a job is queued every 100 s, waits as given, and runs for 10 s."""

    def write(name, waits):
        server, sched, mom, accounting = [], [], [], []
        for number, wait in enumerate(waits):
            job, queued = f"{number}.h1", 100.0 * number
            start, end = queued + wait, queued + wait + 10
            server += [
                (queued, job, "enqueuing into workq, state Q hop 1"),
                (start, job, "Job Run at request of Scheduler@h1 on exec_vnode (h1:ncpus=2)"),
                (end, job, "Exit_status=0 resources_used.walltime=00:00:10"),
            ]
            sched += [
                (queued, "", "Starting Scheduling Cycle"),
                (queued, job, "Considering job to run"),
                (start, job, "Job run"),
                (start, "", "Leaving Scheduling Cycle"),
            ]
            mom += [
                (start, "", "Type 1 request received from root@h1, sock=3"),
                (start, job, "Started mock run of job" if number % 2 else "Started, pid = 7"),
                (end, job, "delete job request received"),
            ]
            times = [1714989600 + int(when) for when in (queued, start, end)]
            fields = f"user=u{number % 2} project=p jobname=j queue=workq qtime={times[0]}"
            running = f"{fields} start={times[1]} exec_host=h1/0*2 Resource_List.ncpus=2"
            used = "resources_used.mem=1mb resources_used.walltime=00:00:10 run_count=1"
            accounting += [
                (int(queued), "Q", job, fields),
                (int(start), "S", job, running),
                (int(end), "E", job, f"{running} end={times[2]} Exit_status=0 {used}"),
            ]
        write_log(f"{name}/server_logs/20240506", "Server@h1", server)
        write_log(f"{name}/sched_logs/20240506", "pbs_sched", sched)
        write_log(f"{name}/mom_logs/20240506", "pbs_mom", mom)
        write_log(f"{name}/server_priv/accounting/20240506", None, accounting)
        return tmp_path / name

    return write
