"""Resources, limits, and what ``apstat`` prints."""

import pytest

from ptl.lib.core.errors import PtlUtilError
from ptl.lib.objects.crayutils import CrayUtils
from ptl.lib.objects.entities import Entity, Limit, Resource

APSTAT = """\
  NID Arch State CU Rv Pl  PgSz      Avl     Conf  Placed PEs Apids
    2   XT UP  B  8 16 16    4K  8388608  8388608 8388608  16 101 102
    3   XT UP  B  8  -  -    4K  8388608        0       0   0

    4   XT UP  I  8  -  -    4K  8388608        0       0   0
Compute node summary
    arch config     up   resv    use  avail   down
      XT      3      3      1      1      2      0
"""


def test_resource_is_its_resourcedef_line():
    resource = Resource("seats", "long")
    assert str(resource) == "seats type=long"
    resource.set_flag("nh")
    assert (str(resource), resource.attributes["flag"]) == ("seats type=long flag=nh", "nh")


def test_entity_keeps_each_limit_once_and_sums_usage():
    user = Entity("u", "ann")
    for _ in range(2):
        user.set_limit(Limit("max_run_res_soft", "ncpus", user, 3, "queue", "workq"))
        user.set_resource_usage("workq", "ncpus", 2)
    assert [limit.soft_limit for limit in user.limits] == [True]
    assert user.resource_usage == {"workq": {"ncpus": 4}}


def test_apstat(monkeypatch):
    monkeypatch.setattr(CrayUtils, "call_apstat", lambda *_: {"out": APSTAT.splitlines()})
    cray = CrayUtils()
    assert [node["Apids"] for node in cray.node_status] == ["101 102", None, None]
    assert (cray.count_node_state(), cray.count_node_state("UP I")) == (2, 1)
    assert (cray.count_node_summ(), cray.count_node_summ("avail")) == (3, 2)


def test_off_a_cray():
    cray = CrayUtils()
    assert (cray.node_status, cray.get_numthreads(2)) == ([], None)
    with pytest.raises(PtlUtilError, match="has no 'up'"):
        cray.count_node_summ()
