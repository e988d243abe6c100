"""Coverage: counts, ``--lcov-data``, ``--changed-since`` and ``pbs_cov``."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.bin import pbs_benchpress, pbs_cov
from ptl.lib.formats.builds.gcov import Counts, counter_files, format_counts, parse_counts
from ptl.utils.coverage import CoverageError
from ptl.utils.coverage.reach import Reach
from ptl.utils.coverage.tally import Tally
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.select.changes import reaching

TOY = "int main(int n, char **v)\n{\n  if (n > 1)\n    return 1;\n  return 0;\n}"
#: As GCC 8 and GCC 12 write them, each with a function's record.
HEADERS = {
    b"adcg*58Astmp": b"\0\0\0\1\3\0\0\0" + b"f" * 12,
    b"adcg*22Bstmpchek": b"\0\0\0\1\x0c\0\0\0" + b"f" * 12,
}
RECORD = """
{"version": 1, "sources": ["TOP/a.c", "TOP/b.c", "TOP/c.c"], "tests": {"A": [0], "AB": [0, 1]}}
"""


def needs_lcov():
    if not shutil.which("lcov"):
        pytest.skip("needs lcov")


def hits(trace, name):
    """Return how often each line of a file ran."""
    (section,) = (each for each in trace.read_text().split("end_of_record") if f"/{name}\n" in each)
    return {int(line): int(count) for line, count in re.findall(r"\nDA:(\d+),(\d+)", section)}


def commit(folder):
    for args in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m."],
    ):
        subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True)


@given(st.sampled_from([*HEADERS]), st.lists(st.integers(0, 2**64 - 1)))
def test_counts_are_read_as_they_were_written(header, arcs):
    counts = Counts(header, functions={HEADERS[header]: arcs})
    assert parse_counts(format_counts(counts)) == counts


@given(st.sampled_from([b"", *HEADERS]), st.binary(max_size=60))
def test_damaged_counts_raise_only_one_error(header, rest):
    with contextlib.suppress(ValueError):
        assert parse_counts(header + rest).header


@pytest.fixture
def toy(tmp_path, cc):
    (source := tmp_path / "src/toy.c").parent.mkdir()
    source.write_text(f"int idle(int n) {{ return n ? 1 : 2; }} {TOY}")
    return cc(tmp_path / "src/toy", source, "--coverage")


def test_sums_are_what_the_program_itself_would_make(toy):
    (counter,) = map(Path, counter_files(toy.read_bytes()))
    runs = [[toy], [toy, "x"], [toy]]
    apart = []
    for argv in runs:
        subprocess.run(argv)
        apart.append(parse_counts(counter.read_bytes()))
        counter.unlink()
    for argv in runs:
        subprocess.run(argv)
    for other in apart[1:]:
        apart[0].add(other)
    assert apart[0].functions == parse_counts(counter.read_bytes()).functions


def test_counts_of_another_compilation_are_refused(toy, cc):
    subprocess.run(toy)
    (counter,) = counter_files(toy.read_bytes())
    files = {counter: Path(counter).read_bytes()}
    assert Tally([counter]).add(files) == {f"{toy}.c"}
    cc(toy, toy.with_suffix(".c"), "--coverage", "-frandom-seed=1")
    with pytest.raises(CoverageError, match="compiled again"):
        Tally([counter]).add(files)


def test_pbs_cov(toy, tmp_path, monkeypatch, capsys):
    needs_lcov()
    monkeypatch.chdir(tmp_path)
    assert pbs_cov.main(["-i", "-d", "src", "-o", "one"]) == 0
    assert toy.with_suffix(".gcda").stat().st_mode & 0o777 == 0o666
    subprocess.run(toy)
    assert pbs_cov.main(["-c", "-z", "-d", "src", "-o", "one"]) == 0
    subprocess.run([toy, "x"])
    assert pbs_cov.main(["-c", "-d", "src", "-o", "two"]) == 0
    assert hits(tmp_path / "two/total.info", "toy.c").items() >= {3: 1, 4: 1, 5: 0}.items()
    pages = ["--html", "--no-source", "--baseurl", "https://example.org/c"]
    assert pbs_cov.main(["-m", "one/total.info,two/total.info", *pages, "--summarize"]) == 0
    assert hits(tmp_path / "ptl_coverage/total.info", "toy.c").items() >= {3: 2, 4: 1, 5: 1}.items()
    assert "50.0% (1 of 2 functions)" in capsys.readouterr().out
    index = (tmp_path / "ptl_coverage/html/src/index.html").read_text()
    assert '<base href="https://example.org/c/src/index.html">' in index
    assert not list(tmp_path.rglob("*.gcov.html"))
    assert pbs_cov.main(["-r", "one/total.info", "--exclude=*/toy.c"]) == 0
    assert "toy.c" not in (tmp_path / "one/total.info").read_text()


@pytest.mark.parametrize(
    ("main", "args", "said"),
    [
        (pbs_cov.main, "", "nothing to do"),
        (pbs_cov.main, "-c", "need -d"),
        (pbs_cov.main, "--summarize --no-source", "are for --html"),
        (pbs_cov.main, "--summarize --lcov-bin no-such", "no program no-such"),
        (pbs_cov.main, "-c -d . --lcov-bin true", "no .gcno file"),
        (pbs_cov.main, "-m gone --lcov-bin true", "no trace file gone"),
        (pbs_benchpress.main, "--lcov-nosrc", "--lcov-nosrc needs --lcov-data"),
        (pbs_benchpress.main, "--lcov-out x", "--lcov-out needs --lcov-data"),
        (pbs_benchpress.main, "--lcov-data . --cluster sandbox", "is for --cluster private"),
        (pbs_benchpress.main, "--lcov-data . --against x", "cannot go with --against"),
        (pbs_benchpress.main, "--lcov-data . --lab x", "cannot go with --lab"),
        (pbs_benchpress.main, "--lcov-data . -p skip-teardown", "cannot go with -p skip-teardown"),
        (pbs_benchpress.main, "--lcov-data . --daemon-env GCOV_PREFIX=/x", "counts elsewhere"),
        (pbs_benchpress.main, "--lcov-data . -L", "runs no test"),
    ],
)
def test_bad_usage_is_named(main, args, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(args.split()) == 2
    assert said in capsys.readouterr().err


@pytest.fixture
def chosen(tmp_path):
    """Change files of a work tree, and return which of the tests A, AB and NEW would run."""
    (top := tmp_path.resolve() / "top").mkdir()
    for name in ("a.c", "b.c", "c.c", "table.c", "a.h", "README"):
        (top / name).write_text(name)
    commit(top)
    (tmp_path / "tests.json").write_text(RECORD.replace("TOP", str(top)))

    def choose(*changed, revision="HEAD"):
        for name in changed:
            (top / name).write_text("changed")
        tests = [SimpleNamespace(id=name) for name in ("A", "AB", "NEW")]
        return " ".join(test.id for test in reaching(tests, revision, tmp_path, print))

    return choose


@pytest.mark.parametrize(
    ("changed", "tests", "said"),
    [
        ("b.c", "AB NEW", "1 of 3 tests reach that, and 1 have no record"),
        ("c.c", "NEW", "No test on record reaches c.c"),
        ("README", "", "not followed: README"),
        ("a.h", "A AB NEW", "a.h, which coverage can't follow"),
        ("table.c", "A AB NEW", "table.c, which coverage can't follow"),
    ],
)
def test_what_a_change_selects(chosen, changed, tests, said, capsys):
    assert chosen(changed) == tests
    assert said in capsys.readouterr().out


@pytest.mark.parametrize("revision", ["no-such", "--output=x", "HEAD:a.c"])
def test_a_bad_revision_is_named(chosen, revision):
    with pytest.raises(UsageError, match="has no commit"):
        chosen(revision=revision)


@pytest.mark.parametrize("text", ["", "[]", RECORD.replace("[0]", "[-1]"), '{"version": 2}'])
def test_a_damaged_record_is_refused(tmp_path, text):
    (tmp_path / "tests.json").write_text(text)
    with pytest.raises(CoverageError, match="no record of coverage"):
        Reach.load(tmp_path / "tests.json")


SUITE = """
    def run(test, name, host=None):
        path = test.server.pbs_conf["PBS_EXEC"] + "/bin/" + name
        test.assertEqual(test.du.run_cmd(host, path, runas=TEST_USER)["err"], [])

    class TestOne(PBSTestSuite):
        @requirements(num_moms=2)
        def test_hosts(self):
            for mom in self.moms.values():
                run(self, "one", mom.hostname)

    class TestTwo(PBSTestSuite):
        def test_both(self):
            run(self, "one")
            run(self, "two")

        def test_kills(self):
            self.mom.signal("-KILL")

        def test_neither(self):
            pass
"""


def test_counts_are_merged_over_hosts_and_clusters(instrumented, benchpress, tmp_path):
    needs_lcov()
    build = instrumented("--coverage", one=TOY, two=TOY, never=TOY)
    commit(source := tmp_path / "src")
    out, results = benchpress(SUITE, "--pbs-exec", build, "--lcov-data", source, "-j", "2")
    assert {each["status"] for each in results.values()} == {"PASS"}, out
    total = tmp_path / "run/ptl_coverage/total.info"
    assert [hits(total, name)[3] for name in ("one.c", "two.c", "never.c")] == [3, 1, 0]
    assert "ptl_coverage/html/index.html" in out and not list(source.glob("*.gcda"))
    assert out.endswith("killed in TestTwo.test_kills\n")
    (source / "two.c").write_text("changed")
    out, results = benchpress(SUITE, "--pbs-exec", build, "--changed-since", "HEAD")
    assert sorted(results) == ["test_both", "test_kills"], out
