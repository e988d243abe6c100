"""Jobs, runs and phases from accounting records. The files in data are OpenPBS 23.06's own."""

import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptl.lib.formats.accounting import parse_record, parse_records
from ptl.utils.analysis.lives.follow import Lives
from ptl.utils.analysis.lives.holdings import Nodes, holding
from ptl.utils.analysis.summarizing.waits import wait_of

DATA = Path(__file__).with_name("data")
T0, HOUR, DAY = 1714989600, 3600, 86400
PLACE = "user=al exec_host=n1/0*2 exec_vnode=(n1:ncpus=2)"


def line(at, kind, name, text="", ahead=0):
    stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(T0 + at + ahead))
    return f"{stamp};{kind};{name};{text}"


def start(at, name="1.h", more="", ahead=0):
    return line(at, "S", name, f"{PLACE} start={T0 + at} {more}", ahead)


def end(began, at, name="1.h", kind="E", more="", ahead=0):
    return line(at, kind, name, f"{PLACE} start={T0 + began} end={T0 + at} {more}", ahead)


def follow(*lines):
    lives = Lives()
    return lives, {job.id: job for job in lives.read(parse_records(lines))}


def spans(job):
    return [(run.start - T0, run.end - T0, run.ending) for run in job.runs]


def shape(run):
    return [(phase.seconds, phase.held.get("ncpus", 0)) for phase in run.phases]


def real(name):
    lives, jobs = follow(*(DATA / name).read_text().splitlines())
    assert lives.warnings() == []
    return lives, jobs, {job.text("jobname"): job for job in jobs.values()}


def test_phases_as_pbs_logs_them():
    _, _, jobs = real("lives.acct")
    runs = {name: job.runs[0] for name, job in jobs.items() if job.runs}
    assert shape(runs["suspended"]) == [(3, 2), (3, 0), (7, 2)]
    assert runs["suspended"].phases[1].held == {}
    assert runs["restricted"].phases[1].held == {"mem": 100 << 20}
    assert shape(runs["gone_asleep"]) == [(3, 1), (2, 0)]
    assert shape(runs["released"]) == [(4, 4), (7, 2)]
    assert [len(phase.hosts) for phase in runs["released"].phases] == [2, 1]
    assert (runs["released"].walltime, runs["released"].charged("ncpus")) == (10, 28)


def test_fates_as_pbs_logs_them():
    _, by_id, jobs = real("lives.acct")
    for name in ("rerun", "forced"):
        assert [(r.number, r.ending) for r in jobs[name].runs] == [(1, "requeued"), (2, "ended")]
    outcomes = {name: jobs[name].outcome for name in ("held", "unrun", "killed", "unfinished")}
    assert list(outcomes.values()) == ["deleted", "deleted", "ended", "unfinished"]
    assert jobs["killed"].deleted is not None
    assert jobs["after"].depend == "afterok:7.ptl01@ptl01"
    assert (jobs["late"].text("project"), jobs["late"].text("account")) == ("apollo", "acc")
    assert wait_of(jobs["late"]) == (1, 2)
    assert jobs["altered"].submitted["Resource_List.walltime"] == "00:01:00"
    assert jobs["altered"].request["walltime"] == "00:02:00"
    array = [by_id[f"11[{index}].ptl01"] for index in ("", 1, 2, 3, 4)]
    assert [len(job.runs) for job in array] == [0, 2, 1, 1, 0]
    assert (array[4].outcome, array[4].array) == ("deleted", "11[].ptl01")


def test_exclusive_checkpointed_and_reserved_as_pbs_logs_them():
    lives, _, jobs = real("holdings.acct")
    (phase,) = jobs["excl"].runs[0].phases
    assert (phase.allotted["ncpus"], phase.held["ncpus"]) == (1, 4)
    assert jobs["excl"].text("account") == "my account"
    first, second = jobs["checkpointed"].runs
    assert (first.ending, second.start - first.end, shape(second)[0][1]) == ("checkpointed", 4, 1)
    (reservation,) = lives.reservations
    assert (reservation.end - reservation.start, reservation.held) == (37, {"ncpus": 2})
    assert jobs["reserved"].text("resvID") == reservation.id


def test_walltime_goes_on_after_a_checkpoint():
    last = end(500, 530, more="resources_used.walltime=00:02:10")
    _, jobs = follow(start(0), line(100, "C", "1.h"), line(500, "T", "1.h"), last)
    assert [run.walltime for run in jobs["1.h"].runs] == [100, 30]


@pytest.mark.parametrize("again", ["R", "E"])
def test_a_run_that_is_told_of_twice_is_one(again):
    used = "resources_used.walltime=00:01:00 run_count=1"
    twice = end(0, 60, kind=again, more=used)
    _, jobs = follow(start(0), end(0, 60, kind="R", more=used), twice)
    assert spans(jobs["1.h"]) == [(0, 60, "requeued")]


@pytest.mark.parametrize(
    ("result", "walltime"),
    [
        ("Exit_status=-11 resources_used.walltime=00:00:07", 7),
        ("Exit_status=-11 resources_used.walltime=00:00:00", 9),
        ("Exit_status=-3 resources_used.walltime=00:00:00", 0),
        ("Exit_status=-3", 0),
    ],
)
def test_a_requeued_runs_walltime(result, walltime):
    _, jobs = follow(start(0), end(0, 9, kind="R", more=result))
    assert jobs["1.h"].runs[0].walltime == walltime


def test_an_end_that_is_logged_twice_is_one():
    assert len(list(Lives().read(parse_records([start(0), end(0, 9), end(0, 11)])))) == 1


def test_an_id_that_is_used_again_is_another_job():
    lines = [start(0, more="ctime=1"), start(9, more="ctime=2"), end(9, 20, more="ctime=2")]
    assert [job.outcome for job in Lives().read(parse_records(lines))] == ["lost", "ended"]


def test_starts_with_no_end():
    lives, jobs = follow(
        start(0, "1.h", "Resource_List.walltime=01:00:00"),
        start(0, "2.h", "Resource_List.walltime=01:00:00"),
        start(0, "3.h"),
        start(0, "4.h"),
        line(10, "a", "2.h", "Resource_List.walltime=09:00:00"),
        line(20, "D", "3.h", "Job deleted, execution node n1 down"),
        start(30, "4.h"),
        end(30, 5 * HOUR, "4.h"),
    )
    assert spans(jobs["1.h"]) == [(0, HOUR, "lost")]
    assert spans(jobs["2.h"]) == [(0, 5 * HOUR, "unfinished")]
    assert spans(jobs["3.h"]) == [(0, 20, "deleted")]
    assert spans(jobs["4.h"]) == [(0, 30, "lost"), (30, 5 * HOUR, "ended")]
    assert "2 run(s) have no end" in lives.warnings()[0]


def test_an_end_with_no_start_keeps_its_later_phases():
    wide = f"exec_host=n1/0*2+n2/0*2 exec_vnode=(n1:ncpus=2)+(n2:ncpus=2) start={T0 - 100}"
    _, jobs = follow(
        line(0, "z", "1.h"),
        line(10, "r", "1.h"),
        line(30, "u", "1.h", wide),
        line(30, "c", "1.h", f"{PLACE} start={T0 - 100}"),
        line(70, "E", "1.h", f"{wide} end={T0 + 70}"),
    )
    (run,) = jobs["1.h"].runs
    assert (shape(run), run.start_logged) == ([(100, 4), (10, 0), (20, 4), (40, 2)], False)


def test_a_gap_ends_only_the_runs_that_are_not_heard_of_again():
    lives, jobs = follow(start(0), start(0, "2.h"), end(0, 9 * DAY, "2.h"))
    assert spans(jobs["1.h"]) == [(0, 14 * HOUR, "lost")]
    assert spans(jobs["2.h"]) == [(0, 9 * DAY, "ended")]
    assert "2024-05-07 to 2024-05-14" in lives.warnings()[0]


@pytest.mark.parametrize("reader", ["UTC", "EST5EDT,M3.2.0,M11.1.0", "IST-5:30"])
@pytest.mark.parametrize(("before", "after"), [(-6, -6), (2, 1), (1, 2)])
def test_other_zones_and_changes_of_clocks(zone, reader, before, after):
    zone(reader)
    before, after = before * HOUR, after * HOUR
    lives, jobs = follow(
        start(0, ahead=before),
        line(600, "z", "1.h", ahead=before),
        # When clocks go forward, only a record with an epoch time can show it.
        *[start(700, "2.h", ahead=after)] * (after > before),
        line(900, "r", "1.h", ahead=after),
        end(0, 1000, ahead=after),
    )
    assert spans(jobs["1.h"]) == [(0, 1000, "ended")]
    assert (shape(jobs["1.h"].runs[0]), lives.warnings()) == ([(600, 2), (300, 0), (100, 2)], [])


def test_the_hour_that_autumn_repeats(zone):
    zone("EST5EDT,M3.2.0,M11.1.0")
    first = 1730609400  # 00:50, summer time.
    rows = [
        ("00:50", "S", f"{PLACE} start={first}"),
        *(("01:50", "z", ""), ("01:10", "r", ""), ("01:55", "z", ""), ("02:05", "r", "")),
        ("02:10", "E", f"{PLACE} start={first} end={first + 140 * 60}"),
    ]
    lives, jobs = follow(*(f"11/03/2024 {at}:00;{kind};1.h;{text}" for at, kind, text in rows))
    assert [phase.seconds / 60 for phase in jobs["1.h"].runs[0].phases] == [60, 20, 45, 10, 5]
    assert lives.timeline.last - lives.timeline.first == 140 * 60


@pytest.mark.parametrize(
    ("place", "sharing", "cpus"),
    [
        ("pack", "default_shared", 1),
        ("pack:excl", "default_shared", 4),
        ("exclhost", "default_shared", 8),
        ("excl", "ignore_excl", 1),
        ("free", "default_excl", 4),
        ("shared", "default_excl", 1),
        ("shared", "force_exclhost", 8),
    ],
)
def test_exclusive_placement_by_the_nodes_sizes(place, sharing, cpus):
    size = {"resources_available.host": "n", "resources_available.ncpus": "4", "sharing": sharing}
    nodes = Nodes([{"id": "n[0]", **size}, {"id": "n[1]", **size}])
    fields = {"exec_vnode": "(n[0]:ncpus=1)", "Resource_List.place": place}
    assert holding(fields, nodes).held["ncpus"] == cpus


def test_released_resources_are_no_part_of_a_hooks_value():
    for more in ("", " resources_used.x=a b"):
        text = f"resources_used.watts=5{more} resources_released=(n1:ncpus=2)+(n2:ncpus=1)"
        record = parse_record(line(0, "z", "1.h", text))
        assert record.usage["watts"] == 5
        assert record.fields["resources_released"] == "(n1:ncpus=2)+(n2:ncpus=1)"


def test_records_between_bare_crs():
    assert [r.type for r in parse_records([f"{start(0)}\r{end(0, 9)}\r"])] == ["S", "E"]


_FIELDS = st.lists(
    st.sampled_from(
        [
            PLACE,
            *(f"{key}={value}" for key in ("start", "end", "ctime") for value in (0, T0, T0 + 50)),
            "start=99999999999999",
            "exec_vnode=+(:=)",
            "Resource_List.walltime=00:00:05",
            "resources_used.walltime=00:00:20",
            "resources_released=(n1:ncpus=9)",
        ]
    ),
    max_size=5,
)
_RECORDS = st.tuples(
    st.sampled_from([0, 1, 60, -HOUR, 3 * DAY]),
    st.sampled_from("QSSERDAMCTzruceasBk"),
    st.sampled_from(["1.h", "2[].h", "2[1].h"]),
    _FIELDS,
)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.lists(_RECORDS, max_size=12))
def test_any_records_give_phases_that_fill_their_runs(rows):
    lines, now = [], 0
    for step, kind, name, fields in rows:
        now += step
        lines.append(line(now, kind, name, " ".join(fields)))
    for job in Lives().read(parse_records(lines)):
        for run in job.runs:
            edges = [run.start, *(phase.end for phase in run.phases)]
            assert [phase.start for phase in run.phases] == edges[:-1]
            assert (edges, edges[-1]) == (sorted(edges), run.end)
            assert all(phase.walltime >= 0 for phase in run.phases)
