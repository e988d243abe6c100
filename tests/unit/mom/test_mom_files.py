"""A MoM's configuration and vnode definitions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.daemons.mom.handle import MoM
from ptl.lib.formats.config.mom_config import format_config, parse_config

CPUS = {"resources_available.ncpus": 2}
WORD = st.from_regex(r"[!-~]+( [!-~]+)?", fullmatch=True)


@pytest.fixture
def mom():
    daemon = MoM(None, pbs_conf={"PBS_EXEC": "/exec", "PBS_HOME": "/home"})
    daemon.shortname = "h"
    return daemon


def test_config_as_editors_save_it():
    text = "\ufeff# note\r\n\r\n$usecp\ta:/x  /x\r\n"
    text += "$usecp b:/y /y\n $enforce mem \n$action restart 3 !r"
    assert parse_config(text) == {
        "$usecp": ["a:/x  /x", "b:/y /y"],
        "$enforce mem": "",
        "$action restart": "3 !r",
    }


@given(
    st.dictionaries(
        st.sampled_from(["$logevent", "$clienthost", "$action restart", "$enforce mem", "scratch"]),
        st.just("") | WORD | st.lists(WORD, min_size=2),
    )
)
def test_config_round_trip(settings):
    assert parse_config(format_config(settings)) == settings


def test_natural_vnode_gets_nothing(mom):
    assert mom.create_vnode_def("v", CPUS, 1).splitlines() == [
        "$configversion 2",
        "h: resources_available.ncpus=0",
        "h: resources_available.mem=0",
        "v[0]: resources_available.ncpus=2",
    ]


def test_vnodes_pose_as_hosts(mom):
    assert mom.create_vnode_def("v", {}, 3, False, "-", "", vnodes_per_host=2).splitlines()[3:] == [
        "v-0: resources_available.host=v-0",
        "v-1: resources_available.host=v-0",
        "v-2: resources_available.host=v-2",
    ]


def test_attrfunc_sees_each_vnode(mom):
    def customise(name, total, index, attrs):
        attrs["comment"] = f"{name}/{total}/{index}"
        return attrs

    text = mom.create_vnode_def("v", {}, 3, usenatvnode=True, attrfunc=customise)
    assert text.splitlines()[1:] == [
        "h: comment=v/3/",
        "v[0]: comment=v[0]/2/0",
        "v[1]: comment=v[1]/2/1",
    ]


def test_no_vnodes_means_the_natural_one(mom):
    assert mom.create_vnode_def("h", CPUS, 0).splitlines()[1:] == ["h: resources_available.ncpus=2"]


def test_a_host_that_the_caller_names_is_kept(mom):
    text = mom.create_vnode_def("v", {"resources_available.host": "x"}, 1, sharednode=False)
    assert text.splitlines()[3:] == ["v[0]: resources_available.host=x"]
