"""The results file: its format, merging, and the comparison with upstream's verdicts."""

import dataclasses
import datetime
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.plugins.ptl_report_json import PTLJsonData
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Case, Result, Run, Status
from ptl.utils.runner.worker.channel import plain

SAMPLE = Path(__file__).with_name("results-v1.json")
AGREEMENT = Path(__file__).parents[3] / "benchmarks" / "agreement.py"
NOON = 1_700_000_000.0


def saved(path, statuses, **fields):
    results = [Result(Case("S", name), Status(word), word, NOON) for name, word in statuses.items()]
    fields = {"cluster": "sandbox", "start": NOON, "end": NOON + 10, **fields}
    results_file.save(Run(results=results, **fields), path)
    return str(path)


def test_version_1_is_read_and_written_alike():
    run = results_file.load(SAMPLE)
    assert (run.cluster, run.shard, run.not_run) == ("sandbox", "1/2", 1)
    flaky, skipped = run.results
    assert (flaky.flaky, flaky.seconds, flaky.warnings) == (True, 1.5, ["a doubt"])
    assert (skipped.status, skipped.message) == (Status.SKIP, "wants num_moms=2, found 1")
    written, sample = results_file.to_json(run), json.loads(SAMPLE.read_text())
    assert written | {"run_id": ""} == sample | {"run_id": ""}  # that one is in local time


@given(st.sampled_from(Status), st.text(), st.integers(0, 10**11), st.lists(st.text()))
def test_a_result_survives_the_file(status, message, microseconds, warnings):
    result = Result(Case("S", "t"), status, message, NOON, microseconds / 1e6, warnings=warnings)
    text = json.dumps(results_file.to_json(Run(results=[result])))
    [read] = results_file.from_json(json.loads(text)).results
    assert read == dataclasses.replace(result, seconds=pytest.approx(result.seconds, abs=1e-6))


def test_a_growing_run_is_encoded_as_a_finished_one_is():
    run = Run()
    encoder = results_file.Encoder(run)
    for suite, name, number in [('S"', "a", 1), ("T", "a", 1), ('S"', "b", 1), ('S"', "a", 2)]:
        run.results.append(Result(Case(suite, name), Status.FAIL, "}{", repetition=number))
        assert json.loads(encoder.text()) == results_file.to_json(run)
    assert list(results_file.to_json(run)["testsuites"]['S"']["testcases"]["a"]["results"]) == [
        "1",
        "2",
    ]


def test_measurements_are_pooled_over_the_rounds_that_passed():
    def result(number, status, mean):
        data = {"mean": mean, "minimum": mean - 1, "maximum": mean + 1}
        measure = {"test_measure": "latency", "unit": "s", "test_data": data}
        return Result(Case("S", "t"), status, repetition=number, measurements=[measure, "note"])

    rounds = [result(1, Status.PASS, 2), result(2, Status.FAIL, 90), result(3, Status.PASS, 4)]
    data = results_file.to_json(Run(results=rounds))
    [pooled] = data["avg_measurements"]["testsuites"]["S"]["testcases"]["t"]
    found = [pooled["test_data"][key] for key in ("mean", "minimum", "maximum", "std_dev")]
    assert found == pytest.approx([3, 1, 5, 2**0.5])
    assert data["test_summary"]["2"]["tests_with_failures"] == ["t"]


def test_whatever_a_suite_measures_becomes_valid_json():
    measured = plain({(1, 2): (float("nan"), 1.5, {3}, None)})
    assert json.dumps(measured, allow_nan=False) == '{"(1, 2)": ["nan", 1.5, "{3}", null]}'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not a results file"),
        ("[]", "not a results file"),
        ("{}", "it has no 'command'"),
        ('{"format_version": 2}', "a newer PTL"),
    ],
)
def test_another_kind_of_file_is_refused(tmp_path, text, said):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(UsageError, match=said):
        results_file.load(tmp_path / "r.json")


def test_shards_merge_into_one_run(folder, call):
    first = saved(folder.path / "1.json", {"a": "PASS"}, shard="1/2")
    second = saved(folder.path / "2.json", {"b": "SKIP"}, shard="2/2", end=NOON + 30)
    ran = call("--merge-results", first, second, "--db-name", "all.json")
    assert (ran.status, "1 passed, 1 skipped in 30.0 s (cluster: sandbox)" in ran.out) == (0, True)
    assert len(results_file.load(folder.path / "all.json").results) == 2


@pytest.mark.parametrize(
    ("statuses", "fields", "status", "said"),
    [
        ({"b": "FAIL"}, {"shard": "2/2"}, 1, "1 passed, 1 failed"),
        ({"b": "PASS"}, {"shard": "2/2", "not_run": 3}, 1, "3 not run"),
        ({"b": "PASS"}, {}, 1, "no results were given for shard 2/2"),
        ({"a": "PASS"}, {"shard": "2/2"}, 2, "S.a is in both"),
        ({"b": "PASS"}, {"shard": "2/3"}, 2, "different splits"),
        ({"b": "PASS"}, {"shard": "2/2", "cluster": "private"}, 2, "private and sandbox"),
    ],
)
def test_a_merge_never_hides_a_failure_or_a_gap(folder, call, statuses, fields, status, said):
    first = saved(folder.path / "1.json", {"a": "PASS"}, shard="1/2")
    ran = call("--merge-results", first, saved(folder.path / "2.json", statuses, **fields))
    assert (ran.status, said in ran.out + ran.err) == (status, True)


def test_a_shards_failures_are_all_run_again(folder, call):
    folder.write("class S(PBSTestSuite):\n def test_a(self): ...\n def test_b(self): ...")
    failed = {"test_a": "FAIL", "test_b": "TIMEDOUT"}
    saved(folder.path / "ptl_test_results_1_of_2.json", failed, shard="1/2")
    assert "2 would run" in call("--failed", "--shard", "1/2", "-f", ".", "--dry-run").out


def test_upstreams_builder_adds_a_test_at_a_time():
    start, took = datetime.datetime(2024, 5, 6, 10), datetime.timedelta(seconds=2)
    data = dict.fromkeys(
        ("status_data", "pbs_version", "testdoc", "suitedoc", "module", "file"), ""
    )
    data |= {"start_time": start, "end_time": start + took, "duration": took, "suite": "S"}
    data |= {"testparam": "x=1", "machinfo": {"h": {}}, "requirements": {"num_moms": 1}}
    builder = PTLJsonData(command="pbs_benchpress")
    first = builder.get_json(data | {"testcase": "a", "status": "PASS"})
    both = builder.get_json(data | {"testcase": "b", "status": "FAIL"}, first)
    assert list(both["testsuites"]["S"]["testcases"]) == ["a", "b"]
    assert both["test_summary"]["1"]["tests_with_failures"] == ["b"]
    assert both["test_conf"] == {"x": "1"}


def test_agreement_lists_what_differs_from_the_table(tmp_path):
    rows = [f"f.py\tS.{name}\t1\tPASS\t50" for name in "abc"] + ["f.py\tS.d\t1\tSKIP\t0"]
    (tmp_path / "t.tsv").write_text("\r\n".join(["file\ttest\tmoms\tverdict\tseconds", *rows]))
    ours = saved(tmp_path / "1.json", {"a": "PASS", "b": "ERROR", "d": "SKIP"})
    again = saved(tmp_path / "2.json", {"a": "PASS", "b": "PASS", "d": "SKIP"})
    command = [sys.executable, AGREEMENT, tmp_path, tmp_path / "t.tsv", "--results", ours]
    done = subprocess.run([*command, "--versus", again], capture_output=True, text=True)
    assert done.returncode == 1
    for text in (
        "PASS upstream, ERROR here: 1\n  f.py  S.b\n      ERROR\n",
        "PASS upstream, NOT RUN here: 1",
        "Same verdict: 2 of 4",
        "Passing upstream and here: 1 of 3",
        "10 s, 15.0 times as fast",
        "Same verdict in the two runs: 3 of 4",
    ):
        assert text in done.stdout
