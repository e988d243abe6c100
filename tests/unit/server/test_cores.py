"""A test answers for its own core files, and not for an earlier test's."""

import pytest

from ptl.lib.cluster.crashes import new_cores


@pytest.mark.parametrize(
    "after, new",
    [
        ({"core": 9}, []),
        ({"core_0001": 9}, []),
        ({"core_0001": 9, "core": 9}, ["core_0001"]),
        ({"core_0001": 9, "core_0002": 9}, ["core_0002"]),
        ({"core.7": 8}, ["core.7"]),
        ({"core": 8}, ["core"]),
        ({"core": 8, "core_0001": 9}, ["core"]),
    ],
)
def test_a_renamed_core_is_not_new(after, new):
    assert new_cores({"core": 9}, after) == new
