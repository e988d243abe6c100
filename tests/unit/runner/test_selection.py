"""Finding, choosing and listing tests, and refusing bad usage."""

import itertools
import re

import pytest

SUITE = '''
    class TestBase(PBSTestSuite):
        def helper_test(self): ...
    @tags("smoke")
    class TestOne(TestBase):
        """The first."""
        @tags("slow", priority=5)
        def test_a(self): "Does a."
        def test_b(self): ...
    class TestTwo(TestOne):
        @tags(priority=1)
        def test_c(self): ...
    def unwrapped(function):
        return lambda self: function(self)
    class TestOther(TestBase):
        @unwrapped
        def test_d(self): ...
'''


@pytest.fixture
def chosen(folder, call):
    def chosen(*args):
        ran = call("--dry-run", *args)
        assert ran.status == 0, ran.err
        lines = [line for line in ran.out.splitlines() if line.startswith("RUN")]
        return " ".join(line.split()[1][4:-1].replace(".test_", ".") for line in lines)

    folder.write(SUITE)
    return chosen


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("", "One.a One.b Other.d Two.a Two.b Two.c"),
        ("-t TestTwo.test_c,TestOne -t TestTwo.test_a,TestOne", "Two.c Two.a One.a One.b"),
        ("-t TestOne --follow-child --exclude TestOne.test_b", "One.a Two.a Two.c"),
        ("-t PBSTestSuite --follow-child --exclude TestOne", "Other.d"),
        ("--exclude TestOne,TestTwo.test_a", "Other.d Two.b Two.c"),
        ("--tags Smoke,!slow", "One.b Two.b Two.c"),
        ("--tags !smoke --tags priority=1", "Other.d Two.c"),
        ("--tags priority -t TestTwo", "Two.a Two.c"),
        ("-k TWO.test_ -k not(_a)", "Two.b Two.c"),
        ("-k (one)and(_b)or(other)", "One.b Other.d"),
        ("--eval-tags priority>4", "One.a Two.a"),
        ("--eval-tags not(smoke)or(priority==1)", "Other.d Two.c"),
    ],
)
def test_selection(chosen, args, expected):
    assert chosen(*args.split()) == expected


def test_a_group_file_selects(folder, chosen):
    (folder.path / "group").write_text("TestOther\r\nTestOne.test_b,\r\n")
    assert chosen("-g", "group") == "Other.d One.b"


def test_shards_cover_every_test_once_whatever_the_order(chosen):
    shares = [chosen("--shard", f"{number}/3").split() for number in (1, 2, 3)]
    assert [len(share) for share in shares] == [2, 2, 2]
    assert sorted(test for share in shares for test in share) == chosen().split()
    backwards = chosen("--shard", "2/3", "-t", "TestTwo,TestOther,TestOne")
    assert sorted(backwards.split()) == shares[1]


def test_shuffle_moves_suites_and_tests_but_keeps_a_suite_together(chosen):
    orders = [chosen("--shuffle", str(seed)).split() for seed in range(8)]
    for order in orders:
        assert sorted(order) == chosen().split()
        assert len(list(itertools.groupby(order, lambda name: name[:3]))) == 3
    assert len({order[0][:3] for order in orders}) > 1
    assert len({order.index("Two.a") < order.index("Two.b") for order in orders}) == 2
    fewer = chosen("--shuffle", "0", "--exclude", "TestTwo.test_b").split()
    assert fewer == [name for name in orders[0] if name != "Two.b"]


def test_a_suites_own_parameters_are_no_near_misses(folder, call):
    folder.write("""
        class TestP(PBSTestSuite):
            @testparams(num_jobs=1)
            def test_x(self): self.conf["model"]
    """)
    pairs = "model=x,moms=a,skip-setup,TestP.num_jobs=2,TestQ.num_job=2,servers=a,flag=,other"
    assert call("--dry-run", "--cluster", "sandbox", "-p", pairs).status == 0
    assert "did you mean 'TestP.num_jobs'" in call("--dry-run", "-p", "TestP.num_job=2").err


def test_what_looks_like_a_test_is_run_or_named(folder, call):
    folder.write("""
        class TestNames(PBSTestSuite):
            test_user = "ann"
            def testCamelCase(self): ...
            def testJob(self, job): ...
            def Test_capital(self): ...
    """)
    ran = call("--tags-info", "--verbose")
    assert ran.out == "TestNames.testCamelCase\n"
    assert re.findall(r"TestNames.(\w+) is not run", ran.err) == ["Test_capital", "testJob"]


def test_a_suite_that_its_decorator_loses_is_refused(folder, call):
    folder.write("@unittest.skip\nclass TestLost(PBSTestSuite):\n def test_x(self): ...")
    ran = call("-L")
    assert (ran.status, "TestLost is no longer a class" in ran.err) == (2, True)


def test_a_long_test_gets_a_shard_to_itself(folder, chosen):
    folder.write("class TestLong(PBSTestSuite):\n def test_z(self):\n  time.sleep(90)", "pbs_z.py")
    assert chosen("--shard", "1/2") == "Long.z"


def test_two_trees_may_both_be_called_tests(folder, chosen):
    for tree in ("First", "Second"):
        folder.write(f"class Base{tree}(PBSTestSuite): ...", f"{tree}/tests/__init__.py")
        source = f"class Test{tree}(Base{tree}):\n def test_x(self): ..."
        folder.write(source, f"{tree}/tests/pbs_x.py", "from tests import *\n").chmod(0o755)
    assert chosen("-f", "First,Second/tests/pbs_x.py") == "Second.x First.x"


def test_a_folder_yields_only_suites_and_each_once(folder, chosen):
    folder.write("raise SystemExit('a script')", "more/setup.py")
    folder.write("class TestHidden(PBSTestSuite): 1 / 0", "more/.old/pbs_old.py")
    folder.write("class TestEnv(PBSTestSuite): 1 / 0", "more/env/pbs_env.py")
    folder.write("", "more/env/pyvenv.cfg")
    folder.write("class TestAny(PBSTestSuite):\n def test_x(self): ...", "more/any_name.py")
    folder.write("from any_name import *\nclass TestNone(PBSTestSuite): ...", "more/pbs_again.py")
    assert chosen("-f", "more") == "Any.x"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("class TestBad(PBSTestSuite):\n def test_x(self) ...", "SyntaxError"),
        ("import no_such_module\nclass TestBad(PBSTestSuite): ...", "'no_such_module'"),
        ("raise SystemExit(0)\nclass TestBad(PBSTestSuite): ...", "SystemExit"),
    ],
)
def test_a_file_that_does_not_import_is_named_with_its_cause(folder, call, chosen, source, said):
    folder.write(source, "pbs_bad.py")
    ran = call("-t", "TestBad")
    assert ran.status == 2
    assert "pbs_bad.py does not import" in ran.err
    assert said in ran.err
    assert "importlib" not in ran.err
    assert chosen("-t", "TestOther") == "Other.d"  # another suite doesn't need that file


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("-t TestOen", "unknown suite 'TestOen'; did you mean 'TestOne'?"),
        ("-t TestOne.test_z", "unknown test 'TestOne.test_z'"),
        ("--exclude TestTow", "did you mean 'TestTwo'?"),
        ("-t TestBase", "--follow-child"),
        ("--tags smok", "unknown tag 'smok'; did you mean 'smoke'?"),
        ("--eval-tags smoke|slwo", "unknown tag 'slwo'"),
        ("--eval-tags smoke+", "--eval-tags 'smoke+'"),
        ("--tags slow,!smoke", "no tests to run"),
        ("-t ,", "-t names nothing"),
        ("-f missing.py", "no such file or folder: missing.py"),
        ("-g missing", "cannot read the group file missing"),
        ("pbs_suite.py", "files go after -f"),
        ("--stirct", "unknown flag '--stirct'; did you mean '--strict'?"),
        ("-l LOUD", "expected one of"),
        ("-j 0", "from 1 to 256"),
        ("--max-wait nan", "expected a number"),
        ("--shard 3/2", "expected K/N"),
        ("-L --dry-run", "not allowed with"),
        ("-j 2 -p servers=h1", "-j needs --cluster private or --cluster sandbox"),
        ("-j 2 --pdb", "--pdb"),
        ("--cluster existing --platform craysim", "--platform is for --cluster sandbox or private"),
        ("--cluster sandbox --force", "--force is for --cluster existing"),
        ("-p moms=-oProxyCommand=x", "is not a host name"),
        ("-p default-testcase-timeout=soon", "default-testcase-timeout=soon"),
        ("-p mom_on_server=oops", "neither true nor false"),
        ("-p del-hooks=maybe", "-p del-hooks: 'maybe' is neither"),
        ("-k one)", "expected words joined by"),
        ("-k one(two)", "expected words joined by"),
        ("-k nowhere", "no tests to run"),
        ("--shuffle TestOne", "expected a whole number"),
        ("-p moms=n1,n2", "as in moms=n1:n2"),
        ("-p moms=n1,moms=n2", "write moms=n1:n2"),
        ("-p servers=", "names no host"),
        ("-p sever=h1", "did you mean 'server'?"),
        ("-p mons=h1", "did you mean 'moms'?"),
        ("-p skip_setup", "did you mean 'skip-setup'?"),
        ("-p mode=fast", "expected cli or api"),
        ("--min-pyver 4", "--min-pyver rules out this Python"),
        ("--max-pyver 3.9", "--max-pyver rules out this Python"),
        ("--tc-failure-threshold 5 --cumulative-tc-failure-threshold 4", "is more than"),
        ("--user-plugins no_such=Plugin", "No module named 'no_such'"),
        ("--failed", "cannot read the results file"),
        ("--db-name /dev/null", "not a regular file"),
        ("--db-name pbs_suite.py/results.json", "cannot make"),
        ("--db-name pbs_suite.py", "pbs_suite.py holds something other than results"),
    ],
)
def test_bad_usage_is_named_and_exits_2(folder, call, args, said):
    folder.write(SUITE)
    ran = call(*args.split())
    assert (ran.status, said in ran.err) == (2, True), ran.err
    assert not (folder.path / "ptl_test_results.json").exists()


def test_ruling_out_an_unknown_tag_is_a_warning(folder, call):
    folder.write(SUITE)
    ran = call("--tags-info", "--tags", "!cray")
    assert (ran.out, ran.err) == ("TestOne\nTestOther\nTestTwo\n", "warning: unknown tag 'cray'\n")


def test_two_suites_of_one_name_are_refused(folder, call):
    folder.write(SUITE)
    folder.write(SUITE, "pbs_copy.py")
    assert "both have a suite TestOne" in call("-L").err


def test_listings(folder, call):
    folder.write(SUITE)
    assert call("--list-tags").out.split() == ["priority", "slow", "smoke"]
    assert call("--tags-info", "--verbose", "--tags=slow").out == "TestOne.test_a\nTestTwo.test_a\n"
    assert call("-L").out.endswith("Test Suites: 3\nTotal number of Test Cases: 6\n")
    brief, full = call("-i", "-t", "TestOne").out, call("-i", "-t", "TestOne", "--verbose").out
    assert all(text in brief for text in ("The first.", "\ttest_b", "hierarchy:\n        TestTwo"))
    assert "Does a." in full
    assert "Does a." not in brief


def test_a_base_class_is_described_although_it_has_no_tests(folder, call):
    folder.write(SUITE)
    folder.write("class TestAlone(PBSTestSuite): ...", "pbs_alone.py")
    assert "hierarchy:\n        TestOne\n" in call("-i", "-t", "TestBase").out
    assert call("-L", "-f", "pbs_alone.py").out.endswith("1\nTotal number of Test Cases: 0\n")


def test_the_parameter_file_overrides_p(folder, call):
    folder.write(SUITE)
    (folder.path / "params").write_text("moms = b:c\n")
    ran = call("--dry-run", "--param-file", "params", "-p", "server=a,moms=z")
    assert "servers=a,moms=b:c," in ran.out
