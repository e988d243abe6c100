"""The table of attributes, the grammar of chunks and the rule for short names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.core import constants as c
from ptl.lib.core.attributes import READ_ONLY, type_of
from ptl.lib.core.chunks import format_chunk, parse_exec_vnode, parse_select
from ptl.sandbox.layout import Layout, Shape

VALUES = st.sampled_from(["1", "2gb", '"a:b+c"', "'(x)'", "a=b"])
RESOURCES = st.dictionaries(st.text("abc_", min_size=1), VALUES, max_size=3)
SHARES = st.lists(st.tuples(st.sampled_from(["n1", "n1[0]"]), RESOURCES), min_size=1, max_size=3)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("job_name", "string"),
        ("Exit_status", "long"),
        ("reserve_duration", "duration"),
        ("resources_used.MEM", "size"),
        ("Resource_List.custom", None),
        ("max_run_res.ncpus", "resource_limits"),
        ("nosuch", None),
    ],
)
def test_types(name, kind):
    assert type_of(name) == kind


def test_what_has_a_default_is_not_read_only():
    assert {"id", "pcpus", "topology_info"} <= READ_ONLY[c.NODE]
    assert not {"sharing", "power_provisioning"} & (READ_ONLY[c.NODE] | READ_ONLY[c.SERVER])


@given(st.lists(st.tuples(st.integers(0, 99), RESOURCES)))
def test_a_select_survives(chunks):
    text = "+".join(format_chunk(*chunk) for chunk in chunks)
    assert [(times, dict(pairs)) for times, pairs in parse_select(text)] == chunks


@given(st.lists(SHARES, max_size=3))
def test_an_exec_vnode_survives(chunks):
    text = "+".join(f"({'+'.join(format_chunk(*share) for share in each)})" for each in chunks)
    assert [[(name, dict(pairs)) for name, pairs in e] for e in parse_exec_vnode(text)] == chunks


def test_the_sandbox_tells_addresses_apart(tmp_path):
    layout = Layout(str(tmp_path))
    layout.save(Shape("10.0.0.1", ("10.0.0.2", "n1.example.org"), ()))
    assert layout.find_host("10.0.0.2") == "10.0.0.2"
    assert layout.find_host("N1") == "n1.example.org"
