"""The order in which workers get tests."""

from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.clusters.requirements import effective, shape
from ptl.utils.runner.results.model import Case
from ptl.utils.runner.schedule.dispatch import Dispatcher
from ptl.utils.runner.schedule.planning import Planned

ONE, TWO, THREE = (shape(effective({"num_moms": count})) for count in (1, 2, 3))


def planned(seconds, topology=ONE, suite="A"):
    return Planned(Case(suite, "test"), topology, "", False, [], 600, None, seconds)


def drain(dispatcher, topology, suite=None):
    taken = []
    while test := dispatcher.take(topology, suite):
        taken.append(test.estimate)
        suite = test.case.suite
    return taken


def test_one_worker_keeps_the_order_within_each_shape():
    dispatcher = Dispatcher([planned(1), planned(50, TWO), planned(9), planned(3)], parallel=False)
    assert dispatcher.join(None, 0) == ONE
    assert drain(dispatcher, ONE) == [1, 9, 3]
    assert dispatcher.join(ONE, 5) == TWO


def test_the_longest_go_first_but_a_worker_prefers_its_suite():
    tests = [planned(1), planned(60), planned(100, suite="B"), planned(70, suite="B")]
    dispatcher = Dispatcher(tests, parallel=True)
    assert drain(dispatcher, dispatcher.join(None, 0), "A") == [60, 100, 70, 1]


def test_a_shuffled_order_holds_for_several_workers():
    tests = [planned(1), planned(100, suite="B"), planned(60), planned(70, suite="B")]
    dispatcher = Dispatcher(tests, parallel=True, in_order=True)
    assert drain(dispatcher, dispatcher.join(None, 0), "B") == [1, 100, 60, 70]


def test_every_shape_gets_a_worker_and_the_rest_go_where_the_work_is():
    tests = [planned(5, THREE), planned(5, THREE), planned(30, TWO), *map(planned, [20] * 9)]
    dispatcher = Dispatcher(tests, parallel=True)
    assert [dispatcher.join(None, 0) for _ in range(5)] == [ONE, TWO, THREE, ONE, ONE]


def test_no_cluster_is_started_for_less_work_than_its_start():
    dispatcher = Dispatcher([planned(2), planned(2)], parallel=True)
    assert dispatcher.join(None, 0) == ONE
    assert dispatcher.join(TWO, 10) is None
    assert dispatcher.join(TWO, 1) == ONE


@given(
    st.lists(st.tuples(st.integers(0, 99), st.sampled_from([ONE, TWO, THREE]))),
    st.integers(1, 5),
    st.integers(0, 50),
    st.randoms(),
)
def test_each_test_is_dealt_once_to_a_cluster_of_its_shape(specs, count, cost, random):
    tests = [planned(*spec) for spec in specs]
    dispatcher = Dispatcher(tests, parallel=count > 1)
    serving = {worker: dispatcher.join(None, 0) for worker in range(count)}
    dealt = []
    while busy := [worker for worker, topology in serving.items() if topology]:
        worker = random.choice(busy)
        if test := dispatcher.take(serving[worker], None):
            assert test.topology == serving[worker]
            dealt.append(test)
        else:
            serving[worker] = dispatcher.join(serving[worker], cost)
    assert sorted(dealt, key=tests.index) == tests
