"""A month in which fairshare usage decays."""

from datetime import timedelta

from ptl.utils.pbs_testsuite import *

HALF_LIFE = 7  # days
USAGE = 16000
EARLY, LATE = str(TEST_USER1), str(TEST_USER2)


@tags("sched", "clock")
@requirements(start_time="2027-06-01 00:00")
class TestFairshareDecay(PBSTestSuite):
    """Two users have equal shares. One used the cluster heavily just before the month began."""

    def setUp(self):
        super().setUp()
        self.scheduler.add_to_resource_group(EARLY, 11, "root", 50)
        self.scheduler.add_to_resource_group(LATE, 12, "root", 50)
        self.scheduler.set_sched_config(
            {
                "fair_share": "true ALL",
                "fairshare_decay_time": f"{HALF_LIFE * 24}:00:00",
                "fairshare_decay_factor": 0.5,
            }
        )
        self.scheduler.fairshare.set_fairshare_usage(EARLY, USAGE)
        self.scheduler.run_scheduling_cycle()  # The first week begins when this is read.

    def test_usage_halves_each_week(self):
        """At noon each day, usage has been halved once for each whole week."""
        self.clock.jump(timedelta(hours=12))
        for day in range(30):
            self.assertEqual(self.usage(EARLY), USAGE / 2 ** (day // HALF_LIFE), f"on day {day}")
            self.clock.jump(timedelta(days=1))

    def test_missed_decays_are_made_up(self):
        """One cycle after a month without any halves usage four times."""
        self.clock.jump(timedelta(days=30))
        self.assertEqual(self.usage(EARLY), USAGE / 2 ** (30 // HALF_LIFE))

    def test_old_usage_is_forgiven(self):
        """The heavy user's job goes last, until that usage has decayed below the other's."""
        steady = 3000
        self.server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 1}, self.mom.shortname)
        self.clock.jump(timedelta(hours=12))
        for week in range(5):
            self.scheduler.run_scheduling_cycle()
            self.scheduler.fairshare.set_fairshare_usage(LATE, steady)
            first, second = (EARLY, LATE) if USAGE / 2**week < steady else (LATE, EARLY)

            # They are submitted the other way round, so that only fairshare explains the order.
            self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
            jids = {user: self.server.submit(Job(user)) for user in (second, first)}
            self.scheduler.run_scheduling_cycle()
            self.server.expect(JOB, {ATTR_state: "R"}, id=jids[first])
            self.server.expect(JOB, {ATTR_state: "Q"}, id=jids[second])
            self.server.delete(list(jids.values()), wait=True)
            self.clock.jump(timedelta(days=HALF_LIFE))

    def usage(self, user):
        """Return a user's usage after a cycle, which is when the scheduler decays it."""
        self.scheduler.run_scheduling_cycle()
        return self.scheduler.fairshare_tree.nodes[user].usage
