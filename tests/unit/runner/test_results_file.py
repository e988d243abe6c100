"""The results file: its format, merging, and the comparison with upstream's verdicts."""

import contextlib
import dataclasses
import datetime
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ptl.utils.analysis.comparing.results import read_results
from ptl.utils.plugins.ptl_report_json import PTLJsonData
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.reports.outputs import Outputs
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Case, Result, Run, Status
from ptl.utils.runner.schedule.recorder import Recorder
from ptl.utils.runner.settings import Settings
from ptl.utils.runner.worker.channel import plain

SAMPLE = Path(__file__).with_name("results-v1.json")
AGREEMENT = Path(__file__).parents[3] / "benchmarks" / "agreement.py"
NOON = 1_700_000_000.0
#: It is in local time.
LOCAL = {"run_id": ""}


def as_version_3(sample):
    """What an earlier version didn't record stays unknown."""
    for suite in sample["testsuites"].values():
        for test in suite["testcases"].values():
            for entry in test["results"].values():
                entry["load"] = None
    added = {"build": {"version": sample["product_version"]}, "load": None, "cpus": None}
    return sample | added | {"format_version": 3, "mock_mom": False}


def saved(path, statuses, **fields):
    results = [Result(Case("S", name), Status(word), word, NOON) for name, word in statuses.items()]
    fields = {"cluster": "sandbox", "start": NOON, "end": NOON + 10, **fields}
    results_file.save(Run(results=results, **fields), path)
    return str(path)


def test_version_1_is_read_whole_and_gains_the_real_clock():
    run = results_file.load(SAMPLE)
    assert (run.cluster, run.shard, run.not_run) == ("sandbox", "1/2", 1)
    flaky, skipped = run.results
    assert (flaky.flaky, flaky.seconds, flaky.warnings) == (True, 1.5, ["a doubt"])
    assert (skipped.status, skipped.message) == (Status.SKIP, "wants num_moms=2, found 1")
    written, sample = results_file.to_json(run), json.loads(SAMPLE.read_text())
    for suite in sample["testsuites"].values():
        for test in suite["testcases"].values():
            for entry in test["results"].values():
                entry.update(clock="real", cluster_seconds=float(entry["duration"][5:]))
    assert written | LOCAL == as_version_3(sample | {"clock": "real"}) | LOCAL


def test_version_2_is_read_whole():
    path = SAMPLE.with_name("results-v2.json")
    run = results_file.load(path)
    quick, differs = run.results
    assert (quick.clock, quick.seconds, quick.cluster_seconds) == ("skip", 1.5, 302.5)
    assert (differs.clocks_differ, differs.other.status) == (True, Status.FAIL)
    assert (run.incomplete, list(run.owed)) == (True, ["Suite.test_open"])
    assert results_file.to_json(run) | LOCAL == as_version_3(json.loads(path.read_text())) | LOCAL


def test_version_3_is_read_whole():
    path = SAMPLE.with_name("results-v3.json")
    run = results_file.load(path)
    assert run.build == {"path": "/opt/new", "hash": "0123456789abcdef", "version": "23.06.06"}
    assert (run.mock_mom, run.load, run.cpus, run.results[0].load) == (True, 0.5, 8, 1.25)
    assert results_file.to_json(run) | LOCAL == json.loads(path.read_text()) | LOCAL


def test_merged_results_name_every_build(tmp_path):
    paths = [
        saved(tmp_path / name, {name: "PASS"}, machines={"h": {"pbs_exec": "/p", "pbs_hash": name}})
        for name in "ab"
    ]
    assert results_file.merge(list(map(Path, paths))).build == {"path": "/p", "hash": "a, b"}


@pytest.mark.parametrize("version", range(1, results_file.FORMAT_VERSION + 1))
def test_every_version_can_be_compared(version):
    path = SAMPLE.with_name(f"results-v{version}.json")
    assert json.loads(path.read_text())["format_version"] == version
    verdicts = {result.case.id: result.status.value for result in results_file.load(path).results}
    assert read_results(str(path)).tests == verdicts


@given(st.sampled_from(Status), st.text(), st.integers(0, 10**11), st.lists(st.text()))
def test_a_result_survives_the_file(status, message, microseconds, warnings):
    result = Result(Case("S", "t"), status, message, NOON, microseconds / 1e6, warnings=warnings)
    text = json.dumps(results_file.to_json(Run(results=[result])))
    [read] = results_file.from_json(json.loads(text)).results
    assert read == dataclasses.replace(result, seconds=pytest.approx(result.seconds, abs=1e-6))


def test_a_journal_adds_its_own_runs_results_once(tmp_path):
    path = shutil.copyfile(SAMPLE, tmp_path / "r.json")
    run = results_file.load(path)
    late = Result(Case("S", "late"), Status.FAIL, "why", NOON)
    results_file.append(run, run.results[0], {}, path)
    results_file.append(Run(), dataclasses.replace(late, repetition=2), {}, path)
    results_file.append(run, late, {"key": 1}, path)
    with open(f"{path}.journal", "a") as journal:
        journal.write('{"cut": "sho')
    read = results_file.load(path)
    assert (read.results, read.not_run) == ([*run.results, late], 0)
    assert read.additional_data == run.additional_data | {"key": 1}


def test_recording_costs_the_same_for_each_test_and_loses_none(tmp_path, monkeypatch, capsys):
    sizes = []
    replace = results_file.replace
    monkeypatch.setattr(
        results_file, "replace", lambda path, text: (sizes.append(len(text)), replace(path, text))
    )
    settings = Settings(db_name=str(tmp_path / "r.json"))
    display, run = Display(live=False), Run()
    recorder = Recorder(run, 500, settings, display, Outputs(settings, display))
    recorder.save()
    for number in range(500):
        recorder.add(Result(Case("S", f"test_{number}"), Status.PASS))
    assert sum(sizes) < 30 * sizes[-1]  # writing the file for each would make it 250
    read = results_file.load(settings.results_path)
    assert (len(read.results), read.not_run, read.incomplete) == (500, 0, True)


@given(st.lists(st.text(st.characters(exclude_categories=())), unique=True, max_size=4))
@example(["t[a b]", "t[a_b]", "a" + "测" * 300, "b" + "测" * 300])
def test_any_name_gets_a_log_of_its_own(tmp_path_factory, names):
    settings = Settings(db_name=str(tmp_path_factory.mktemp("logs") / "r.json"))
    outputs = Outputs(settings, Display(live=False))
    for name in names:
        with outputs.log(name) as write:
            write(ascii(name).encode())
    assert [outputs.log_path(name).read_text() for name in names] == list(map(ascii, names))


def test_a_failed_write_names_its_file(tmp_path):
    settings = Settings(db_name=str(tmp_path / "r.json"), log_file="/dev/full")
    with (
        contextlib.closing(Outputs(settings, Display(live=False))) as outputs,
        pytest.raises(UsageError, match="cannot write /dev/full: No space"),
        outputs.log("S.t") as write,
    ):
        write(b"text")
    with pytest.raises(UsageError, match=r"cannot write .*gone/r\.json"):
        results_file.save(Run(), tmp_path / "gone" / "r.json")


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
        ('{"format_version": 99}', "a newer PTL"),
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


def test_under_strict_nothing_but_skips_fails(folder, call):
    skips = saved(folder.path / "1.json", {"a": "SKIP"})
    some = saved(folder.path / "2.json", {"a": "SKIP", "b": "PASS"})
    assert [call("--merge-results", *args).status for args in ([skips], [some, "--strict"])] == [
        0,
        0,
    ]
    ran = call("--merge-results", skips, "--strict", "--junit-xml", "j.xml")
    assert (ran.status, "every test was skipped" in ran.out) == (1, True)
    assert "incomplete_run" in (folder.path / "j.xml").read_text()


@pytest.mark.parametrize(
    "args",
    ["-t Nothing", "-f gone.py", "-p moms=a,b", "--min-pyver 9", "--merge-results gone.json"],
)
def test_a_run_that_cannot_start_leaves_nothing_green(folder, call, args):
    green = saved(folder.path / "1.json", {"a": "PASS"})
    assert call("--merge-results", green, "--junit-xml", "j.xml").status == 0
    assert call(*args.split(), "--junit-xml", "j.xml").status == 2
    run = results_file.load(folder.path / "ptl_test_results.json")
    assert (run.results, "did not start" in run.stopped) == ([], True)
    assert 'errors="1"' in (folder.path / "j.xml").read_text()
    assert call("--failed").status == 2


def test_a_mistake_loses_neither_the_failures_nor_a_merges_input(folder, call):
    folder.write("class S(PBSTestSuite):\n def test_a(self): ...\n def test_b(self): ...")
    args = ["--cluster", "sandbox", "--platform", "craysim"]
    last = saved(folder.path / "ptl_test_results.json", {"test_a": "FAIL"}, cluster_args=args)
    assert call("--merge-results", last, "gone.json").status == call("-L", "-t", "T").status == 2
    assert results_file.load(Path(last)).failures
    assert call("-t", "Typo").status == 2
    planned = call("--failed", "-f", ".", "--dry-run").out
    assert ("craysim" in planned, "S.test_a" in planned, "1 would run" in planned) == (True,) * 3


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
