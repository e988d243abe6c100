"""Comparing results files and logs."""

import csv
import itertools
import json
import random
from pathlib import Path

import pytest

from ptl.utils.analysis.comparing.compare import Measure, Run, compare, higher_is_better
from ptl.utils.analysis.comparing.results import parse_results
from ptl.utils.analysis.comparing.stats import Sample, margin

STEADY = [9.8, 10.1, 10.0, 10.3, 9.8]
SLOW = [value * 1.5 for value in STEADY]


def measure(values, name="latency", unit="sec"):
    trials = [{"trial_no": number, "value": value} for number, value in enumerate(values, 1)]
    return {"test_measure": name, "unit": unit, "test_data": {"trials": trials}}


def passed(*measurements):
    return {"status": "PASS", "measurements": list(measurements)}


def content(**tests):
    """Each test is a result, or a list with one for each round."""
    rounds = {name: each if isinstance(each, list) else [each] for name, each in tests.items()}
    cases = {name: {"results": dict(enumerate(each, 1))} for name, each in rounds.items()}
    return {"product_version": "23.06", "testsuites": {"S": {"testcases": cases}}}


def files(base, new):
    for name, data in (("base.json", base), ("new.json", new)):
        Path(name).write_text(json.dumps(data))
    return "base.json", "new.json"


def pair(base, new):
    return files(content(t=passed(base)), content(t=passed(new)))


def sheet(path="performance_test_report.csv"):
    with open(path, newline="") as stream:
        return list(csv.reader(stream))


@pytest.mark.parametrize(
    ("tail", "freedom", "value"),
    [
        (0.025, 2, 4.303),
        (0.025, 8, 2.306),
        (0.005, 4, 4.604),
        (0.0005, 30, 3.646),
        (0.025, 1000, 1.962),
    ],
)
def test_t_against_the_published_table(tail, freedom, value):
    size = freedom // 2 + 1
    half = Sample(1, size / 2, size, 0, 2)  # The squared standard errors add up to one.
    assert margin(half, half, tail, relative=False) == pytest.approx(value, abs=1e-3)


def test_unequal_sizes_get_welchs_freedom():
    # The steady sample adds no error, which leaves the other's two degrees of freedom.
    noisy, steady = Sample(1, 3, 3, 0, 2), Sample.of([1] * 9)
    assert margin(noisy, steady, 0.025, relative=False) == pytest.approx(4.303, abs=1e-3)


@pytest.mark.parametrize("measures", [1, 6])
def test_error_rates_over_simulated_runs(measures):
    rng = random.Random(1)

    def run(first):
        means = [first, *[10] * (measures - 1)]
        found = [
            measure([mean * rng.gauss(1, 0.05) for _ in range(5)], f"m{number}")
            for number, mean in enumerate(means)
        ]
        return parse_results(content(t=passed(*found)), "run")

    pairs = range(600)
    alarms = sum(bool(compare(run(10), run(10)).regressions(0)) for _ in pairs)
    caught = sum("S.t m0" in compare(run(10), run(12)).regressions(0) for _ in pairs)
    assert alarms <= 0.05 * len(pairs)
    assert caught >= 0.95 * len(pairs)


@pytest.mark.parametrize(
    ("name", "unit", "higher"),
    [
        ("job_submission", "jobs/sec", True),
        ("x", "jobs per minute", True),
        ("x", "MB/s", True),
        ("x", "Secs", False),
        ("run_rate", "ms/job", False),
        ("rss", "kb", False),
        ("error_rate", "1/s", False),
        ("optimized_percentage", "percentage", True),
        ("score", "points", None),
    ],
)
def test_directions(name, unit, higher):
    assert higher_is_better(name, unit) is higher


@pytest.mark.parametrize(
    ("base", "new", "verdict"),
    [
        (measure(STEADY), measure(SLOW), "worse"),
        (measure(SLOW), measure(STEADY[:4]), "better"),
        (measure(STEADY, unit="jobs/sec"), measure(SLOW, unit="jobs/sec"), "better"),
        (measure(STEADY), measure([5, 20, 12]), "no clear change"),
        (measure(STEADY), measure([v * 1000 for v in STEADY], unit="ms"), "no clear change"),
        (measure([0, 0, 0]), measure([0, 0, 0]), "no clear change"),
        (measure([0, 0, 0]), measure(STEADY), "worse"),
        (measure(STEADY), measure(SLOW[:2]), "too few samples"),
        (measure(STEADY, "score", "pt"), measure(SLOW, "score", "pt"), "changed"),
    ],
)
def test_verdicts(comparer, base, new, verdict):
    assert comparer.json(*pair(base, new))["measures"][0]["verdict"] == verdict
    assert comparer(*pair(base, new), "--fail-on-regression", "5%") == (verdict == "worse")


def test_interval_threshold_and_direction_options(comparer):
    paths = pair(measure(STEADY), measure(SLOW))
    (found,) = comparer.json(*paths)["measures"]
    # The standard error of log(1.5) is sqrt(2 * 0.045 / 5) / 10, and t is 2.306.
    assert [found["change"], *found["interval"]] == pytest.approx([50, 45.43, 54.71], abs=0.01)
    assert [comparer(*paths, "--fail-on-regression", limit) for limit in (49, 51)] == [1, 0]
    assert comparer(*paths, "--fail-on-regression=0", "--higher-is-better=latency") == 0
    assert "a measure named latancy" in comparer.refusal(*paths, "--lower-is-better=latancy")


def test_rounds_are_the_samples_when_there_are_enough(comparer):
    def rounds(*means):
        return content(t=[passed(measure([mean, mean + 0.01, mean - 0.01] * 9)) for mean in means])

    (found,) = comparer.json(*files(rounds(8, 10, 12), rounds(9, 12, 13)))["measures"]
    assert (found["base"]["samples"], found["verdict"]) == (3, "no clear change")


def test_tests_that_changed(comparer):
    failed = {"status": "FAIL", "measurements": [measure(SLOW)]}
    base = content(broke=passed(measure(STEADY)), gone=passed(), mended=failed, same=passed())
    new = content(broke=[passed(), failed], fresh=failed, mended=passed(), same=passed())
    assert comparer(*files(base, new), "--fail-on-regression", 10) == 1
    for line in (
        "S.broke: PASS -> FAIL",
        "S.gone: vanished (PASS)",
        "S.mended: FAIL -> PASS",
        "S.fresh: appeared (FAIL)",
        "S.broke latency is only in base.json",
    ):
        assert line in comparer.out
    assert ("S.same" in comparer.out, comparer.err) == (False, "regression: S.broke\n")


def test_csv_keeps_upstreams_shape(comparer):
    def single(value):
        data = {"mean": value, "std_dev": 0, "minimum": value, "maximum": value}
        return {"test_measure": "latency", "unit": "sec", "test_data": data}

    paths = pair(single(10.0), single(20.0))
    assert comparer(*paths) == comparer(*paths, "--append") == 0
    header, row, again = (row[:6] for row in sheet())
    assert ",".join(header) == "TestCase,Test Measure,Unit,23.06 baseline PBS,23.06,% Improvement"
    cell = "mean:10.0, std_dev:0, minimum:10.0, maximum:10.0, mean_samples:1, samples_considered:1"
    assert row == again == ["S.t", "latency", "sec", cell, cell.replace("10.", "20."), "-50.0%"]
    Path("mine.csv").write_text("a,b\n")
    assert "not a report" in comparer.refusal(*paths, "--append", "--output-file=mine.csv")


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text(comparer):
    name = '=cmd("<script>")\n$(x)'
    unit = "<script>$\\no{$ 秒"
    paths = pair(measure(STEADY, name, unit), measure(SLOW, name, unit))
    assert comparer(*paths, "--html-report", "--output-file", "out") == 0
    assert sheet("out.csv")[1][1] == f"'{name}"
    page = Path("out.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert ">&lt;script&gt;$\\no{$ 秒</text>" in page


def test_runs_of_different_sizes_are_noted(comparer):
    def sized(size):
        run = content(t=passed({"test_config": {"users": size, "tries": 1}}))
        return run | {"test_conf": {"jobs": size, "servers": f"h{size}"}}

    assert comparer.json(*files(sized(5), sized(9)))["notes"] == [
        "the runs differ in -p jobs: 5 and 9",
        "the runs differ in S.t users: 5 and 9",
    ]


def test_odd_measurements_are_named(comparer):
    odd = content(
        t=passed({"test_config": {}}, measure([1, float("nan"), 2]), measure(["1.5"], "m"))
    )
    found = comparer.json(*files(odd, odd))
    assert [each["base"]["mean"] for each in found["measures"]] == [1.5]
    assert "base.json: S.t: left out latency, which has no usable numbers" in found["notes"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not JSON"),
        ("[]", "is not a results file"),
        ("{}", "it has no 'testsuites'"),
        ('{"testsuites": {}}', "holds no test results"),
        ('{"format_version": 99}', "newer PTL"),
    ],
)
def test_bad_results_files(comparer, text, cause):
    base, new = pair(measure(STEADY), measure(STEADY))
    Path(base).write_bytes(b"\xef\xbb\xbf" + Path(base).read_bytes())
    Path(new).write_text(text)
    assert cause in comparer.refusal(base, new)
    assert "cannot read missing" in comparer.refusal(base, "missing")
    assert not Path("performance_test_report.csv").exists()


def test_comparing_logs(analyzer, write_home):
    rng = random.Random(1)
    base, same, slow = (
        write_home(name, [rng.gauss(mean, 0.25) for _ in range(30)])
        for name, mean in (("base", 5), ("same", 5), ("slow", 7))
    )
    assert analyzer("--compare", base, same, "--fail-on-regression", 0) == 0
    found = analyzer.json("--compare", base, slow, "--html", "page.html")["measures"]
    verdicts = {(each["group"], each["measure"]): each["verdict"] for each in found}
    assert verdicts["server", "job_wait_time"] == verdicts["scheduler", "cycle_duration"] == "worse"
    assert verdicts["server", "job_run_time"] == "no clear change"
    assert verdicts["server", "job_submit_rate"] == "too few samples"
    assert Path("page.html").read_text().count("<figcaption>Jobs ") == 2
    assert analyzer("--compare", base, slow, "--fail-on-regression", 10) == 1
    assert analyzer("--compare", slow, base, "--fail-on-regression", 10) == 0
    assert "nothing to compare" in analyzer.refusal(
        "--compare", base / "mom_logs", slow / "sched_logs"
    )
    assert "can't be used with --compare" in analyzer.refusal("--compare", base, slow, "-c")


def test_one_burst_of_jobs_is_one_sample(analyzer, write_log):
    def burst(name, start):
        rows = [(0.0, f"{n}.h", "enqueuing into q, state Q hop 1") for n in range(100)]
        rows += [(start + n / 1000, f"{n}.h", "Job Run at request of S") for n in range(100)]
        return write_log(name, "Server@h", rows)

    found = analyzer.json("--compare", burst("a", 1.0), burst("b", 1.5))["measures"]
    assert {each["verdict"] for each in found} == {"too few samples"}


def test_the_gate_needs_whole_runs_and_a_measure_in_common(comparer):
    whole = content(t=passed(measure(STEADY)))
    renamed = files(whole, content(t=passed(measure(STEADY, "delay"))))
    assert (comparer(*renamed), comparer(*renamed, "--fail-on-regression", 5)) == (0, 1)
    assert "no measure in common" in comparer.err
    for pair in ((whole, whole | {"not_run": 2}), (whole | {"stopped": "killed"}, whole)):
        assert [comparer(*files(*pair), *gate) for gate in ([], ["--fail-on-regression=5"])] == [
            0,
            2,
        ]
        assert "which is incomplete" in comparer.err


def test_the_table_and_the_sheet_say_which_way_they_point(comparer):
    def run(times, rates):
        return content(t=passed(measure(times), measure(rates, "rate", "jobs/sec")))

    assert comparer(*files(run(STEADY, STEADY), run(SLOW, SLOW))) == 0
    assert "+ is a higher number" in comparer.out
    words = [line.split() for line in comparer.out.splitlines() if line.startswith("S.t")]
    assert [(w[3], w[8], w[-1]) for w in words] == [
        ("lower", "+50.0%", "worse"),
        ("higher", "+50.0%", "better"),
    ]
    header, time, rate = (row[5:] for row in sheet())
    assert header[:3] == ["% Improvement", "Positive % Improvement Means", "Change (+ is higher)"]
    assert time == ["-33.33%", "lower", "50.00%", "45.15%", "55.01%", "worse", ""]
    assert rate[:3] == ["50.0%", "higher", "50.00%"]


def test_several_runs_against_one_base(comparer):
    paths = pair(measure(STEADY), measure(STEADY))
    Path("b.json").write_text(json.dumps(content(t=passed(measure(SLOW)))))
    Path("c,d.json").write_text(json.dumps(content(other=passed())))
    assert comparer("base.json", "new.json,b.json", "--fail-on-regression=5", "--html-report") == 1
    assert comparer.err == "regression in b.json: S.t latency\n"
    header, row = sheet()
    assert header[3:8] == ["23.06 baseline PBS", *["23.06", "% Improvement"] * 2]
    assert (row[5], row[7], row[header.index("b.json: Verdict")]) == ("0%", "-33.33%", "worse")
    assert "<h2>b.json</h2>" in Path("performance_test_report.html").read_text()
    # The runs share the allowance for false alarms.
    both = comparer.json("base.json", "new.json, b.json,")
    assert [each["confidence"] for each in (*both, comparer.json(*paths))] == [0.96, 0.96, 0.95]
    assert comparer.json("base.json", "c,d.json")["new"] == "c,d.json"
    assert "cannot read x.json" in comparer.refusal("base.json", "b.json,x.json")


def test_choosing_measures(comparer):
    runs = (content(t=passed(measure(STEADY), measure(v, "wait"))) for v in (STEADY, SLOW))
    paths = (*files(*runs), "--fail-on-regression=5")
    assert [comparer(*paths, "--measure", name) for name in ("latency", "wait")] == [0, 1]
    assert "a measure named wat" in comparer.refusal(*paths, "--measure=wat")


MADE = {
    "cluster": "private",
    "cluster_args": ["--cluster", "private", "--pbs-exec", "/old"],
    "clock": "real",
    "jobs": "auto: up to 8, in 3.1 GB",
    "mock_mom": False,
    "load": 0.1,
    "cpus": 2,
    "test_conf": {},
    "build": {"path": "/old", "hash": "01"},
}


def made(load=0.2, **how):
    return content(t=passed(measure(STEADY)) | {"load": load}) | MADE | how


@pytest.mark.parametrize(
    ("how", "what"),
    [
        ({"cluster": "sandbox"}, "cluster: private and sandbox"),
        ({"mock_mom": True}, "MoMs: normal and mock"),
        ({"clock": "skip"}, "clock: real and skip"),
        ({"jobs": "4"}, "-j: auto and 4"),
        ({"cpus": 64}, "CPUs: 2 and 64"),
        ({"load": 5}, "load: 0.2 and 5.0"),
        ({"test_conf": {"jobs": "9"}}, "-p jobs: not given and 9"),
        ({"cluster_args": ["--platform", "craysim"]}, "flags: none and --platform craysim"),
    ],
)
def test_unlike_runs_are_named_and_not_gated(comparer, how, what):
    paths, name = files(made(), made(**how)), what.partition(":")[0]
    assert comparer(*paths) == 0
    assert f"the runs differ in {what}" in comparer.out
    assert f"The runs are unlike: they differ in {name}." in comparer.out
    assert sheet()[1][-1].lstrip("'") == name
    assert comparer(*paths, "--fail-on-regression=5") == 2
    assert f"which differ in {name}." in comparer.err
    assert comparer(*paths, "--fail-on-regression=5", "--allow-unlike") == 0


def test_another_build_on_a_machine_with_cpus_to_spare_is_alike(comparer):
    other = {"build": {"path": "/new", "hash": "02"}, "cluster_args": ["--pbs-exec", "/new"]}
    paths = files(made(), made(1.9, jobs="auto: up to 8, in 2.9 GB", **other))
    assert comparer(*paths, "--fail-on-regression=5") == 0
    assert "new.json (PBS 23.06, in /new, hash 02)" in comparer.out
    assert "Notes" not in comparer.out
    assert "needs --fail-on" in comparer.refusal(*paths, "--allow-unlike")


def test_files_that_record_less_are_gated_with_a_note(comparer):
    bare = content(t=passed(measure(STEADY)))
    assert comparer(*files(bare, made(9)), "--fail-on-regression=5") == 0
    assert "base run may differ in what it does not record: cluster, MoMs" in comparer.out
    assert "the machine was busy in the new run (load 9.0 on 2 CPUs)" in comparer.out
    assert comparer(*files(bare, made(cluster="sandbox")), "--fail-on-regression=5") == 2
    samples = sorted(Path(__file__).parents[1].glob("runner/results-v*.json"))
    assert len(comparer.json(samples[-1], ",".join(map(str, samples)))) == len(samples) >= 3


def interleaved(means, pairing="x", load=0):
    rounds = [
        passed(measure([mean] * 5)) | {"load": load} if mean else {"status": "FAIL"}
        for mean in means
    ]
    return content(t=rounds) | {"pairing": {"id": pairing}, "cpus": 2}


def test_interleaved_runs_are_compared_round_by_round(comparer):
    old, new = [10, 20, 5, 40, 10], [12.1, 23.8, 6, 48, 12.1]
    found = comparer.json(*files(interleaved(old), interleaved(new, load=9)))
    assert (found["interleaved"], found["confidence"], found["differences"]) == (True, 0.99, [])
    # The gaps are 0.1, -0.2, 0, 0 and 0.1 over the mean of 20.4; t is 4.604.
    [change] = found["measures"]
    assert change["interval"] == pytest.approx([18.53, 21.49], abs=0.01)
    [apart] = comparer.json(*files(interleaved(old), interleaved(new, "y")))["measures"]
    assert (change["verdict"], apart["verdict"]) == ("worse", "no clear change")
    # A round that failed takes its partner with it.
    new[1] = None
    [change] = comparer.json(*files(interleaved(old), interleaved(new)))["measures"]
    assert (change["base"], change["verdict"]) == ({"mean": 16.25, "samples": 4}, "worse")
    comparer("base.json", "new.json")
    assert "S.t: PASS -> FAIL in 1 of 5 rounds" in comparer.out


def test_error_rates_of_interleaved_runs_under_a_changing_load():
    rng = random.Random(1)

    def verdicts(slowdown):
        loads = [rng.lognormvariate(0, 0.5) for _ in range(10)]
        runs = Run("old", pairing="x"), Run("new", pairing="x")
        for run, name in itertools.product(runs, "abc"):
            scale = slowdown if (run.label, name) == ("new", "a") else 1
            rounds = {n: scale * load * rng.lognormvariate(0, 0.05) for n, load in enumerate(loads)}
            run.measures["t", name] = Measure("sec", None, rounds)
        return [change.verdict for change in compare(*runs).changes]

    assert sum(set(verdicts(1)) != {"no clear change"} for _ in range(200)) <= 6
    assert sum(verdicts(1.2)[0] == "worse" for _ in range(50)) >= 45


def test_the_chart_as_a_file(comparer):
    paths = pair(measure(STEADY), measure(SLOW))
    assert comparer(*paths, "--chart", "all.PNG") == 0
    assert Path("all.PNG").read_bytes().startswith(b"\x89PNG")
    assert "expected one of .png" in comparer.refusal(*paths, "--chart", "all.txt")
    paths = pair(measure(STEADY), measure(SLOW, "other"))
    assert "no measure in common" in comparer.refusal(*paths, "--chart", "none.png")
