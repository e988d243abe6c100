"""Scenario files, and what they do to a site and to a workload."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ptl.utils.replay.scenario import Scenario, read_scenarios
from ptl.utils.replay.workload.generating import generate
from ptl.utils.replay.workload.model import WorkloadError
from ptl.utils.replay.workload.scaling import original
from ptl.utils.site.model import Site

TEXT = """\
# All of it.
load = 1.5   # more
[qmgr]
set server \\
  backfill_depth = 4
qmgr -c "set queue workq priority = 3"
[sched_config]
strict_ordering: true
job_sort_key: "ncpus HIGH" all
job_sort_key: "mem LOW" all
[nodes]
add 1 like big
add 1 ncpus=4 mem=2gb
remove n[12]
[hooks]
cap queuejob,modifyjob cap.py
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "cap.py").write_text("import pbs\n")

    def read(text):
        (tmp_path / "try.scenario").write_bytes(text.encode())
        return read_scenarios([tmp_path / "try.scenario"])[1]

    return read


@pytest.fixture
def site():
    big = {"resources_available.host": "big", "resources_available.ncpus": "8", "state": "offline"}
    return Site(nodes={"n1": {}, "n2": {}, "n3": {}, "big[0]": big, "big[1]": dict(big)})


def test_each_kind_of_change(read, site):
    scenario, before = read(TEXT), site.copy()
    assert (scenario.name, scenario.load) == ("try", 1.5)
    assert [(place[-6:], line) for place, line in scenario.qmgr] == [
        ("line 4", "set server backfill_depth = 4"),
        ("line 6", "set queue workq priority = 3"),
    ]
    assert scenario.sched_config["default"] == {
        "strict_ordering": ["True ALL"],
        "job_sort_key": ['"ncpus HIGH" all', '"mem LOW" all'],
    }
    changed = scenario.site(site)
    assert site == before
    assert changed.schedulers != site.schedulers
    assert list(changed.nodes) == ["n3", "big[0]", "big[1]", "added001", "added001[0]", "added002"]
    assert changed.nodes["added001[0]"] == {
        "resources_available.host": "added001",
        "resources_available.ncpus": "8",
    }
    assert changed.nodes["added002"]["resources_available.mem"] == "2gb"
    assert changed.hooks["cap"].script == b"import pbs\n"


def test_a_file_as_windows_saves_it_is_the_same(read):
    typed = "\ufeff" + TEXT.replace("[nodes]", "[ Nodes ]").replace("load =", "Load:")
    assert replace(read(typed.replace("\n", " \r\n")), text="") == replace(read(TEXT), text="")


def test_a_comment_may_hold_quotes(read):
    scenario = read("""load = 2 # next year's\n[sched_config]\nresources: "a #b" # it's "all" """)
    assert (scenario.load, scenario.sched_config["default"]) == (2, {"resources": ['"a #b"']})
    scenario = read("[qmgr]\ns s comment = 'a #b' # it's in C:\\\ns s backfill_depth = 4")
    assert [line for _, line in scenario.qmgr] == ["s s comment = 'a #b'", "s s backfill_depth = 4"]


def test_another_build_need_only_be_where_the_scenario_runs(read):
    assert read("pbs_exec = /on/dask/workers").pbs_exec == "/on/dask/workers"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "changes nothing"),
        ("\nset server x = 1", r"line 2: expected name, load or pbs_exec"),
        ("load = 1,2", "line 1: load is a number"),
        ("load = 2\nload = 3", "line 2: load is given twice"),
        ("name = Baseline\nload = 2", "the name Baseline is taken"),
        ("name = ../up\nload = 2", "can't name a folder"),
        ("pbs_exec = /x\n[sched_config]\nload = 2", "line 3: load goes above the first section"),
        ("[queues]", "line 1: .queues. is not a section"),
        ("[qmgr]\nprint server", "line 2: expected create"),
        ("[qmgr]\nc n n9", r"line 2: add and remove nodes in"),
        ("[sched_config]\nstrict_order: true", "line 2: .*did you mean strict_ordering"),
        ("[sched_config]\nbackfill_depth: 3", r"line 2: .*go in \[qmgr\]"),
        ("[sched_config]\nfair_share: yes", "line 2: fair_share is true or false"),
        ("[sched_config other]\nfair_share: true", "no scheduler other"),
        ("[nodes]\nadd 2", "line 2: expected add N"),
        ("[nodes]\nadd 2 like n9", "line 2: the site has no node n9"),
        ("[nodes]\nadd 2 ncpus=1 gpu=1", "line 2: the site has no resource gpu"),
        ("[nodes]\nadd 2 ncpus=many", "line 2: ncpus"),
        ("[nodes]\nremove n[1-12]", r"line 2: n\[1-12\].*one character"),
        ("[hooks]\nh queuejob cap.py\nh runjob cap.py", "line 3: h is given twice"),
        ("[nodes]\nremove *", "line 2: that leaves no node"),
        ("[hooks]\nh queuejob gone.py", "line 2: cannot read .*gone.py"),
    ],
)
def test_a_mistake_is_named(read, site, text, message):
    with pytest.raises(WorkloadError, match=message):
        read(text).site(site)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*TEXT.split(), "\n", "\n", "'", "\0", "\\", "0"]), max_size=12))
def test_any_text_is_a_scenario_or_gets_a_message(read, words):
    try:
        assert read(" ".join(words)) != Scenario()
    except WorkloadError as error:
        assert "try.scenario" in str(error)


@pytest.mark.parametrize("load", [0.5, 1.25, 3])
def test_load_changes_how_many_jobs_arrive_and_not_when(load):
    workload = generate(100, arrays=0.2, dependent=0.5)
    arrivals = {job.id: job.arrival for job in workload.jobs}
    jobs, seen = Scenario(load=load).workload(workload).jobs, set()
    for job in jobs:
        assert job.arrival == arrivals[original(job.id)]
        assert {on for _, on in job.depend} <= seen
        seen.add(job.id)
    assert len(seen) == 100 * load


def test_the_examples_are_scenarios():
    paths = sorted((Path(__file__).parents[3] / "examples").glob("*.scenario"))
    assert [each.name for each in read_scenarios(paths)] == ["baseline", "backfill", "growth"]
