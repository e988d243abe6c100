"""Replays on real PBS, of cases small enough to work out on paper. Times are from the start."""

import struct

import psutil
import pytest

from ptl.lib.core.units import format_duration
from ptl.lib.formats.accounting import parse_record
from ptl.utils.replay import playing, running
from ptl.utils.replay.orders import ReplayError
from ptl.utils.replay.scenario import Scenario
from ptl.utils.replay.workload.model import Submission, Task, Workload
from ptl.utils.site.model import Hook, Site

#: Monday 6 January 2025, 08:00 UTC.
START = 1736150400
HOUR = 3600
TOLERANCE = 0


@pytest.fixture(autouse=True)
def real_pbs():
    try:
        playing.check(None)
    except ReplayError as error:
        pytest.skip(f"needs real PBS: {error}")


def site(nodes=1, **config):
    made = Site()
    made.queues["workq"] = queue()
    made.server["default_queue"] = "workq"
    made.nodes = {f"n{number}": {"resources_available.ncpus": "4"} for number in range(nodes)}
    made.configure(config)
    return made


def queue(**attributes):
    return {"queue_type": "Execution", "enabled": "True", "started": "True", **attributes}


def job(id, arrival, runs, walltime=HOUR, select="1:ncpus=4", user="alice", **more):
    """``runs`` is a run time, a task, or an array's run times."""
    if isinstance(runs, list):
        tasks = tuple(Task(seconds, index) for index, seconds in enumerate(runs, 1))
    else:
        tasks = (runs if isinstance(runs, Task) else Task(runs),)
    resources = {"select": select} | ({"walltime": format_duration(walltime)} if walltime else {})
    return Submission(id, START + arrival, user, resources, tasks, **more)


class Result:
    """A run, with its records by type and by the workload's id."""

    def __init__(self, run):
        self.run, self.records = run, {}
        for file in sorted(run.accounting.iterdir()):
            for record in map(parse_record, file.read_text().splitlines()):
                number, bracket, index = record.id.partition(".")[0].partition("[")
                if (id := run.ids.get(number + "[]" * len(bracket))) and index != "]":
                    name = id.removesuffix("[]") + bracket + index
                    self.records.setdefault(record.type, {})[name] = record

    def times(self, field):
        return {id: each.number(field) - START for id, each in self.records["E"].items()}

    def check_starts(self, **expected):
        assert self.run.status == "complete", self.run.detail
        found = {id.replace("[", "").rstrip("]"): at for id, at in self.times("start").items()}
        assert found == pytest.approx(expected, abs=TOLERANCE)

    def held(self, id):
        return self.times("end")[id] - self.times("start")[id]


def workload(jobs, zone="UTC"):
    return Workload(tuple(jobs), START, START + HOUR, zone)


@pytest.fixture
def replay(tmp_path):
    def run(site, *jobs, zone="UTC", cycle=0, qmgr=()):
        scenario = Scenario(qmgr=tuple(("here", line) for line in qmgr))
        return Result(*running.replay(site, workload(jobs, zone), [scenario], tmp_path, cycle))

    return run


def test_first_in_first_out(replay):
    result = replay(
        site(),
        job("a", 0, 600, user="bob", group="chem", project="p1", account="A 1", name="first"),
        job("b", 10, 0),
        job("overruns", 20, 700, walltime=600),
        job("unlimited", 30, 20 * HOUR, walltime=None),
        job("gone", 40, 100, deleted=START + 500),
        job("late", 50, 100, eligible=START + 30 * HOUR),
        job("huge", 60, 100, select="1:ncpus=64"),
        job("lost", 70, 100, queue="nowhere"),
        job("odd", 80, 100, select="1:ncpus=many"),
        zone="America/Denver",
    )
    result.check_starts(a=0, b=600, overruns=600, unlimited=1300, late=30 * HOUR)
    held = [result.held(id) for id in ("a", "b", "overruns", "unlimited")]
    assert held == pytest.approx([600, 0, 700, 20 * HOUR], abs=0)
    first = result.records["E"]["a"].fields
    assert [first[key] for key in ("user", "group", "project", "account", "jobname")] == [
        *("bob", "chem", "p1", "A 1", "first")
    ]
    assert first["Resource_List.walltime"] == "01:00:00"
    assert first["resources_used.walltime"] == "00:10:00"
    assert "Resource_List.walltime" not in result.records["E"]["unlimited"].fields
    assert "01/06/2025 01:08:2" in "".join(
        line for line in (result.run.accounting / "20250106").open() if ";D;" in line
    )
    assert result.run.refused.keys() == {"lost", "odd"}
    assert result.run.refused["lost"] == "Unknown queue"
    assert "Illegal" in result.run.refused["odd"]
    assert result.run.waiting.keys() == {"huge"}
    assert "ncpus" in result.run.waiting["huge"]
    assert (result.run.ncpus, result.run.notes) == (4, ())


def test_backfill_goes_by_the_walltimes_asked_for(replay):
    result = replay(
        site(2, strict_ordering="true all"),
        job("a", 0, 3000, walltime=HOUR),
        job("wide", 10, 500, select="2:ncpus=4"),
        job("long", 1000, 100, walltime=2700),  # would run 100 s past a's walltime
        job("short", 1000, 2200, walltime=2500),
    )
    result.check_starts(a=0, short=1000, wide=3200, long=3700)


def fair(**config):
    made = site(2, fair_share="true all", **config)
    made.schedulers["default"].files["resource_group"] = b"alice 1 root 10\nbob 2 root 10\n"
    return made


@pytest.mark.parametrize(
    ("resource", "first", "second"), [("cput", "a2", "b2"), ('"ncpus*walltime"', "b2", "a2")]
)
def test_fairshare_counts_what_jobs_used(replay, resource, first, second):
    result = replay(
        fair(fairshare_usage_res=resource),
        job("a1", 0, Task(3000, cput=3000)),  # keeps one CPU of its four busy
        job("b1", 0, Task(2000, cput=8000), user="bob"),
        job("a2", 10, 100, select="2:ncpus=4"),
        job("b2", 10, 100, select="2:ncpus=4", user="bob"),
    )
    result.check_starts(a1=0, b1=0, **{first: 3000, second: 3100})
    assert result.records["E"]["b1"].fields["resources_used.cput"] == "02:13:20"
    asked = {key for key in result.records["E"]["b1"].fields if key.startswith("Resource_List.")}
    assert {key.partition(".")[2] for key in asked} == {
        *("ncpus", "nodect", "place", "select", "walltime")
    }


def test_a_job_is_placed_before_the_next_of_its_second_arrives(replay):
    made = site(job_sort_key='"ncpus HIGH"')
    result = replay(made, job("small", 5, 100, select="1:ncpus=1"), job("large", 5, 100))
    result.check_starts(small=5, large=105)


def test_nodes_that_come_free_in_one_second_are_given_out_one_by_one(replay):
    result = replay(
        site(2),
        job("a", 0, 100),
        job("b", 10, 90),
        job("wide", 20, 50, select="2:ncpus=4"),
        job("narrow", 30, 200),
    )
    result.check_starts(a=0, b=10, narrow=100, wide=300)


def test_a_job_that_is_requeued_in_its_last_second_runs_again_in_full(replay):
    made = site(3)
    made.queues["express"] = queue(Priority="200")
    made.schedulers["default"].attributes["preempt_order"] = "R"
    result = replay(
        made,
        job("first", 0, 100, queue="express"),
        job("second", 5, 95, queue="express"),
        job("low", 10, 90),
        job("high", 20, 50, queue="express", select="2:ncpus=4"),
    )
    result.check_starts(first=0, second=5, high=100, low=100)
    assert result.held("low") == 90


@pytest.mark.parametrize(("resource", "walltime"), [("cput", HOUR), ("walltime", None)])
def test_within_a_cycle_fairshare_charges_only_what_was_asked_for(replay, resource, walltime):
    result = replay(
        fair(fairshare_usage_res=resource),
        job("first", 0, 100, select="2:ncpus=4", user="bob"),
        job("a1", 10, Task(100, cput=400), walltime),
        job("a2", 11, Task(100, cput=400), walltime),
        job("b", 12, 100, user="bob"),
    )
    result.check_starts(first=0, a1=100, a2=100, b=200)


@pytest.mark.parametrize(("seconds", "first", "second"), [(10, "b2", "a"), (16, "a", "b2")])
def test_a_job_costs_nothing_until_its_moms_first_poll(replay, seconds, first, second):
    both = "2:ncpus=4"
    result = replay(
        fair(fairshare_usage_res="walltime"),
        job("b1", 0, seconds, select=both, user="bob"),
        job("b2", seconds - 4, 100, select=both, user="bob"),
        job("a", seconds - 2, 100, select=both),
    )
    result.check_starts(b1=0, **{first: seconds, second: seconds + 100})


def test_usage_from_a_later_snapshot_still_decays(replay):
    made = fair(fairshare_decay_time="01:00:00", fairshare_decay_factor="0.01")
    head = struct.pack("9sdq", b"PBS_MAG!", 2, START + 1000 * HOUR)
    made.schedulers["default"].files["usage"] = head + struct.pack("50sd", b"alice", 1e6)
    result = replay(
        made,
        job("b1", 5 * HOUR + 100, 2000, user="bob", select="2:ncpus=4"),
        job("b2", 5 * HOUR + 110, 100, user="bob", select="2:ncpus=4"),
        job("a", 5 * HOUR + 120, 100, select="2:ncpus=4"),
    )
    result.check_starts(b1=5 * HOUR + 100, a=5 * HOUR + 2100, b2=5 * HOUR + 2200)


def test_dependencies_and_arrays(replay):
    one = "1:ncpus=1"
    result = replay(
        site(),
        job("good", 0, 100, select=one),
        job("bad", 0, Task(200, exit_status=3), select=one),
        job("then", 5, 50, select=one, depend=(("afterok", "good"),)),
        job("never", 5, 50, select=one, depend=(("afterok", "bad"),)),
        job("mend", 5, 50, select=one, depend=(("afternotok", "bad"),)),
        job("late", 500, 50, select=one, depend=(("afterok", "good"),)),
        job("moot", 500, 50, select=one, depend=(("afterok", "bad"),)),
        job("needless", 500, 50, select=one, depend=(("afternotok", "good"),)),
        job("x[]", 1000, [300, 100, 150, 40], select="1:ncpus=2"),
        job("sum", 1010, 50, select=one, depend=(("afterok", "x[]"),)),
        job("y[]", 2000, [100, 100, 100], deleted=START + 2150),
    )
    result.check_starts(
        **{"good": 0, "bad": 0, "then": 100, "mend": 200, "late": 500},
        **{"x1": 1000, "x2": 1000, "x3": 1100, "x4": 1250, "sum": 1300, "y1": 2000, "y2": 2100},
    )
    assert result.records["E"]["bad"].fields["Exit_status"] == "3"
    assert result.records["A"].keys() == {"never", "moot", "needless"}
    assert not result.run.waiting


def test_jobs_that_are_there_at_the_start(replay):
    result = replay(
        site(2, strict_ordering="true all"),
        job("old", -4000, Task(3500, start=START - 3000, exec_vnode="(n1:ncpus=4)")),
        job("wide", -2000, 100, select="2:ncpus=4"),
        job("long", -1000, 100, walltime=700),  # old has 600 s left, as the scheduler sees it
        job("short", -900, 100, walltime=500),
        job("moved", -800, Task(900, start=START - 700, exec_vnode="(gone:ncpus=4)")),
    )
    result.check_starts(old=-3000, short=0, wide=500, long=600, moved=600)
    assert result.records["E"]["old"].fields["exec_vnode"] == "(n1:ncpus=4)"
    assert "1 jobs that were running at the start" in result.run.notes[0]


@pytest.mark.parametrize(
    ("order", "start", "end"), [("S", 0, 2500), ("R", 2100, 3100), ("D", 0, 600)]
)
def test_preemption(replay, order, start, end):
    made = site()
    made.queues["express"] = queue(Priority="200")
    made.schedulers["default"].attributes["preempt_order"] = order
    result = replay(
        made, job("low", 0, 1000, walltime=1100), job("high", 600, 1500, queue="express")
    )
    result.check_starts(low=start, high=600)
    assert result.times("end")["low"] == pytest.approx(end, abs=TOLERANCE)
    assert not result.run.notes


def test_a_running_job_whose_nodes_are_not_known_is_placed(replay):
    result = replay(site(), job("old", -900, Task(1000, start=START - 700)), job("new", -800, 5))
    result.check_starts(old=-700, new=300)


def test_the_servers_hooks_apply(replay):
    script = b"""import pbs
event = pbs.event()
if event.requestor == "bob":
    event.reject("not you, bob")
event.job.Resource_List["walltime"] = pbs.duration(300)
"""
    made = site()
    made.hooks["limit"] = Hook({"event": "queuejob"}, script)
    made.hooks["node"] = Hook({"event": "execjob_begin"}, b"import pbs\npbs.event().reject()\n")
    result = replay(made, job("a", 0, 1000), job("b", 5, 100, user="bob"), job("c", 9, 100))
    result.check_starts(a=0, c=300)
    assert result.run.refused == {"b": "not you, bob"}
    assert "1 jobs were killed" in result.run.notes[-1]


def test_a_user_is_in_a_group_that_the_jobs_queue_admits(replay):
    made = site()
    made.queues["gpu"] = queue(acl_group_enable="True", acl_groups="gpuusers")
    replay(made, job("a", 0, 10, group="chem", queue="gpu")).check_starts(a=0)


def test_use_is_counted_however_often_jobs_start(replay):
    small = [job(f"s{n}", n, 1, select="1:ncpus=1", user="carol") for n in range(100)]
    result = replay(
        fair(fairshare_usage_res="walltime"),
        job("a1", 0, 100),
        *small,
        job("a2", 99, 10, select="2:ncpus=4"),
        job("b", 99, 10, select="2:ncpus=4", user="bob"),
    )
    assert [result.times("start")[id] for id in ("b", "a2")] == [100, 110]


def test_a_job_waits_for_its_time_of_day(replay):
    made = site()
    made.schedulers["default"].files["dedicated_time"] = b"01/06/2025 08:30 01/06/2025 20:00\n"
    replay(made, job("a", 0, 100)).check_starts(a=12 * HOUR)


def test_cycles_kept_apart_delay_only_starts(replay):
    result = replay(site(), job("a", 0, 30), job("b", 20, 250), job("c", 40, 10), cycle=100)
    result.check_starts(a=0, b=100, c=350)
    assert result.times("ctime") == pytest.approx({"a": 0, "b": 20, "c": 40}, abs=0)
    assert "100 s apart" in result.run.notes[0]


def test_a_directive_that_pbs_refuses_is_named(replay, tmp_path):
    with pytest.raises(ReplayError, match=r"^here: .*Unknown queue"):
        replay(site(), job("a", 0, 30), qmgr=["set queue nowhere priority = 1"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("daemon", ["pbs_sched", "pbs_server", "pbs_mom"])
def test_a_crash_is_reported(tmp_path, daemon):
    jobs = [job(str(number), number * 100, 50) for number in range(2000)]
    (journal,) = running.journals(site(), workload(jobs), [Scenario()], tmp_path)

    def player(play, stopped):
        victims = [daemon]
        for news in playing.play(play, stopped):
            if news.done and victims:
                victims.clear()
                ours = psutil.Process().children(recursive=True)
                next(each for each in ours if each.name().startswith(daemon)).send_signal(11)
            yield news

    running.fill([journal], player=player)
    result = Result(journal.run(journal))
    assert result.run.status == "crashed"
    assert result.run.detail.startswith(f"{daemon} crashed.")
    assert "0" in result.records["E"]
