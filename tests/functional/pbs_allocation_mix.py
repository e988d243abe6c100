"""The ledger under a random mix of jobs and mishaps. ``-p jobs=N,seed=N`` chooses the mix."""

import contextlib
import io
import json
import random
import tempfile
from collections import Counter

from ptl.bin import pbs_alloc, pbs_loganalyzer
from ptl.lib.formats.accounting import parse_records
from ptl.utils.analysis.lives.follow import Lives
from ptl.utils.pbs_allocation import Ledger, install_hooks, reconcile, remove_hooks
from ptl.utils.pbs_testsuite import *

CPUS = 4
SWEEP = 120
PLENTY = 10**8
#: "tight" keeps running out. "lapsed" loses its credits while its jobs are queued.
FUNDS = {"rich": PLENTY, "tight": 900, "lapsed": 1000, "empty": 0}
PROJECTS = {"rich": 14, "tight": 4, "empty": 1, "unknown": 1}
SHAPES = {
    "plain": {"Resource_List.select": "1:ncpus=2"},
    "wide": {"Resource_List.select": "3:ncpus=1", "Resource_List.place": "scatter"},
    "exclusive": {"Resource_List.select": "1:ncpus=1", "Resource_List.place": "excl"},
    "array": {"Resource_List.select": "1:ncpus=2", ATTR_J: "1-4"},
    "express": {"Resource_List.select": "3:ncpus=3", ATTR_queue: "express"},
}
#: The longest that a job of the rich project may wait while nothing at all runs.
LONGEST_IDLE = 30


@tags("allocation")
class TestAllocationMix(PBSTestSuite):
    """One credit is one processor-second, so the ledger's totals are the analyzer's."""

    nudges = False

    def setUp(self):
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name
        self.ledger = self.funded("ledger.db")
        self.random = random.Random(int(self.conf.get("seed", 1)))
        self.accepted, self.deleted, self.done = {}, set(), Counter[str]()
        for mom in self.moms.values():
            cpus = {"resources_available.ncpus": CPUS}
            self.server.manager(MGR_CMD_SET, NODE, cpus, id=mom.shortname)
        queue = {"queue_type": "e", "enabled": "True", "started": "True", "Priority": 200}
        self.server.manager(MGR_CMD_CREATE, QUEUE, queue, id="express")

    def tearDown(self):
        remove_hooks(self.ledger)
        super().tearDown()

    def funded(self, name):
        ledger = Ledger(os.path.join(self.folder, name))
        self.addCleanup(ledger.close)
        for project, amount in FUNDS.items():
            ledger.deposit(project, amount)
        return ledger

    def command(self, module, *words):
        with contextlib.redirect_stdout(io.StringIO()) as said:
            self.assertEqual(module.main(list(map(str, words))), 0)
        return said.getvalue()

    def pbs_alloc(self, *words):
        self.command(pbs_alloc, "--db", self.ledger.path, *words)

    def pbs(self, name, *words):
        """Run a command as root, and count it if PBS took it: its job may just have ended."""
        path = os.path.join(self.server.pbs_conf["PBS_EXEC"], "bin", name)
        outcome = self.du.run_cmd(cmd=[path, *words], sudo=True, logerr=False)
        self.done[name] += not outcome["rc"]
        return outcome["out"]

    def submit(self, project, shape, seconds):
        attrs = {ATTR_project: project, ATTR_k: "oe", "Resource_List.walltime": 100}
        job = Job(TEST_USER, {**attrs, **SHAPES[shape]})
        job.set_sleep_time(seconds)
        try:
            self.accepted[self.server.submit(job)] = project
        except PbsSubmitError as error:
            self.assertNotEqual(project, "rich", error)
            self.assertRegex(str(error), "Insufficient balance|has no account")
            self.done["refused"] += 1
        else:
            self.assertNotIn(project, ("empty", "unknown"))

    def meddle(self, deed, draw):
        jobs = [j for j in self.server.status(JOB, extend="t") if j.get("substate") == "42"]
        if deed == "release":
            jobs = [job for job in jobs if job["Resource_List.nodect"] != "1"]
        if not jobs:
            return
        jid = jobs[int(draw * len(jobs))]["id"]
        deeds = {
            "rerun": ["qrerun"],
            "force": ["qrerun", "-W", "force"],
            "alter": ["qalter", "-l", "walltime=250"],
            "release": ["pbs_release_nodes", "-a", "-j"],
            "delete": ["qdel"],
        }
        self.pbs(*deeds[deed], jid)
        if deed == "delete":
            self.deleted.add(jid)

    def play(self, count):
        """Draw the same numbers whatever the cluster does, so that a seed is one mix."""
        draw = self.random
        for number in range(count):
            (project,) = draw.choices(list(PROJECTS), list(PROJECTS.values()))
            (shape,) = draw.choices(list(SHAPES), (4, 3, 2, 2, 2))
            self.submit(project, shape, draw.randint(3, 15))
            time.sleep(draw.uniform(0, 5))
            if draw.random() < 0.4:
                deeds = ("rerun", "force", "alter", "release", "release", "delete")
                self.meddle(draw.choice(deeds), draw.random())
            if number % 25 == 24:
                self.pbs_alloc("deposit", "-p", "tight", "-z", draw.randint(100, 600))
            if number == count // 3:
                self.server.manager(MGR_CMD_SET, SCHED, {"preempt_order": "R"}, runas=ROOT_USER)
            if number == count // 2:
                # Killed within a requeue, PBS forgets it, and shows that job as running for ever.
                time.sleep(3)
                self.server.stop("-KILL")
                time.sleep(10)
                self.server.start()
            if number == 2 * count // 3:
                self.server.manager(MGR_CMD_SET, SCHED, {"preempt_order": "S"}, runas=ROOT_USER)

    def drain(self):
        """Wait for all but the lapsed project's jobs, for as long as some job ends now and then."""
        left, since = None, time.monotonic()
        while left != []:
            time.sleep(10)
            jobs = self.server.status(JOB, ["project", "job_state", "comment"], extend="t")
            # Go by the subjobs. PBS counts one twice that is requeued when the server restarts,
            # and then never ends its array.
            jobs = [job for job in jobs if "[]" not in job["id"] and job["job_state"] != "X"]
            now = [job for job in jobs if job["project"] != "lapsed"]
            if left is None or len(now) < len(left):
                left, since = now, time.monotonic()
            self.assertLess(time.monotonic() - since, 300, f"these starve: {now}")

    @staticmethod
    def charges(ledger):
        paid = Counter[tuple]()
        for entry in ledger.statement().entries:
            if entry.job:
                paid[entry.project, entry.job, entry.run, entry.time] -= entry.amount
        return +paid

    def longest_idle_wait(self, jobs):
        """Return the longest time in which nothing ran, though a funded job was queued."""
        runs = sorted((run.start, run.end) for job in jobs for run in job.runs)
        waits = [(j.qtime, j.runs[0].start) for j in jobs if j.runs and j.text("project") == "rich"]
        longest, busy_until = 0, runs[0][0]
        for start, end in runs:
            if start > busy_until:
                longest = max(longest, *(min(b, start) - max(a, busy_until) for a, b in waits))
            busy_until = max(busy_until, end)
        return longest

    @requirements(num_moms=3, skip_clock=True, mock_mom=False)
    @timeout(86_400)
    def test_mix(self):
        """No hold is left, no funded job starves, and three ways of adding up agree."""
        install_hooks(self.ledger, sweep_seconds=SWEEP)
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": "False"})
        for shape in ("array", "express", "plain"):
            self.submit("lapsed", shape, 5)
        self.pbs_alloc("withdraw", "-p", "lapsed", "-z", FUNDS["lapsed"])
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": "True"})
        self.play(int(self.conf.get("jobs", 60)))
        self.pbs_alloc("deposit", "-p", "tight", "-z", PLENTY)
        self.drain()
        time.sleep(SWEEP + 10)

        self.assertEqual(self.ledger.holds(), [])
        lapsed = [job for job in self.server.status(JOB) if job["project"] == "lapsed"]
        self.assertEqual([job["job_state"] for job in lapsed], ["H"] * 3)
        self.server.log_match("going on without the ledger", existence=False, max_attempts=1)
        log = os.path.join(self.folder, "accounting")
        home = self.server.pbs_conf["PBS_HOME"]
        script = [f"cat {home}/server_priv/accounting/*"]
        lines = self.du.run_cmd(cmd=script, as_script=True, sudo=True)["out"]
        first = next(
            n for n, line in enumerate(lines) if f";Q;{next(iter(self.accepted))};" in line
        )
        lines = lines[first:]
        records = list(parse_records(lines))
        with open(log, "w", errors="backslashreplace") as stream:
            stream.writelines(f"{line}\n" for line in lines)
        jobs = list(Lives().read(records))
        finished = Counter(job.array or job.id for job in jobs if job.runs and job.end)
        wanted = {j: 4 if "[]" in j else 1 for j, p in self.accepted.items() if p != "lapsed"}
        self.assertEqual(finished, wanted)
        idle = self.longest_idle_wait(jobs)
        self.assertLessEqual(idle, LONGEST_IDLE)

        charges, rebuilt = self.charges(self.ledger), self.funded("rebuilt.db")
        self.assertEqual(reconcile(rebuilt, lines, ask_server=False).problems, [])
        self.assertEqual(charges, self.charges(rebuilt))
        totals = Counter[str]()
        for (project, *_), amount in charges.items():
            totals[project] += amount
        report = self.command(pbs_loganalyzer, "-a", log, "--usage-by", "project", "--json")
        analyzed = json.loads(report)["usage_by_project"]["totals"]
        self.assertEqual(totals, {p: each["usage"]["core_seconds"] for p, each in analyzed.items()})
        kinds = Counter(record.type for record in records)
        self.logger.info(
            f"mix: {len(self.accepted)} jobs taken, {kinds['S']} starts, {kinds['z']} suspensions, "
            f"{kinds['R']} requeues, {kinds['u']} releases, {dict(self.done)}; "
            f"longest idle wait {idle:.0f} s; credits {dict(totals)}"
        )
