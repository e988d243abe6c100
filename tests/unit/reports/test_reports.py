"""Each report holds every verdict, and awkward text stays text."""

import contextlib
import html.parser
import json
import sqlite3
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.runner import reports
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports import common, database
from ptl.utils.runner.results.model import Case, Result, Run, Status
from ptl.utils.runner.settings import Settings

AWKWARD = "=1+1 \"a\" 'b' $(id) </pre><script>alert(1)</script> ]]> &amp; {{ 7 }}\nPASS café"
#: The attributes that Jenkins's junit-10.xsd allows, for the elements that a report has.
JUNIT_10 = {
    "testsuites": "name time tests failures errors",
    "testsuite": "name time tests failures errors skipped timestamp file",
    "testcase": "name time classname",
    "property": "name value",
    **dict.fromkeys(("failure", "error", "skipped", "flakyFailure"), "type message"),
    **dict.fromkeys(("properties", "stackTrace", "system-out", "system-err"), ""),
}
MEASURE = {"test_measure": "rate", "unit": "jobs/sec", "test_data": {"mean": 12.5}}


@pytest.fixture
def run(tmp_path):
    log = tmp_path / "test.log"
    log.write_bytes(b"x" * common.LOG_LIMIT + f"log {AWKWARD}".encode() + b" \x00\x1b\xff")

    def result(name, status, message="", **more):
        case = Case("Suite", name, "pbs_a", "pbs_a.py", doc=AWKWARD, tags=[AWKWARD])
        return Result(case, status, message, seconds=1.5, log=str(log), **more)

    return Run(
        command=AWKWARD,
        cluster="sandbox",
        results=[
            result("test_pass", Status.PASS, warnings=[AWKWARD], measurements=[MEASURE, AWKWARD]),
            result("test_fail", Status.FAIL, f"AssertionError: {AWKWARD} \x00\udce9"),
            result("test_error", Status.ERROR, "KeyError: 1"),
            result("test_slow", Status.TIMEDOUT, "TimeOut: late", repetition=2),
            result("test_skip", Status.SKIP, AWKWARD),
            result("test_known", Status.SKIP, "expected failure\n...", expected_failure=True),
            result("test_flaky", Status.PASS, retried=["AssertionError: once"]),
        ],
    )


def written(run, tmp_path, kind):
    name = str(tmp_path / f"report.{kind}")
    settings = Settings(junit_xml=name) if kind == "xml" else Settings(db_type=kind, db_name=name)
    reports.check(settings)
    (path,) = reports.write(run, settings)
    return path


def test_junit(run, tmp_path):
    root = ElementTree.parse(written(run, tmp_path, "xml")).getroot()
    for element in (root, root.find("testsuite")):
        assert [element.get(key) for key in ("tests", "failures", "errors")] == ["7", "1", "2"]
    assert root.find("testsuite").get("skipped") == "2"
    for element in root.iter():
        assert set(element.attrib) <= set(JUNIT_10[element.tag].split()), element.tag
    cases = {case.get("name"): case for case in root.iter("testcase")}
    assert cases["test_fail"].findtext("failure") == f"AssertionError: {AWKWARD} \\x00\\xe9"
    assert cases["test_fail"].findtext("system-out").endswith(f"log {AWKWARD} \\x00\\x1b\\xff")
    assert cases["test_slow (round 2)"].find("error").get("type") == "TIMEDOUT"
    assert [child.tag for child in cases["test_flaky"]] == ["flakyFailure", "system-out"]
    assert [child.text for child in cases["test_pass"]] == [f"warning: {AWKWARD}\n"]


@pytest.mark.parametrize("kind", ["xml", "html", "file", "sqlite"])
def test_an_incomplete_run_says_so(tmp_path, kind):
    path = written(Run(stopped="interrupted by SIGINT", not_run=4), tmp_path, kind)
    assert b"interrupted by SIGINT; 4 not run" in path.read_bytes()
    if kind == "xml":
        assert ElementTree.parse(path).getroot().get("errors") == "1"


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_html(run, tmp_path):
    page = Page(written(run, tmp_path, "html").read_text())
    kinds = [attrs["data-kinds"] for _, attrs in page.tags if "data-kinds" in attrs]
    assert kinds == ["FAIL", "ERROR", "TIMEDOUT", "FLAKY", "PASS warned", "SKIP", "XFAIL"]
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert not any({"src", "href"} & attrs.keys() for _, attrs in page.tags)
    for text in ("AssertionError: ", "Warning: ", "Command", "log "):
        assert text + AWKWARD in page.text
    assert page.text.count(f"log {AWKWARD}") == 4
    assert "earlier bytes are in" in page.text
    assert "rate: 12.5 jobs/sec" in page.text


def test_a_log_that_is_gone_is_named(run, tmp_path):
    Path(run.results[1].log).unlink()
    assert "test.log cannot be read" in written(run, tmp_path, "html").read_text()


def test_plain_text(run, tmp_path):
    lines = written(run, tmp_path, "file").read_text().splitlines()
    verdicts = [line.split()[0] for line in lines if line[0] not in "# "]
    assert verdicts == ["PASS", "FAIL", "ERROR", "TIMEDOUT", "SKIP", "XFAIL", "FLAKY"]
    assert "FAIL          1.50  Suite.test_fail" in lines
    assert (lines[0], lines[-1][:15]) == ("# PTL results, format 1", "# Total: 1 FAIL")


def test_sqlite_adds_to_a_version_1_history(run, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "report.sqlite")) as db:
        db.executescript(Path(__file__).with_name("results-v1.sql").read_text())
        written(run, tmp_path, "sqlite")
        assert db.execute("SELECT run, count(*) FROM results GROUP BY run").fetchall() == [
            (1, 1),
            (2, 7),
        ]
        assert db.execute("PRAGMA user_version").fetchone() == (database.FORMAT_VERSION,)
        query = "SELECT clock, cluster_seconds = seconds, clocks_differ FROM results WHERE run = 1"
        assert db.execute(query).fetchall() == [("real", 1, 0)]
        query = "SELECT message, tags FROM results WHERE name = 'test_skip'"
        assert db.execute(query).fetchone() == (AWKWARD, json.dumps([AWKWARD]))
        means = db.execute("SELECT name, mean FROM measurements").fetchall()
        assert means == [("rate", 12.5), (None, None)]


@pytest.mark.parametrize("version", range(1, database.FORMAT_VERSION + 1))
def test_a_history_of_any_version_keeps_its_rows_and_gains_todays_columns(run, tmp_path, version):
    def tables(db):
        db.row_factory = sqlite3.Row
        names = ("runs", "results", "measurements")
        return {name: list(map(dict, db.execute(f"SELECT * FROM {name}"))) for name in names}

    database.write(run, tmp_path / "new")
    with contextlib.closing(sqlite3.connect(tmp_path / "new")) as db:
        new = tables(db)
    with contextlib.closing(sqlite3.connect(tmp_path / "old")) as db:
        db.executescript(Path(__file__).with_name(f"results-v{version}.sql").read_text())
        assert db.execute("PRAGMA user_version").fetchone() == (version,)
        before = tables(db)
        database.write(run, tmp_path / "old")
        for name, rows in tables(db).items():
            assert len(rows) == len(before[name]) + len(new[name])
            assert rows[0].keys() == new[name][0].keys()
            for was, now in zip(before[name], rows, strict=False):
                assert was.items() <= now.items()


def test_files_that_cannot_be_reports_are_refused_at_the_start(tmp_path):
    (tmp_path / "notes").write_text("some notes\n" * 20)
    with contextlib.closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE runs (x)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for kind, name, xml, cause in [
        ("sqlite", "notes", None, "not a database"),
        ("sqlite", "other.db", None, "not of PTL's results"),
        ("html", "", None, "not a regular file"),
        ("html", "ptl_test_results.json", None, "also the file of the JSON results"),
        ("html", "notes", str(tmp_path / "notes"), "also the file of --db-name"),
    ]:
        with pytest.raises(UsageError, match=cause):
            reports.check(Settings(db_type=kind, db_name=str(tmp_path / name), junit_xml=xml))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_survives_xml_once_it_is_printable(text):
    element = ElementTree.Element("a")
    element.text = clean = common.printable(text)
    assert (ElementTree.fromstring(ElementTree.tostring(element, "utf-8")).text or "") == clean
