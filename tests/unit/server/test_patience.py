"""When PTL looks, and for how long, on a clock that moves only when it is slept on."""

import itertools
import time
from types import SimpleNamespace

import pytest

from ptl.lib.cluster.logs import LogFolder, LogView
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.waiting.delivery import Delivery
from ptl.lib.cluster.waiting.lines import Search
from ptl.lib.core.errors import PtlLogMatchError
from ptl.lib.core.waiting import give_time, looks, wait_until
from ptl.lib.formats.logs import day_name
from ptl.lib.hosts.local import LocalHost


class World:
    """A clock, and a log whose lines appear when their time has come."""

    def __init__(self, path, context):
        self.now = 1000.0
        self.file = path / day_name(time.time())
        self.context = context
        self.due = []
        self.settling = SimpleNamespace(wait=lambda starts: self.sleep(0.2))
        (path / "20000101").write_text("01/01/2000 09:00:00;long ago\n")
        self.write("an earlier test's line")
        folder = LogFolder(LocalHost("h1"), str(path))
        self.log = LogView(folder, folder.days())

    def sleep(self, seconds):
        self.now += seconds
        while self.due and self.due[0][0] <= self.now:
            self.write(self.due.pop(0)[1])

    def write(self, text):
        with self.file.open("a") as file:
            file.write(f"{time.strftime('%m/%d/%Y %H:%M:%S')};{text}\n")

    def after(self, seconds, text):
        self.due.append((self.now + seconds, text))

    def search(self, text, allmatch=False):
        return Search(
            self.context, self.settling, self.log, text, None, 50, True, allmatch, False, None, None
        )


@pytest.fixture
def world(tmp_path, context, monkeypatch):
    made = World(tmp_path, context)
    monkeypatch.setattr(time, "monotonic", lambda: made.now)
    monkeypatch.setattr(time, "sleep", made.sleep)
    return made


def test_only_a_wait_for_what_must_come_raises(world):
    assert give_time(list, 1) == []
    with pytest.raises(LookupError):
        wait_until(list, 1, LookupError)


def test_looks_stay_frequent_in_a_long_wait(world):
    assert max(later - sooner for sooner, later in itertools.pairwise(looks(60))) < 0.11


def test_slow_looks_leave_pbs_as_long_and_the_last_begins_after_the_deadline(world):
    began = []
    for waited in looks(5):
        began.append(waited)
        world.sleep(2)
    assert began == [0, 4, 6]


def test_absence_is_judged_once_pbs_has_had_time_to_act(world):
    world.after(0.1, "Job Run")
    with pytest.raises(PtlLogMatchError):
        world.search("Job Run").absent()


def test_so_is_a_list_of_all_matches(world):
    world.write("Job Run")
    world.after(0.1, "Job Run")
    assert len(world.search("Job Run", allmatch=True).present(5, 0.5)) == 2


def test_this_tests_line_is_waited_for_before_an_earlier_one_will_do(world):
    world.after(2, "this test's line")
    assert world.search("test's line").present(20, 0.5)[1].endswith(";this test's line")
    assert world.context.run.doubts == []


def test_a_daemon_whose_last_process_goes_is_not_waited_for(world):
    daemon, began = Daemon(world.context, "localhost", "pbs.conf"), world.now
    daemon.ready, daemon.instances = lambda: False, lambda: world.now < began + 10
    assert not daemon.is_up(180)
    assert 10 < world.now - began < 13


def test_an_earlier_day_does_not_count(world):
    with pytest.raises(PtlLogMatchError):
        world.search("long ago").present(2, 0.5)


def test_a_watch_sees_only_what_follows_it(world):
    world.write("hook sent first")
    lines = world.log.from_now()
    world.write("hook sent again")
    assert [line.partition(";")[2] for line in lines("hook sent")] == ["hook sent again"]


def test_a_hook_is_delivered_only_when_the_server_says_that_it_succeeded(world):
    nodes = SimpleNamespace(look=lambda *_, **__: [{"state": "free", "Mom": "h1.site"}])
    server = SimpleNamespace(log=world.log, context=world.context, connection=nodes)
    delivery = Delivery(server, "a.PY")
    world.write("failed to copy hook file /hooks/a.PY to h1.site:15002")
    with pytest.raises(PtlLogMatchError, match="to h1"):
        delivery.wait()
    world.after(1, "successfully sent hook file /hooks/a.PY to h1.site:15002")
    delivery.wait()
