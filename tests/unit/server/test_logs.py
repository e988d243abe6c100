"""Searching a log: time windows, earlier tests' lines, midnight, and polling's noise."""

import time

import pytest

from ptl.lib.cluster.current import current
from ptl.lib.cluster.logs import LogFolder, LogView
from ptl.lib.cluster.waiting.lines import Search
from ptl.lib.core.errors import PtlLogMatchError
from ptl.lib.formats.logs import parse_stamp
from ptl.lib.hosts.local import LocalHost

TEN = 1714989600  # 05/06/2024 10:00:00 UTC
POLL = "05/06/2024 10:00:08;0100;Server@h1;Req;;Type 19 request received from u@h1, sock=9"


@pytest.fixture
def zone(monkeypatch):
    def choose(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    choose("UTC")
    yield choose
    monkeypatch.undo()
    time.tzset()


class Log:
    def __init__(self, path, context):
        self.context = context
        self.path = path
        self.folder = LogFolder(LocalHost("h1"), str(path), None)

    def add(self, *lines, day="20240506", end="\n"):
        with open(self.path / day, "a") as file:
            file.write("\n".join(lines) + end)

    def mark(self):
        self.view = LogView(self.folder, self.folder.days())

    def search(self, text, n=50, allmatch=False, start=None, end=None, id=None):
        return Search(
            self.context,
            current().settling,
            self.view,
            text,
            id,
            n,
            True,
            allmatch,
            False,
            start,
            end,
        )


@pytest.fixture
def log(tmp_path, zone, context):
    context.options.max_wait = 0.05
    made = Log(tmp_path, context)
    made.add("05/06/2024 09:00:00;an earlier test's line")
    made.mark()
    return made


def test_stamps_with_and_without_a_fraction(zone):
    assert parse_stamp("05/06/2024 10:00:07.000125;x") == (TEN + 7.000125, False)
    assert parse_stamp("05/06/2024 10:00:07;x") == (TEN + 7, True)


def test_stamps_are_in_the_local_zone_of_their_own_date(zone):
    zone("America/New_York")
    assert parse_stamp("01/15/2024 12:00:00")[0] == 1705338000
    assert parse_stamp("07/15/2024 12:00:00")[0] == 1721059200


def test_a_whole_second_may_be_any_time_in_that_second(log):
    log.add("05/06/2024 10:00:07;coarse", "05/06/2024 10:00:07.500000;fine")
    assert log.search("coarse", start=TEN + 7.9).present(1, 0)
    with pytest.raises(PtlLogMatchError):
        log.search("fine", start=TEN + 7.9).present(1, 0)


def test_a_test_that_runs_past_midnight_reads_both_days(log):
    log.add("05/06/2024 23:59:58;before")
    log.add("05/07/2024 00:00:03;after", day="20240507")
    start = TEN + 14 * 3600 - 10
    assert [line for _, line in log.search(";", allmatch=True, start=start).present(1, 0)] == [
        "05/06/2024 23:59:58;before",
        "05/07/2024 00:00:03;after",
    ]


def test_an_unstamped_line_belongs_to_the_record_above(log):
    log.add("05/06/2024 10:00:07;0006;Server@h1;Hook;h;MSG=top", "bottom,K=v")
    assert log.search("K=v", start=TEN).present(1, 0) == (1, "bottom,K=v")


def test_half_a_line_is_read_when_it_is_whole(log):
    log.add("05/06/2024 10:00:07;Exit_status=1", end="")
    log.search("Exit_status=1").absent()
    log.add("37")
    assert log.search("Exit_status").present(1, 0)[1].endswith("=137")


def test_an_earlier_tests_line_is_a_last_resort_and_a_doubt(log):
    log.search("earlier").absent()
    with pytest.raises(PtlLogMatchError):
        log.search("earlier").present(1, 0)
    assert log.context.run.doubts == []
    assert log.search("earlier").present(5, 0.5)
    assert "matched only a line from before this test" in log.context.run.doubts[0]


def test_polls_do_not_use_up_n_but_other_lines_do(log):
    log.add("05/06/2024 10:00:07;wanted", *[POLL] * 500)
    assert log.search("wanted", n=10).present(1, 0)
    log.add(*["05/06/2024 10:00:09;other"] * 10)
    with pytest.raises(PtlLogMatchError):
        log.search("wanted", n=10).present(1, 0)
    assert log.search("wanted", n=10).present(2, 0)


def test_a_log_that_the_test_removed_is_read_from_its_start(log):
    (log.path / "20240506").unlink()
    log.add("05/06/2024 10:00:07;new")
    assert log.search("new").present(1, 0)


def test_a_failure_shows_the_log_the_window_and_the_nearest_lines(log):
    log.add(*(f"05/06/2024 10:00:07;filler {n}" for n in range(9)), POLL)
    log.add("05/06/2024 10:00:08;Job Queued at request of bob")
    with pytest.raises(PtlLogMatchError) as failure:
        log.search("Job Queued at request of ann", start=TEN).present(2, 0)
    for part in (str(log.path), "05/06/2024 10:00:00 to", "request of bob"):
        assert part in str(failure.value)


@pytest.mark.parametrize(
    ("n", "start", "outcome"),
    [(50, TEN, "fails"), (50, None, "doubtful"), (10, TEN, "doubtful"), (10, None, "passes")],
)
def test_a_line_that_has_scrolled_away(log, n, start, outcome):
    log.add("05/06/2024 10:00:07;unwanted", *["05/06/2024 10:00:09;other"] * 50)
    try:
        log.search("unwanted", n=n, start=start).absent()
    except PtlLogMatchError:
        assert outcome == "fails"
    else:
        assert outcome == ("doubtful" if log.context.run.doubts else "passes")


def test_allmatch_keeps_to_an_n_that_the_caller_chose(log):
    log.add(*["05/06/2024 10:00:09;again"] * 60)
    assert len(log.search("again", allmatch=True).present(1, 0)) == 60
    assert len(log.search("again", n=7, allmatch=True).present(1, 0)) == 7


@pytest.mark.parametrize(
    ("id", "about"),
    [
        ("1.h1", ["1.h1.test"]),
        ("8", ["8.h1"]),
        ("5[].h1", ["5[].h1", "5[2].h1"]),
        ("5[2].h1", ["5[2].h1"]),
        ("R1.h1", ["R1.h1", "R1"]),
    ],
)
def test_an_id_picks_its_own_lines(log, id, about):
    names = ["1.h1.test", "11.h1", "8.h1", "5[].h1", "5[2].h1", "R1.h1", "R1", "R11.h1"]
    log.add(*(f"05/06/2024 10:00:08.000001;8;Job;{name};ran" for name in names))
    found = log.search("ran", id=id, allmatch=True).present(1, 0)
    assert ([line.split(";")[3] for _, line in found], log.context.run.doubts) == (about, [])


@pytest.mark.parametrize(("text", "id"), [("1.h1;ran", "2.h1"), ("ran", TEN + 0.5)])
def test_an_id_that_the_match_belies_is_a_doubt(log, text, id):
    log.add("05/06/2024 10:00:08;Job;1.h1;ran")
    log.search(text, id=id).present(1, 0)
    assert "matched no line about id=" in log.context.run.doubts[0]


def test_another_jobs_line_is_a_last_resort_and_a_doubt(log):
    log.add("05/06/2024 10:00:08;Job;1.h1;ran")
    with pytest.raises(PtlLogMatchError):
        log.search("ran", id="2.h1").present(1, 0)
    log.search("ran", id="2.h1").present(2, 0)
    assert "matched no line about id='2.h1'" in log.context.run.doubts[0]
