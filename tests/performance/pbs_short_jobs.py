"""What the allocation ledger costs a flood of short jobs. ``-p jobs=N,trials=N`` sets the size."""

import statistics
import tempfile

from ptl.utils.pbs_allocation import Ledger, install_hooks, remove_hooks
from ptl.utils.pbs_testsuite import *

DAY = 86400
CPUS = 50


@tags("performance", "allocation")
class TestShortJobs(PBSTestSuite):
    """Each trial queues one-second jobs, turns scheduling on, and times until all have ended."""

    nudges = False

    def setUp(self):
        self.jobs = int(self.conf.get("jobs", 200))
        self.trials = int(self.conf.get("trials", 3))
        if min(self.jobs, self.trials) < 1:
            raise ValueError("-p jobs and trials must be 1 or more")
        super().setUp()
        if not self.du.is_localhost(self.server.hostname):
            self.skipTest("the ledger must be on the server's host: run this suite there")
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.ledger = Ledger(os.path.join(folder.name, "ledger.db"))
        self.addCleanup(self.ledger.close)
        self.ledger.deposit("bio", 10**12)
        cpus = {"resources_available.ncpus": CPUS}
        self.server.manager(MGR_CMD_SET, NODE, cpus, id=self.mom.shortname)

    def tearDown(self):
        remove_hooks(self.ledger)
        super().tearDown()

    def measure(self, name):
        """Record the throughput, and return how many jobs the ledger charged."""
        job = Job(TEST_USER, {ATTR_project: "bio", "Resource_List.walltime": 60})
        job.set_sleep_time(1)
        rates = []
        for _ in range(self.trials):
            self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": "False"})
            self.server.submit_many(job, self.jobs)
            start = time.perf_counter()
            self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": "True"})
            self.server.expect(
                SERVER, {"total_jobs": 0}, interval=0.1, max_attempts=600 * self.jobs
            )
            rates.append(self.jobs / (time.perf_counter() - start))
        data = {"mean": statistics.mean(rates), "minimum": min(rates), "maximum": max(rates)}
        data["std_dev"] = statistics.stdev(rates) if rates[1:] else 0
        data["trials"] = [{"trial_no": n, "value": rate} for n, rate in enumerate(rates, 1)]
        self.set_test_measurements({"test_measure": name, "unit": "jobs/sec", "test_data": data})
        self.assertEqual(self.ledger.holds(), [])
        return sum(entry.action == "charge" for entry in self.ledger.statement().entries)

    @timeout(DAY)
    def test_no_ledger(self):
        """PBS alone."""
        self.assertEqual(self.measure("short_jobs_no_ledger"), 0)

    @timeout(DAY)
    def test_with_reservations(self):
        """A hold at each start, and a charge at each end."""
        install_hooks(self.ledger)
        self.assertEqual(self.measure("short_jobs_with_reservations"), self.jobs * self.trials)

    @timeout(DAY)
    def test_charge_only(self):
        """A charge at each end."""
        install_hooks(self.ledger, charge_only=True)
        self.assertEqual(self.measure("short_jobs_charge_only"), self.jobs * self.trials)
