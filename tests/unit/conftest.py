"""Settings shared by the framework's tests."""

import compileall

import pytest
from hypothesis import settings

import ptl
from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.current import use

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Compile PTL once: the tests start it in hundreds of processes, which may cache nothing."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(ptl.__path__[0], quiet=2)


@pytest.fixture(autouse=True)
def context():
    """The context of a cluster that is new for each test, and is the current one."""
    cluster = use(Cluster())
    yield cluster.context
    cluster.context.run.endings.close()
    cluster.close()
