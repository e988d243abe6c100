"""One test's leaked counts never reach the next."""

from unittest import mock

import pytest

from ptl.lib.daemons.server import Server

EMPTY = {"id": "h1", "total_jobs": "0", "state_count": "Queued:0 Running:0"}


@pytest.mark.parametrize(
    ("status", "restarts"),
    [
        ({"resources_assigned.ncpus": "0", "resources_assigned.mem": "0kb"}, False),
        ({"resources_assigned.ncpus": "1"}, True),
        ({"state_count": "Queued:0 Running:3"}, True),
        ({"resources_assigned.ncpus": "1", "total_jobs": "1"}, False),
    ],
)
def test_an_empty_server_that_counts_something_is_restarted(status, restarts):
    server = mock.Mock(**{"_look.return_value": [EMPTY | status]})
    Server._recount_jobs(server)
    assert server.restart.called == restarts
