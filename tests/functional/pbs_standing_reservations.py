"""A week of a daily reservation, across a change of daylight-saving time."""

import datetime as dt
import time

from ptl.utils.pbs_testsuite import *

ZONE = "America/New_York"
DAYS = 7
LENGTH = dt.timedelta(minutes=30)
#: A jump ends this long before an event, so that PBS reaches it by its own timers.
RUN_UP = dt.timedelta(seconds=5)


@tags("reservations", "clock")
@requirements(timezone=ZONE)
class TestStandingReservations(PBSTestSuite):
    """A rule recurs in local time (RFC 2445), so one day of these weeks is not 24 hours long."""

    @requirements(start_time="2027-03-11 08:00")
    def test_clocks_go_forward(self):
        """Sunday's occurrence begins 23 hours after Saturday's."""
        self.check_week(dt.datetime(2027, 3, 11, 9))

    @requirements(start_time="2027-11-04 08:00")
    def test_clocks_go_back(self):
        """Sunday's occurrence begins 25 hours after Saturday's."""
        self.check_week(dt.datetime(2027, 11, 4, 9))

    def check_week(self, first):
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        request = {
            ATTR_resv_start: int(first.timestamp()),
            ATTR_resv_end: int((first + LENGTH).timestamp()),
            ATTR_resv_rrule: f"FREQ=DAILY;COUNT={DAYS}",
            ATTR_resv_timezone: ZONE,
        }
        rid = self.server.submit(Reservation(attrs=request))
        for day in range(DAYS):
            # A datetime with no zone is the cluster's local time, and adding days keeps its hour.
            start = first + dt.timedelta(days=day)
            occurrence = {
                "reserve_state": (MATCH_RE, "RESV_CONFIRMED"),
                "reserve_index": day + 1,
                "reserve_start": start.ctime(),
                "reserve_end": (start + LENGTH).ctime(),
            }
            self.server.expect(RESV, occurrence, id=rid)
            job = Job(attrs={ATTR_queue: rid.split(".")[0]})
            job.set_sleep_time(1)
            jid = self.server.submit(job)

            self.jump_to(start - RUN_UP)
            self.server.expect(JOB, {ATTR_state: "F", ATTR_exit_status: 0}, id=jid, extend="x")
            [status] = self.server.status(JOB, ATTR_stime, id=jid, extend="x")
            began = dt.datetime.strptime(status[ATTR_stime], "%c")
            self.assertEqual(began.replace(second=0), start)
            self.jump_to(start + LENGTH)
        # The last occurrence takes the reservation with it.
        self.server.expect(RESV, ATTR_queue, op=UNSET, id=rid)

    def jump_to(self, moment):
        self.clock.jump(moment.timestamp() - time.time())
