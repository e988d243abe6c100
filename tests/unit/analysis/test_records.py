"""The accounting parser, and typed usage."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.pbs_logutils import missing_moms, parse_record, parse_records, typed_usage

HEAD = "05/06/2024 10:00:07;E;7.h1;"
BEFORE = "user=al project=p jobname=j queue=q etime=0 exec_host=h1/0+h2/0*2 Exit_status=-29"
AFTER = "resources_used.walltime=130:05:09 eligible_time=00:00:02 run_count=2"


def around(text):
    return parse_record(f"{HEAD}{BEFORE} resources_used.note={text} {AFTER} ")


def neighbours(record):
    return {key: text for key, text in record.fields.items() if key != "resources_used.note"}


NEIGHBOURS = dict(word.split("=") for word in f"{BEFORE} {AFTER}".split())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("two words", "two words"),
        ("a=1 b=2;c", "a=1 b=2;c"),
        ('it\'s "x"', 'it\'s "x"'),
        ('"quoted"', '"quoted"'),
        ("x user=root run_count=9", "x user=root run_count=9"),
        ("007", "007"),
        ("[1,2]", "[1,2]"),
        ("", ""),
        ("-15", -15),
        ("1234567.875", 1234567.875),
        ("False", False),
        ('{"a":1}', {"a": 1}),
        ('\'{"b": "it\'s", "n": {"l": [1, null]}}\'', {"b": "it's", "n": {"l": [1, None]}}),
        ('\'{"k": " resources_used.mem=1kb "}\'', {"k": " resources_used.mem=1kb "}),
        ('\'{"cut": ', '\'{"cut": '),
    ],
)
def test_hook_values_keep_their_neighbours(text, value):
    record = around(text)
    assert (record.usage["note"], type(record.usage["note"])) == (value, type(value))
    assert neighbours(record) == NEIGHBOURS
    assert record.ambiguities == ()


@given(st.text("ab =;,'\"{}:\\", max_size=30))
def test_any_text_survives(text):
    record = around(text)
    assert record.fields["resources_used.note"] == text
    assert neighbours(record) == NEIGHBOURS


_TEXT = st.sampled_from([" run_count=1", " resources_used.x=1", "' "]) | st.text(max_size=8)
_JSON = st.recursive(
    st.integers() | _TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner),
    max_leaves=5,
)


@given(st.dictionaries(_TEXT, _JSON, max_size=3))
def test_any_merged_json_survives(value):
    record = around(f"'{json.dumps(value)}'")
    assert (record.usage["note"], neighbours(record), record.ambiguities) == (value, NEIGHBOURS, ())


@given(st.lists(st.sampled_from([*"= '\"{}a", "resources_used.", "account=", " run_count=1"])))
def test_nothing_breaks_the_parser(parts):
    message = "".join(parts)
    assert parse_record(HEAD + message).message == message.rstrip()


@given(st.lists(st.dictionaries(st.sampled_from(["a.b", "a_b", "c"]), st.text("x=", max_size=3))))
def test_a_record_is_read_the_same_after_any_other(records):
    for fields in records:
        assert parse_record(HEAD + " ".join(f"{k}={v}" for k, v in fields.items())).fields == fields


def test_a_value_that_imitates_a_field_is_ambiguous():
    record = around("a resources_used.walltime=99:00:00 resources_used.vmem=1kb")
    assert record.usage["walltime"] == 468309
    assert "resources_used.walltime appears 2 times" in record.ambiguities
    assert "resources_used.abc may be part of" in around("a resources_used.abc=1").ambiguities[0]


@pytest.mark.parametrize("account", ["grant 42", 'a "b" c=d', "x;y", "a\nb", "a k=v\n\nb"])
@pytest.mark.parametrize(("written", "project"), [('"p q"', "p q"), ("p\nq", "p\nq")])
def test_names_that_users_choose(account, written, project):
    text = f'{HEAD}user=al account="{account}" project={written} jobname=j queue=q \n{HEAD}user=bo'
    first, second = parse_records(text.split("\n"), pytest.fail)
    assert list(first.fields.values()) == ["al", account, project, "j", "q"]
    assert second.fields == {"user": "bo"}


def test_records_of_every_shape():
    lines = [
        '\ufeff05/06/2024 10:00:07;a;7.h1;Job_Name=x Account_Name="x y"\r\n',
        "\n",
        "05/06/2024 10:00:08;A;31[4].h1;Job deleted as result of dependency; a=b\n",
        "half a line\n",
        "05/06/2024 10:00:09;Q;8.h1;Resource_List.s='x \"y\" z=1' Resource_List.mem=64 \n",
        f"{HEAD}resources_used.note=top\n",
        "bottom run_count=1\n",
    ]
    unreadable = []
    altered, aborted, queued, ended = parse_records(lines, unreadable.append)
    assert (altered.time, altered.type) == (1714989607, "a")
    assert altered.fields == {"Job_Name": "x", "Account_Name": "x y"}
    assert (aborted.id, aborted.fields, aborted.message[-5:]) == ("31[4].h1", {}, "; a=b")
    assert (queued.requested["s"], queued.requested["mem"].bytes) == ('x "y" z=1', 64)
    assert ended.values == {"resources_used.note": "top\nbottom", "run_count": 1}
    assert unreadable == ["half a line"]
    with pytest.raises(ValueError, match="not an accounting record"):
        parse_record("05/06/2024 10:00:07;0008;Server@h1;Job;7.h1;Job Run")


def test_typed_usage_of_a_status():
    texts = {"mem": "2048KB", "cput": "75", "walltime": "1234:00:00", "disk": "2mb"}
    texts |= {"tags": "a,b", "code": "12"}
    status = {"id": "7.h1"} | {f"resources_used.{name}": text for name, text in texts.items()}
    usage = typed_usage(status, {"tags": "string_array", "code": "string"})
    assert (usage["mem"].bytes, usage["disk"].bytes) == (2097152, 2097152)
    assert (usage["cput"].duration, usage["walltime"].duration) == (75, 4442400)
    assert (usage["tags"], usage["code"], len(usage)) == (["a", "b"], "12", 6)


def test_missing_moms():
    job = {"exec_host": "n1.site/0*2+n10:15002/0+n2/0+n1.site/1"}
    assert missing_moms(job, "meter") == ["n1", "n10", "n2"]
    job["resources_used.meter"] = '\'{"n1": 1, "N2.site": 2}\''
    assert missing_moms(job, "meter") == missing_moms(job, "resources_used.meter") == ["n10"]
    with pytest.raises(ValueError, match="no exec_host"):
        missing_moms({}, "meter")
