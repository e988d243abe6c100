"""What the charts plot."""

import pytest
from matplotlib.figure import Figure

from ptl.utils.analysis.comparing.compare import Change, Measure, Run, compare
from ptl.utils.analysis.comparing.stats import Sample
from ptl.utils.analysis.presenting import charts, overview
from ptl.utils.analysis.reading.sources import Finder
from ptl.utils.analysis.summarizing.logset import LogSet


def drawn(draw, *what):
    axes = Figure().subplots()
    draw(axes, *what)
    return axes


@pytest.fixture
def runs(write_home):
    logs = LogSet("home", Finder().discover(str(write_home("home", [150, 150, 30])), print))
    logs.read(None, None, show_progress=False)
    return {"": logs}


def test_jobs_over_time(runs):
    axes = drawn(charts.jobs, runs, ["queued", "running"])
    peaks = {line.get_label(): max(line.get_ydata()) for line in axes.lines}
    assert peaks == {"queued": 2, "running": 1}
    assert axes.get_xlabel() == "seconds since 2024-05-06 10:00:00"


def test_cycles_over_time(runs):
    [line] = drawn(charts.cycles, runs).lines
    assert line.get_xydata().tolist() == [[0, 150], [100, 150], [200, 30]]


@pytest.mark.parametrize(
    ("waits", "bars"),
    [([30, 150, 150], {28: 1, 148: 2}), ([-1, 0], {0: 2}), ([0.5, 40], {0: 1, 40: 1})],
)
def test_every_wait_is_in_its_bin(waits, bars):
    logs = LogSet("home", {})
    logs.accounting.jobs.waits.extend(waits)
    found = drawn(charts.waits, {"": logs}).patches
    assert {bar.get_x(): bar.get_height() for bar in found if bar.get_height()} == bars


def test_many_samples_are_thinned_but_keep_their_extremes():
    base, new = Sample.of([5] * 4321 + [1, 9] + [5] * 4321), Sample.of([6, 7, 8])
    lines = drawn(charts.samples, Change("t", "m", "sec", False, base, new, 0.025)).lines
    assert [set(line.get_ydata()) for line in lines] == [{5}, {1, 5, 9}, {7}, {6, 7, 8}]
    assert len(lines[1].get_ydata()) <= 1000


def test_all_changes_with_their_intervals():
    def run(**samples):
        return Run(
            "run", measures={("t", k): Measure("s", Sample.of(v)) for k, v in samples.items()}
        )

    steady = [9.9, 10, 10.1]
    base = run(slow=steady, wide=steady, few=steady, zero=[0, 0, 0])
    found = compare(base, run(slow=[14.9, 15, 15.1], wide=[1, 2, 27], few=[8], zero=steady))
    axes = drawn(overview.draw, [found])
    dots = [line.get_xydata().tolist()[0] for line in axes.lines if line.get_marker() == "o"]
    assert dots == [[50, 0], [0, 1], [-20, 2]]
    slow, wide = (bar.get_segments()[0][:, 0] for bar in axes.collections)
    assert tuple(slow) == found.changes[0].interval
    [arrow] = (line for line in axes.lines if line.get_marker() == ">")
    assert arrow.get_xdata()[0] == wide[1] < axes.get_xlim()[1] < found.changes[1].interval[1]
    assert [label.get_text() for label in axes.child_axes[0].get_yticklabels()] == [
        "+50.0%, worse",
        "+0.0%, no clear change",
        "-20.0%, too few samples",
        "+10 s, worse",
    ]
