"""Prime time, non-prime time and holidays."""

import datetime as dt

from ptl.utils.pbs_testsuite import *

#: A jump ends this long before an event, so that PBS reaches it by its own timers.
RUN_UP = dt.timedelta(seconds=5)
STRIDE = dt.timedelta(hours=4)
#: The prefixes are those of ``sched_config``.
PRIME, NON_PRIME = "p_day", "np_night"


@tags("sched", "clock")
@requirements(timezone="Europe/Berlin")
class TestPrimeTime(PBSTestSuite):
    """Prime time is from 06:00 to 17:30 on weekdays, but for Monday 17 May 2027."""

    def setUp(self):
        super().setUp()
        self.scheduler.holidays_set_year("2027")
        self.scheduler.holidays_set_day("weekday", "0600", "1730")
        self.scheduler.holidays_set_day("saturday", "none", "all")
        self.scheduler.holidays_set_day("sunday", "none", "all")
        self.scheduler.holidays_add_holiday("137 May 17 Whit Monday")
        # The change of period starts no cycle, so a job starts in the next one that is due.
        self.server.manager(MGR_CMD_SET, SCHED, {"scheduler_iteration": 5}, id="default")
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        for name in (PRIME, NON_PRIME):
            settings = {"queue_type": "execution", "enabled": True, "started": True}
            self.server.manager(MGR_CMD_CREATE, QUEUE, settings, id=name)

    @requirements(start_time="2027-05-13 05:00")
    def test_weekday(self):
        """On a Thursday, each queue's job waits for its own period."""
        self.check_start(self.submit(PRIME), dt.datetime(2027, 5, 13, 6))
        self.check_start(self.submit(NON_PRIME), dt.datetime(2027, 5, 13, 17, 30))
        self.check_start(self.submit(PRIME), dt.datetime(2027, 5, 14, 6))

    @requirements(start_time="2027-05-14 18:00")
    def test_weekend_and_holiday(self):
        """From Friday evening to Tuesday morning, only non-prime jobs run."""
        waiting = self.submit(PRIME)
        for day in (15, 16, 17):
            noon = dt.datetime(2027, 5, day, 12)
            self.jump_to(noon)
            self.assertEqual(self.start_of(self.submit(NON_PRIME)), noon)
        self.check_start(waiting, dt.datetime(2027, 5, 18, 6))

    def submit(self, queue):
        job = Job(attrs={ATTR_queue: queue})
        job.set_sleep_time(1)
        return self.server.submit(job)

    def check_start(self, jid, moment):
        """The job is held back for want of its period, and starts in that period's first minute."""
        self.server.expect(JOB, {ATTR_comment: (MATCH_RE, "primetime only")}, id=jid)
        self.jump_to(moment - RUN_UP)
        self.assertEqual(self.start_of(jid), moment)

    def start_of(self, jid):
        """Wait for a job to finish, and return the minute in which it started."""
        self.server.expect(JOB, {ATTR_state: "F", ATTR_exit_status: 0}, id=jid, extend="x")
        [status] = self.server.status(JOB, ATTR_stime, id=jid, extend="x")
        return dt.datetime.strptime(status[ATTR_stime], "%c").replace(second=0)

    def jump_to(self, moment):
        """Nothing happens during a jump, so stop on the way for cycles that could start a job."""
        while (left := moment - dt.datetime.now()) > dt.timedelta(0):
            self.scheduler.run_scheduling_cycle()
            self.clock.jump(min(left, STRIDE))
