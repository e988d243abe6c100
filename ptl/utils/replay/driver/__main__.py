"""Reads pickled ``Orders``, and writes ``News``."""

import gc
import json
import pickle
import sys
import time

from ptl.lib.cluster.clock import SkippingClock
from ptl.utils.replay.driver.health import Crash
from ptl.utils.replay.driver.jobs import Jobs
from ptl.utils.replay.driver.mom import Mom
from ptl.utils.replay.driver.pacing import Pacer
from ptl.utils.replay.driver.pbs import Pbs, Refused
from ptl.utils.replay.driver.setting_up import set_up
from ptl.utils.replay.orders import FAILED, News, Orders, ReplayError
from ptl.utils.replay.report.run import COMPLETE, CRASHED


def _send(news: News) -> None:
    print(json.dumps({name: value for name, value in vars(news).items() if value}), flush=True)


def drive(orders: Orders) -> None:
    """Play a workload."""
    pbs, first = Pbs(), News()
    try:
        with SkippingClock().running():
            setup = set_up(pbs, orders, first)
        if time.time() > min([orders.workload.start, *(j.arrival for j in orders.workload.jobs)]):
            raise ReplayError("the cluster was not ready by the time of the first job")
    except (ReplayError, Refused) as error:
        _send(News(status=FAILED, detail=str(error)))
        return
    mom = Mom(pbs)
    jobs = Jobs(pbs, orders, setup, mom, first)
    gc.freeze()

    def tell(now: int) -> None:
        jobs.news.time = now
        _send(jobs.news)
        jobs.news = News()

    pacer = Pacer(pbs, orders, setup, mom, jobs, tell)
    tell(pacer.now)
    try:
        try:
            waiting = pacer.play()
        except (ConnectionError, Refused):
            pacer.check()
            raise
        jobs.news.waiting, jobs.news.status = waiting, COMPLETE
    except Crash as crash:
        jobs.news.status, jobs.news.detail = CRASHED, str(crash)
    jobs.news.notes += jobs.notes()
    tell(pacer.now)


if __name__ == "__main__":
    drive(pickle.load(sys.stdin.buffer))
