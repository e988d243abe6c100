"""One test's leaked counts never reach the next."""

from unittest import mock

import pytest

from ptl.lib.cluster.reset.repairs import recount

EMPTY = {"id": "h1", "total_jobs": "0", "state_count": "Queued:0 Running:0"}


@pytest.mark.parametrize(
    ("status", "restarts"),
    [
        ({"resources_assigned.ncpus": "0", "resources_assigned.mem": "0kb"}, False),
        ({"resources_assigned.ncpus": "1"}, True),
        ({"state_count": "Queued:0 Running:3"}, True),
        ({"total_jobs": "1"}, True),
    ],
)
def test_an_empty_server_that_counts_something_is_restarted(context, status, restarts):
    server = server_with(context, status)
    recount(server)
    assert server.restart.called == restarts
    assert ["restart-server" in doubt for doubt in context.run.doubts] == [True] * restarts


def server_with(context, status, jobs=()):
    context.options.max_wait = 0
    server = mock.Mock(context=context, **{"connection.look.return_value": [EMPTY | status]})
    server.connection.every_job().return_value = jobs
    return server


def test_a_server_that_lists_a_job_is_left_alone(context):
    status = {"resources_assigned.ncpus": "1", "total_jobs": "1"}
    server = server_with(context, status, jobs=[{"id": "0.h1"}])
    recount(server)
    assert not server.restart.called


def test_a_reset_does_not_blame_the_test_that_is_about_to_run(context):
    server = server_with(context, {"resources_assigned.ncpus": "1"})
    with context.run.doing("reset"):
        recount(server)
    assert (server.restart.called, context.run.doubts) == (True, [])


@pytest.mark.parametrize(
    ("names", "restarts"),
    [("restart-server", False), ("wake-mom:repairs", False), ("nudges", True)],
)
def test_an_intervention_can_be_switched_off(context, names, restarts):
    context.options.params["no-interventions"] = names
    server = server_with(context, {"resources_assigned.ncpus": "1"})
    recount(server)
    assert server.restart.called == restarts
