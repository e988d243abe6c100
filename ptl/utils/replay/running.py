"""Replaying a workload under several scenarios, side by side."""

import contextlib
import queue
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from ptl.utils.replay import playing
from ptl.utils.replay.journal import Journal
from ptl.utils.replay.orders import FAILED, News, ReplayError
from ptl.utils.replay.playing import Play
from ptl.utils.replay.report.run import INTERRUPTED, Run
from ptl.utils.replay.scenario import Scenario
from ptl.utils.replay.workload.model import Workload
from ptl.utils.site.model import Site

#: Does what ``playing.play`` does, here or elsewhere.
Player = Callable[[Play, Callable[[], bool]], Iterator[News]]


def journals(
    site: Site,
    workload: Workload,
    scenarios: Sequence[Scenario],
    folder: Path,
    cycle: int = 0,
    pbs_exec: str | None = None,
) -> list[Journal]:
    """Return a new journal for each scenario."""
    site = _with_users(site, workload)
    _drop_later_reservations(site, workload)
    plays = (
        Play(each, each.site(site), each.workload(workload), each.pbs_exec or pbs_exec, cycle)
        for each in scenarios
    )
    return [Journal(play, folder) for play in plays]


def _with_users(original: Site, workload: Workload) -> Site:
    """Return the site with the workload's users, in the groups that their jobs show they had."""
    site = original.copy()
    for job in workload.jobs:
        site.add_user(job.user, filter(None, [job.group]))
    entered = {(job.user, name) for job in workload.jobs for name in job.route or [job.queue]}
    for user, name in sorted(entered):
        queue = site.queues.get(name, {})
        named = [group.strip().lstrip("+") for group in queue.get("acl_groups", "").split(",")]
        allowed = [group for group in named if group and not group.startswith("-")]
        guarded = queue.get("acl_group_enable", "").lower().startswith("t")
        if guarded and not set(allowed) & set(site.users[user]):
            site.add_user(user, allowed[:1])
    return site


def _drop_later_reservations(site: Site, workload: Workload) -> None:
    """Keep a reservation from holding back jobs that began before anyone had asked for it."""
    for name, reservation in list(site.reservations.items()):
        try:
            made = datetime.strptime(reservation.get("ctime", ""), "%a %b %d %H:%M:%S %Y")
        except ValueError:
            continue
        if made.replace(tzinfo=ZoneInfo(workload.timezone)).timestamp() > workload.start:
            if int(reservation.get("reserve_start", 0)) > workload.end:
                del site.reservations[name]
                why = "it was made after the period began, for a time after its end"
            else:
                why = "it is there from the period's start, though it was made later"
            site.omit(f"reservation {name}", why)


@contextlib.contextmanager
def _interruptible(stop: threading.Event) -> Iterator[None]:
    """Have Ctrl-C and the like set ``stop``, so that no news is lost on its way to a file."""
    signals = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    with contextlib.ExitStack() as stack:
        for number in signals * (threading.current_thread() is threading.main_thread()):
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield


def fill(
    journals: Sequence[Journal],
    at_once: int = 1,
    player: Player = playing.play,
    show: Callable[[Journal], None] = lambda journal: None,
) -> None:
    """Play each journal's scenario. If the baseline, the first, fails, raise ``ReplayError``."""
    stop = threading.Event()
    heard: queue.SimpleQueue[tuple[Journal, News] | None] = queue.SimpleQueue()

    def follow(journal: Journal) -> None:
        try:
            unbegun = [News(status=INTERRUPTED, detail="It was interrupted.")]
            for news in unbegun if stop.is_set() else player(journal.play, stop.is_set):
                if news.status == FAILED and journal is journals[0]:
                    stop.set()
                heard.put((journal, news))
        finally:
            heard.put(None)

    with _interruptible(stop), ThreadPoolExecutor(at_once) as pool:
        followers = [pool.submit(follow, journal) for journal in journals]
        try:
            for _ in followers:
                while item := heard.get():
                    item[0].add(item[1])
                    show(item[0])
        finally:
            stop.set()
    for follower in followers:
        follower.result()
    if journals[0].sum.status == FAILED:
        raise ReplayError(journals[0].sum.detail)


def runs(journals: Sequence[Journal]) -> list[Run]:
    """Return the results of those that began."""
    return [journal.run(journals[0]) for journal in journals if journal.sum.time]


def replay(
    site: Site, workload: Workload, scenarios: Sequence[Scenario], folder: Path, cycle: int = 0
) -> list[Run]:
    """Replay each scenario in turn, into ``folder/NAME/accounting``."""
    made = journals(site, workload, scenarios, folder, cycle)
    fill(made)
    for journal in made:
        if journal.sum.status == FAILED:
            raise ReplayError(journal.sum.detail)
        if journal.sum.status == INTERRUPTED:
            raise KeyboardInterrupt
    return runs(made)
