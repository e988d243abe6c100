"""Benchmarks of PBS itself. ``-p jobs=N,vnodes=N,trials=N`` sets their size."""

import itertools
import math
import statistics
import time

from ptl.utils.pbs_testsuite import *

DAY = 86400


@tags("performance")
class TestBenchmarks(PBSTestSuite):
    """Each test repeats one piece of work, and records every trial."""

    nudges = False

    def setUp(self):
        self.jobs = self.size("jobs", 100)
        self.vnodes = self.size("vnodes", 1)
        self.trials = range(self.size("trials", 5))
        super().setUp()
        self.set_scheduling(False)

    def size(self, key, default):
        """Return a size given with -p."""
        text = str(self.conf.get(key, default))
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"-p {key}={text}: give a whole number, 1 or more")
        return int(text)

    def set_scheduling(self, on):
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": str(on)})

    def provide(self, ncpus):
        """Spread at least this many CPUs over the vnodes of one MoM."""
        each = {"resources_available.ncpus": math.ceil(ncpus / self.vnodes)}
        if self.vnodes > 1:
            self.mom.create_vnodes(each, self.vnodes, sharednode=False, expect=False)
        else:
            self.server.manager(MGR_CMD_SET, NODE, each, id=self.mom.shortname)
        self.server.expect(NODE, {"state=free": (GE, self.vnodes)})

    def job(self, attrs=None):
        """Return a job that outlasts any trial."""
        job = Job(TEST_USER, {"Resource_List.walltime": DAY, ATTR_k: "oe", **(attrs or {})})
        job.set_sleep_time(DAY)
        return job

    def seconds(self, work, *args):
        """Return how long a call takes."""
        start = time.perf_counter()
        work(*args)
        return time.perf_counter() - start

    def record(self, name, unit, values):
        """Put a measure, with its trials, in the results file."""
        data = {
            "mean": statistics.mean(values),
            "std_dev": statistics.stdev(values) if len(values) > 1 else 0,
            "minimum": min(values),
            "maximum": max(values),
            "trials": [{"trial_no": n, "value": value} for n, value in enumerate(values, 1)],
            "samples_considered": len(values),
            "total_samples": len(values),
        }
        self.set_test_measurements({"test_measure": name, "unit": unit, "test_data": data})

    def expect_jobs(self, state, count):
        """Wait for a number of jobs in a state, allowing for the size."""
        self.server.expect(JOB, {f"job_state={state}": count}, max_attempts=180 + count)

    def time_cycle(self):
        """Run one scheduling cycle, and return it as the scheduler's log tells it."""
        start = time.time()
        self.scheduler.run_scheduling_cycle()
        cycles = self.scheduler.cycles(start=start)
        return max(cycles, key=lambda cycle: (cycle.num_considered, cycle.start))

    def scheduler_cpu(self):
        """Return the seconds of CPU that the scheduler's threads have used."""
        command = f"cat /proc/{self.scheduler.get_pid()}/task/*/schedstat"
        done = self.du.run_cmd(self.scheduler.hostname, ["sh", "-c", command], sudo=True)
        self.assertEqual(done["rc"], 0, done["err"])
        return sum(int(line.split()[0]) for line in done["out"]) / 1e9

    def time_starts(self):
        """Return, for each trial, the seconds until all of a queue of jobs is running."""
        values = []
        for _ in self.trials:
            self.server.submit_many(self.job(), self.jobs)
            start = time.perf_counter()
            self.set_scheduling(True)
            self.expect_jobs("R", self.jobs)
            values.append(time.perf_counter() - start)
            self.set_scheduling(False)
            self.server.cleanup_jobs()
        return values

    @timeout(DAY)
    def test_submission_rate(self):
        """How fast the server accepts jobs."""
        rates = []
        for _ in self.trials:
            rates.append(self.jobs / self.seconds(self.server.submit_many, self.job(), self.jobs))
            self.expect_jobs("Q", self.jobs)
            self.server.cleanup_jobs()
        self.record("submission_rate", "jobs/sec", rates)

    @timeout(DAY)
    def test_scheduling_cycle(self):
        """How long a cycle takes over jobs that cannot run, each with a request of its own."""
        self.provide(self.vnodes)
        select = f"{self.vnodes * 1000}:ncpus=1:mem=%dkb"
        jobs = [self.job({"Resource_List.select": select % (n + 1)}) for n in range(self.jobs)]
        self.server.submit_many(jobs)
        cycles, used = [], [self.scheduler_cpu()]
        for _ in self.trials:
            cycles.append(self.time_cycle())
            used.append(self.scheduler_cpu())
        self.assertEqual({cycle.num_considered for cycle in cycles}, {self.jobs})
        self.record("cycle_time", "sec", [cycle.duration for cycle in cycles])
        if used[-1] > used[0]:  # On the sandbox, that process only stands for the scheduler.
            self.record("cycle_cpu_time", "sec", [b - a for a, b in itertools.pairwise(used)])

    @timeout(DAY)
    def test_time_until_all_run(self):
        """How long it takes from turning scheduling on until every job is running."""
        self.provide(self.jobs)
        self.record("time_until_all_run", "sec", self.time_starts())

    @timeout(DAY)
    @requirements(mock_mom=False)
    def test_mock_against_normal_mom(self):
        """The same on a normal MoM and then on mock ones, to show the MoM's share of the time."""
        self.provide(self.jobs)
        self.record("time_until_all_run_normal_mom", "sec", self.time_starts())
        for mom in self.moms.values():
            mom.restart(args=["-m"])
        self.server.expect(NODE, {"state=free": (GE, self.vnodes)})
        self.record("time_until_all_run_mock_mom", "sec", self.time_starts())

    @timeout(DAY)
    def test_status_time(self):
        """How long it takes to read all attributes of all jobs, and one of each."""
        self.server.submit_many(self.job(), self.jobs)
        for name, attrib in (("full_status_time", None), ("one_attribute_time", "job_state")):
            self.assertEqual(len(self.server.status(JOB, attrib)), self.jobs)
            values = [self.seconds(self.server.status, JOB, attrib) for _ in self.trials]
            self.record(name, "sec", values)

    @timeout(DAY)
    def test_delete_rate(self):
        """How fast queued jobs are deleted."""
        rates = []
        for _ in self.trials:
            ids = self.server.submit_many(self.job(), self.jobs)
            rates.append(self.jobs / self.seconds(self.server.delete, ids, "nomail"))
            self.assertEqual(self.server.status(JOB), [])
        self.record("delete_rate", "jobs/sec", rates)
