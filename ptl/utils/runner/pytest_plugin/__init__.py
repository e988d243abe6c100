"""PTL's pytest plugin.

pytest loads this file in every project on the machine. So it imports nothing else of PTL, and
changes nothing, unless a kind of cluster is chosen.
"""

from __future__ import annotations

import sys
from typing import Any

import pytest

_KINDS = ("sandbox", "private", "existing")
_NO_CLUSTER = (
    f"This test needs a PBS cluster: give --ptl-cluster {' or '.join(_KINDS)}, "
    "or set ptl_cluster in pytest's configuration."
)
#: The flags that ``pbs_benchpress`` has without ``ptl-``, by the name of their setting.
SETTINGS: dict[str, dict[str, Any]] = {
    "platform": {"choices": ("linux", "craysim"), "help": "for a sandbox or a private cluster"},
    "pbs_exec": {"metavar": "FOLDER", "help": "the PBS that private clusters run"},
    "site": {"metavar": "SNAPSHOT", "help": "make each private cluster a clone of this site"},
    "clock": {"choices": ("skip", "real"), "help": "a private cluster's clock (default: skip)"},
    "mock_mom": {"action": "store_true", "help": "use MoMs that run no job scripts"},
    "use_current_setup": {"action": "store_true", "help": "test on the cluster's own setup"},
    "force": {"action": "store_true", "help": "use a cluster that holds other people's jobs"},
    "strict": {"action": "store_true", "help": "fail the tests whose pass is doubtful"},
    "max_wait": {"type": float, "metavar": "SECONDS", "help": "cap every wait"},
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ptl", "PBS Test Lab")
    group.addoption("--ptl-cluster", choices=_KINDS, help="run PTL's tests on this kind of cluster")
    group.addoption(
        "--ptl-param", action="append", default=[], metavar="PAIRS", help="as pbs_benchpress -p"
    )
    for name, details in SETTINGS.items():
        group.addoption(f"--ptl-{name.replace('_', '-')}", **details)
    parser.addini("ptl_cluster", "the default for --ptl-cluster")


def pytest_configure(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin("ptl-guest"):
        return
    kind = config.getoption("ptl_cluster") or config.getini("ptl_cluster")
    if kind in _KINDS:
        from ptl.utils.runner.pytest_plugin.items import Plugin

        config.pluginmanager.register(Plugin(config, kind), "ptl-cluster")
    elif kind:
        raise pytest.UsageError(f"ptl_cluster = {kind}: expected {' or '.join(_KINDS)}")
    elif any(config.getoption(f"ptl_{name}") for name in (*SETTINGS, "param")):
        raise pytest.UsageError("the other --ptl options need --ptl-cluster")


def is_suite(candidate: object) -> bool:
    """Return whether this is a PTL suite's class, without importing PTL to find out."""
    base = getattr(sys.modules.get("ptl.utils.suite.case"), "PBSTestSuite", ())
    return isinstance(candidate, type) and issubclass(candidate, base)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """As a plain unittest case, a suite would reset this machine's PBS unasked."""
    if is_suite(getattr(item, "cls", None)):
        pytest.fail(_NO_CLUSTER, pytrace=False)


@pytest.fixture
def pbs_cluster(pytestconfig: pytest.Config) -> Any:
    """A PBS cluster that has just been reset, with what a suite has: server, scheduler, moms."""
    guest = pytestconfig.pluginmanager.get_plugin("ptl-guest")
    if guest is not None:
        return guest.suite
    if pytestconfig.pluginmanager.has_plugin("ptl-cluster"):
        pytest.fail("Name pbs_cluster as an argument of the test or of a fixture.", pytrace=False)
    pytest.fail(_NO_CLUSTER, pytrace=False)
