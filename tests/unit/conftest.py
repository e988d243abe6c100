"""Settings shared by the framework's tests."""

import pytest
from hypothesis import settings

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.current import use

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def context():
    """The context of a cluster that is new for each test, and is the current one."""
    cluster = use(Cluster())
    yield cluster.context
    cluster.context.run.endings.close()
    cluster.close()
