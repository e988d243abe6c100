"""The order in which workers get tests, and how many clusters work at once."""

from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.clusters.base import Clock
from ptl.utils.clusters.requirements import effective, shape
from ptl.utils.runner import room
from ptl.utils.runner.results.model import Case
from ptl.utils.runner.room import Room, footprint
from ptl.utils.runner.schedule import dispatch
from ptl.utils.runner.schedule.dispatch import Dispatcher
from ptl.utils.runner.schedule.planning import Planned, Venue

SHAPES = [shape(effective({"num_moms": count})) for count in (1, 2, 3)]
ONE, TWO, THREE = (Venue(topology, Clock()) for topology in SHAPES)
FAST, FAST_TWO = (Venue(topology, Clock(skips=True)) for topology in SHAPES[:2])
ALONE = Venue(ONE.topology, Clock(), alone=True)
PLENTY = 2**40


def planned(seconds, venue=ONE, suite="A"):
    where = {"clock": venue.clock, "alone": venue.alone}
    return Planned(Case(suite, "test"), venue.topology, "", False, [], 600, None, seconds, **where)


def drain(dispatcher, worker):
    return [test.estimate for test in iter(lambda: dispatcher.take(worker), None)]


def begin(dispatcher, worker, running=None, cost=0):
    """Join, and take one test."""
    venue = dispatcher.join(worker, running, cost)
    assert not venue or dispatcher.take(worker)
    return venue


def test_one_worker_keeps_the_order_within_each_shape():
    dispatcher = Dispatcher([planned(1), planned(50, TWO), planned(9), planned(3)], parallel=False)
    assert dispatcher.join("a", None, 0) == ONE
    assert drain(dispatcher, "a") == [1, 9, 3]
    assert dispatcher.join("a", ONE, 5) == TWO


def test_the_longest_go_first_but_a_worker_prefers_its_suite():
    tests = [planned(1), planned(60), planned(100), planned(70, suite="B")]
    dispatcher = Dispatcher(tests, parallel=True)
    dispatcher.join("a", None, 0)
    assert drain(dispatcher, "a") == [100, 60, 70, 1]


def test_a_shuffled_order_holds_for_several_workers():
    tests = [planned(1), planned(100, suite="B"), planned(60), planned(70, suite="B")]
    dispatcher = Dispatcher(tests, parallel=True, in_order=True)
    dispatcher.join("a", None, 0)
    assert drain(dispatcher, "a") == [1, 100, 60, 70]


def test_every_shape_gets_a_worker_and_the_rest_go_where_the_work_is():
    tests = [planned(5, THREE), planned(5, THREE), planned(30, TWO), *map(planned, [20] * 9)]
    dispatcher = Dispatcher(tests, parallel=True)
    assert [dispatcher.join(n, None, 0) for n in range(5)] == [ONE, TWO, THREE, ONE, ONE]


def test_no_cluster_is_started_for_less_work_than_its_start():
    dispatcher = Dispatcher([planned(2), planned(2)], parallel=True)
    assert dispatcher.join("a", None, 0) == ONE
    assert dispatcher.join("b", TWO, 10) is None
    assert dispatcher.join("b", TWO, 0.5) == ONE


def test_on_the_skipping_clock_each_worker_has_whole_suites_until_the_last():
    lengths = {"A": [9, 1], "B": [3, 4, 5], "C": [2]}
    tests = [planned(each, FAST, suite) for suite in lengths for each in lengths[suite]]
    dispatcher = Dispatcher(tests, parallel=True)
    assert [dispatcher.join(worker, None, 0) for worker in "ab"] == [FAST, FAST]
    assert [dispatcher.take(worker).estimate for worker in "ab"] == [5, 9]
    assert drain(dispatcher, "b") == [1, 2, 4, 3]


def test_a_rerun_starts_at_once_and_the_next_has_its_cluster():
    tests = [planned(5, FAST) for _ in range(9)]
    dispatcher = Dispatcher(tests, parallel=True, room=Room(2, 2, PLENTY))
    assert [begin(dispatcher, worker) for worker in "abcde"] == [FAST, FAST, None, None, None]
    for _ in range(3):
        dispatcher.add(planned(180))
    assert [begin(dispatcher, worker) for worker in "cde"] == [ONE, ONE, None]
    assert drain(dispatcher, "c") == [180]
    assert dispatcher.join("c", ONE, 5) is None
    assert [dispatcher.in_the_way(venue) for venue in (ONE, FAST)] == [False, True]
    dispatcher.add(planned(180, TWO))
    assert dispatcher.join("c", ONE, 5) is None  # "e" has no cluster to lose
    dispatcher.add(planned(180))
    assert drain(dispatcher, "d") == [180]
    dispatcher.add(planned(180))
    assert dispatcher.join("d", None, 5) == TWO
    assert (begin(dispatcher, "e"), begin(dispatcher, "c", ONE, 5)) == (None, ONE)


def test_an_idle_cluster_gives_its_memory_to_one_that_is_needed():
    memory = footprint(ONE.topology) + footprint(TWO.topology)
    dispatcher = Dispatcher([planned(5, FAST)], parallel=True, room=Room(1, 5, memory))
    assert [begin(dispatcher, "a"), begin(dispatcher, "b"), begin(dispatcher, "c", ONE)] == [
        FAST,
        None,
        None,
    ]
    dispatcher.add(planned(9, TWO))
    assert (begin(dispatcher, "b"), dispatcher.in_the_way(ONE)) == (None, True)
    assert begin(dispatcher, "c") == TWO


def test_timings_are_taken_when_nothing_else_runs():
    tests = [planned(99, ALONE), planned(99, ALONE), planned(1, FAST)]
    dispatcher = Dispatcher(tests, parallel=True, room=Room(2, 2, PLENTY))
    assert [begin(dispatcher, worker) for worker in "abab"] == [FAST, None, ALONE, None]


def test_each_machine_has_its_own_room_and_is_alone_for_its_timings():
    tests = [planned(99, ALONE), planned(99, ALONE), planned(1, FAST)]
    dispatcher = Dispatcher(tests, parallel=True, elastic=True)
    for worker, machine in zip("abcd", "xxyy", strict=True):
        dispatcher.place(worker, machine, Room(2, 2, PLENTY))
    assert [begin(dispatcher, worker) for worker in "abcd"] == [FAST, None, ALONE, None]
    dispatcher.add(planned(5))
    assert [begin(dispatcher, worker) for worker in "db"] == [None, ONE]


def test_an_idle_worker_stays_for_what_a_lost_one_gives_back():
    dispatcher = Dispatcher([planned(5)], parallel=True, elastic=True)
    assert [begin(dispatcher, worker) for worker in "ab"] == [ONE, None]
    with mock.patch.object(dispatch, "_NAP_SECONDS", 0):
        assert dispatcher.wait("b")
    dispatcher.add(planned(5))
    dispatcher.leave("a")
    assert not dispatcher.done and begin(dispatcher, "b", cost=99) == ONE
    assert dispatcher.join("b", ONE, 0) is None
    assert dispatcher.done and not dispatcher.wait("b")


def test_a_container_has_only_its_share(tmp_path, monkeypatch):
    monkeypatch.setattr(room, "_CGROUP", tmp_path)
    monkeypatch.setattr(room.os, "sched_getaffinity", lambda pid: range(64))
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert room.measure("private", True).skipping > 64
    (tmp_path / "cpu.max").write_text("150000 100000\n")
    assert room.measure("private", True).memory < 8e9
    (tmp_path / "memory.max").write_text("1000\n")
    found = room.measure("sandbox", False)
    assert (found.skipping, found.real, found.memory) == (0, 4, 750)


@mock.patch.object(dispatch, "_NAP_SECONDS", 0)
@given(
    st.lists(st.tuples(st.integers(0, 99), st.sampled_from([ONE, THREE, FAST, FAST_TWO, ALONE]))),
    st.integers(1, 5),
    st.integers(0, 50),
    st.none() | st.builds(Room, st.integers(1, 2), st.integers(1, 2), st.integers(0, 2**30)),
    st.randoms(use_true_random=True),
)
def test_each_test_is_dealt_once_to_its_venue_within_the_room(specs, count, cost, limits, random):
    tests = [planned(*spec) for spec in specs]
    dispatcher = Dispatcher(tests, parallel=count > 1, room=limits)
    clusters, serving, dealt = dict.fromkeys(range(count)), {}, []
    for _ in range(20_000):
        if not clusters:
            break
        worker = random.choice(list(clusters))
        if worker in serving and (test := dispatcher.take(worker)):
            assert test.venue == serving[worker]
            dealt.append(test)
            if test.clock.skips and random.random() < 0.3:
                tests.append(planned(9, Venue(test.topology, Clock())))
                dispatcher.add(tests[-1], urgent=random.random() < 0.3)
            continue
        serving.pop(worker, None)
        if venue := dispatcher.join(worker, clusters[worker], cost * bool(clusters[worker])):
            serving[worker] = clusters[worker] = venue
        elif clusters[worker] and dispatcher.in_the_way(clusters[worker]):
            clusters[worker] = None
        elif not dispatcher.wait(worker):
            del clusters[worker]
        if limits:
            skipping = sum(venue.clock.skips for venue in serving.values())
            assert skipping <= limits.skipping and len(serving) - skipping <= limits.real
            assert len(serving) == 1 or ALONE not in serving.values()
    assert not clusters
    assert sorted(dealt, key=tests.index) == tests
