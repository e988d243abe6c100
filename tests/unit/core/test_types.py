"""PBS's value types."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.core.types import (
    PbsAttribute,
    PbsTypeArray,
    PbsTypeDuration,
    PbsTypeExecHost,
    PbsTypeExecVnode,
    PbsTypeFGCLimit,
    PbsTypeJobId,
    PbsTypeLicenseCount,
    PbsTypeSelect,
    PbsTypeSize,
    PbsTypeVariableList,
)

amounts = st.integers(0, 10**9)
names = st.text("abcxyz_", min_size=1, max_size=5)
vnodes = st.sampled_from(["n1", "n10", "n1[0]", "big-host.example.org"])
shares = st.lists(st.tuples(vnodes, st.integers(0, 64)), min_size=1, max_size=3)


@pytest.mark.parametrize(
    ("text", "size"), [("2048KB", 2097152), ("2mb", 2097152), ("64", 64), ("1kw", 8192)]
)
def test_size_in_bytes(text, size):
    assert PbsTypeSize(text).bytes == size


@given(amounts, amounts)
def test_sizes_compare_and_add_by_amount(megabytes, kilobytes):
    a, b = PbsTypeSize(f"{megabytes}mb"), PbsTypeSize(f"{kilobytes}KB")
    assert (a < b, a == b, a >= b) == (
        megabytes * 1024 < kilobytes,
        megabytes * 1024 == kilobytes,
        megabytes * 1024 >= kilobytes,
    )
    assert (a + b).value == megabytes * 1024 + kilobytes
    assert a + b - b == a == f"{megabytes * 1024}kb"
    assert hash(a) == hash(PbsTypeSize(f"{megabytes * 1024}kb"))


def test_size_is_written_in_the_largest_unit():
    assert str(PbsTypeSize("1536mb")) == "1.5gb"
    assert PbsTypeSize().encode(2048) == "2.0mb"
    assert PbsTypeSize("1gb") != "plenty"


@pytest.mark.parametrize(
    ("text", "seconds"), [("130:05:09", 468309), ("1234:00:00", 4442400), ("75", 75)]
)
def test_duration_in_seconds(text, seconds):
    assert int(PbsTypeDuration(text)) == seconds


@given(amounts)
def test_duration_survives_being_written(seconds):
    assert PbsTypeDuration(str(PbsTypeDuration(seconds))).duration == seconds


@given(st.dictionaries(names, st.text("ab,=\\'\" \n", max_size=8), max_size=4))
def test_variable_list_survives_being_written(variables):
    written = PbsTypeVariableList()
    written.update(variables)
    assert PbsTypeVariableList(str(written)) == variables


def test_lists():
    assert PbsTypeVariableList(r"L=x\,y,M=z") == {"L": "x,y", "M": "z"}
    assert PbsTypeArray("a,b") == ["a", "b"]
    assert PbsTypeLicenseCount("Avail_Global:10 Used:2") == {"Avail_Global": "10", "Used": "2"}


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 9)), min_size=1, max_size=4))
def test_select_totals(chunks):
    select = PbsTypeSelect("+".join(f"{n}:ncpus={cpus}:mem={cpus}mb" for n, cpus in chunks))
    cpus = sum(n * cpus for n, cpus in chunks)
    assert select.num_chunks == sum(n for n, _ in chunks)
    assert select.resources == {"ncpus": cpus, "mem": cpus * 1024}


def test_select_without_a_count_and_with_quotes():
    assert PbsTypeSelect('host=a+2:tag="x:y+z"') == [{"host": "a"}, *[{"tag": '"x:y+z"'}] * 2]


@given(st.lists(shares, min_size=1, max_size=4))
def test_exec_vnode_survives_being_written(chunks):
    text = "+".join("(" + "+".join(f"{v}:ncpus={n}" for v, n in c) + ")" for c in chunks)
    parsed = PbsTypeExecVnode(text)
    assert str(parsed) == text
    assert parsed.num_chunks == len(chunks)
    assert parsed.resource("ncpus") == sum(n for chunk in chunks for _, n in chunk)
    assert set(parsed.vnodes) == {vnode for chunk in chunks for vnode, _ in chunk}


@pytest.mark.parametrize(
    ("text", "cpus", "hosts"), [("n1/0*6", 6, 1), ("n1/0+n1/1", 2, 1), ("n1/0-2+n2/5", 4, 2)]
)
def test_exec_host(text, cpus, hosts):
    parsed = PbsTypeExecHost(text)
    assert (parsed.num_cpus, parsed.num_hosts) == (cpus, hosts)


def test_job_ids():
    array, subjob = PbsTypeJobId("31[].h1"), PbsTypeJobId("31[4].h1.example.org")
    assert (array.id, array.is_array, array.is_subjob) == (31, True, False)
    assert (subjob.array_index, subjob.is_subjob, subjob.server_shortname) == ("4", True, "h1")


@pytest.mark.parametrize(
    ("text", "value"),
    [("1", 1), ("-3", -3), ("1.5", 1.5), ("2mb", 2048), ("01:00:00", 3600), ("b", "b"), ("", "")],
)
def test_decoded_values(text, value):
    assert PbsAttribute.decode_value(text) == value


@pytest.mark.parametrize(
    "make",
    [
        lambda: PbsTypeSize("2 parsecs"),
        lambda: PbsTypeDuration("1:2:3:4"),
        lambda: PbsTypeSelect("1:ncpus"),
        lambda: PbsTypeExecHost("n1/x"),
        lambda: PbsTypeJobId("R7.h1"),
        lambda: PbsTypeFGCLimit("max_run", "3"),
    ],
)
def test_bad_values_say_what_was_wanted(make):
    with pytest.raises(ValueError, match="is not"):
        make()
