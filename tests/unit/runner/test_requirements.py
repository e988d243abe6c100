"""``@requirements``: its values, the clusters that they shape, and the reasons to skip."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.clusters import providers
from ptl.utils.clusters.base import ROLES
from ptl.utils.clusters.requirements import (
    PLACEMENT_FLAGS,
    REQUIREMENTS_INFO,
    effective,
    misspelt,
    shape,
    unmet,
)
from ptl.utils.runner.inputs import parse_params
from ptl.utils.runner.select.collection import Test
from ptl.utils.suite import decorators
from ptl.utils.suite.decorators import requirements

STATED = st.fixed_dictionaries(
    {},
    optional={f"num_{role}": st.integers(1, 4) for role in ROLES}
    | dict.fromkeys(PLACEMENT_FLAGS, st.booleans()),
).filter(lambda stated: not (stated.get("mom_on_server") and stated.get("no_mom_on_server")))


def cluster(text):
    return providers.topology_of(providers.role_params(parse_params([text]), existing=False))


@given(STATED)
def test_a_shaped_cluster_meets_its_requirements(stated):
    wanted = effective(stated)
    assert unmet(wanted, shape(wanted), mock_mom=False) == []


@given(STATED, STATED)
def test_the_suggested_hosts_meet_the_requirements(stated, other):
    wanted = effective(stated)
    if reasons := unmet(wanted, shape(effective(other)), mock_mom=False):
        assert unmet(wanted, cluster(reasons[-1].split()[1]), mock_mom=False) == []


@pytest.mark.parametrize(
    ("stated", "hosts"),
    [
        ({}, "servers=1,moms=1,comms=1,clients=1"),
        ({"num_moms": 2, "num_comms": 2}, "servers=1,moms=1:2,comms=1:3,clients=1"),
        ({"no_mom_on_server": True, "num_clients": 2}, "servers=1,moms=2,comms=1,clients=1:3"),
        ({"no_comm_on_mom": False}, "servers=1,moms=1:2,comms=1:2,clients=1"),
        ({"num_servers": 2, "mom_on_server": True}, "servers=1:2,moms=1:2,comms=1,clients=1"),
    ],
)
def test_the_smallest_cluster_is_built(stated, hosts):
    assert str(shape(effective(stated))).replace("ptl0", "") == hosts


@pytest.mark.parametrize(
    ("stated", "hosts", "reason"),
    [
        ({"num_moms": 2}, "servers=h1@/etc/alt.conf,moms=h2:h3", None),
        ({"num_moms": 2}, "moms=node1:node10", None),
        ({"num_moms": 2}, "moms=10.0.0.1:10.0.0.2", None),
        ({"num_moms": 2}, "moms=h1:H1.example.org", "num_moms=2, found 1"),
        ({"num_moms": 2}, "moms=h1:h2,nomom=h1", "num_moms=2, found 1"),
        ({"num_clients": 2}, "clients=a:b", None),
        ({"mom_on_server": True}, "servers=a:b,moms=a", "no MoM on the server's host b"),
        ({"no_mom_on_server": True}, "servers=a:b,moms=b:c", "a MoM on the server's host b"),
        ({"no_comm_on_server": True}, "server=a", "a comm on the server's host a"),
        ({}, "server=a,moms=a:b,comms=a", None),
        ({}, "server=a,moms=a:b,comms=a:b", "a comm on the MoM host b"),
        ({"no_comm_on_mom": False}, "server=a", "no comm on a MoM host"),
        ({"mock_mom": True}, "server=a", "give --mock-mom"),
    ],
)
def test_a_given_cluster_is_judged(stated, hosts, reason):
    reasons = unmet(effective(stated), cluster(hosts), mock_mom=False)
    assert reason in reasons[0] if reason else reasons == []


def test_every_unmet_requirement_is_named():
    wanted = effective({"num_moms": 2, "no_mom_on_server": True, "mock_mom": False})
    assert unmet(wanted, cluster("server=h1"), mock_mom=True) == [
        "wants num_moms=2, found 1",
        "wants no_mom_on_server=True, found a MoM on the server's host h1",
        "-p servers=h1,moms=HOST2:HOST3,comms=h1,clients=h1 would do",
        "wants mock_mom=False, found mock MoMs: leave out --mock-mom",
    ]


def test_a_host_keeps_its_own_conf_file():
    topology = cluster("servers=h1@/etc/alt.conf,moms=h2")
    assert topology.servers == topology.comms == ("h1",)
    assert (topology.conf_file("h1"), topology.conf_file("h2")) == ("/etc/alt.conf", None)


@pytest.mark.parametrize(
    "stated",
    [
        {"num_moms": "2"},
        {"num_moms": True},
        {"num_moms": -1},
        {"num_moms": 10**9},
        {"min_mom_ram": "1gb"},
        {"min_mom_ram": float("nan")},
        {"mom_on_server": "yes"},
        {"platform": "windows"},
        {"platform": []},
        {"mock_mom": 1},
        {"mom_on_server": True, "no_mom_on_server": True},
    ],
)
def test_wrong_values_are_refused(stated):
    with pytest.raises(ValueError, match=next(iter(stated))):
        effective(stated)


def test_an_unknown_key_gets_the_nearest_spelling():
    assert effective({"num_client": 2}) == REQUIREMENTS_INFO
    [warning] = misspelt({"num_client": 2, "num_moms": 1})
    assert "'num_client'" in warning
    assert "'num_clients'" in warning


def test_the_case_overrides_the_subclass_which_leaves_its_parent_alone():
    @requirements(num_moms=2, num_comms=2)
    class Parent:
        def test_plain(self): ...

        @decorators.timeout(5)
        @decorators.skipOnCpuSet
        @requirements(num_moms=5)
        @decorators.testparams(size=1)
        @decorators.tags("wide")
        def test_own(self): ...

    @requirements(num_moms=3)
    class Child(Parent): ...

    def counts(suite, name):
        wanted = Test(suite, name, Path(__file__)).case().requirements
        return wanted["num_moms"], wanted["num_comms"]

    assert counts(Parent, "test_plain") == (2, 2)
    assert counts(Child, "test_plain") == (3, 2)
    assert counts(Child, "test_own") == (5, 2)
    stacked = Test(Child, "test_own", Path(__file__))
    assert (stacked.tags, stacked.timeout) == (["wide"], 5)


SUITE = """
    @tags("outer")
    @requirements(num_moms=2)
    class TestParent(PBSTestSuite):
        def test_inherited(self): ...
    class TestChild(TestParent):
        @tags("inner", numnodes=3)
        @requirements(num_moms=3, platform="craysim")
        def test_own(self): "Its own."
    class TestPlain(PBSTestSuite):
        def test_plain(self): ...
"""


def test_the_tree_has_inherited_cases_and_effective_requirements(folder, call):
    folder.write(SUITE)
    ran = call("--gen-ts-tree", "--exclude", "TestParent")
    assert "ptl_ts_tree.json: 3 tests in 2 suites" in ran.out
    tree = json.loads((folder.path / "ptl_ts_tree.json").read_text())
    cases = tree["TestChild"].pop("tclist")
    assert tree["TestChild"] == {
        "doc": "",
        "tags": ["outer"],
        "numnodes": "1",
        "file": "pbs_suite.py",
        "module": "pbs_suite",
    }
    assert cases["test_inherited"]["requirements"]["num_moms"] == 2
    assert "platform" not in cases["test_inherited"]["requirements"]
    own = cases["test_own"]
    assert (own["doc"], own["numnodes"], own["requirements"]["num_moms"]) == ("Its own.", "3", 3)
    by_tag = json.loads((folder.path / "ptl_tags_tree.json").read_text())
    assert list(by_tag["NoTags"]) == ["TestPlain"]
    assert list(by_tag["inner"]["TestChild"]["tclist"]) == ["test_own"]


def test_a_dry_run_shows_hosts_and_skips(folder, call):
    folder.write(SUITE)
    lines = call("--dry-run").out.splitlines()
    shaped = [line for line in lines if not line.startswith("PBS is installed in")]
    assert shaped[0].startswith("Cluster: the sandbox")
    assert "RUN  TestChild.test_inherited: on servers=ptl01,moms=ptl01:ptl02," in shaped[1]
    assert "SKIP TestChild.test_own: wants platform=craysim, found linux" in shaped[2]
    given = call("--dry-run", "-p", "servers=h1,moms=h2,comms=h2").out
    assert given.startswith("Cluster: the existing PBS (-p servers=h1,moms=h2,comms=h2,")
    assert "SKIP TestParent.test_inherited: wants num_moms=2, found 1" in given
    assert "RUN  TestPlain.test_plain" in given  # it states nothing, so a comm on a MoM is fine
    assert not list(folder.path.glob("ptl_*"))


def test_the_default_is_the_pbs_that_pbs_conf_names(folder, call):
    folder.write(SUITE)
    (folder.path / "no-pbs.conf").write_text("PBS_SERVER=head\n")
    assert call("--dry-run").out.startswith("Cluster: the existing PBS (-p servers=head,moms=head")
    assert call("--dry-run", "--platform", "craysim").out.startswith("Cluster: the sandbox")


def test_a_wrong_type_stops_the_run(folder, call):
    folder.write(SUITE.replace("num_moms=2", "num_moms='two'"))
    ran = call("--dry-run")
    assert ran.status == 2
    assert "@requirements of TestChild.test_inherited: num_moms='two'" in ran.err
