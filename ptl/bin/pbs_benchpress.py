"""``pbs_benchpress``: list and run PTL suites."""

import argparse
import contextlib
import dataclasses
import logging
import math
import os
import random
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import ptl
from ptl.lib.core.errors import ClusterError, PbsConfigError
from ptl.lib.objects.config import PtlConfig
from ptl.utils.analysis.commands.shared import add_judging_options
from ptl.utils.clusters.providers import KINDS
from ptl.utils.runner import commands, inputs, instruments, reports
from ptl.utils.runner.errors import Exit, UsageError, unknown
from ptl.utils.runner.results import results_file
from ptl.utils.runner.schedule import judging, turns
from ptl.utils.runner.settings import AUTO, COVERAGE_FOLDER, Settings

MOST_JOBS = 256
MOST_SHARDS = 10_000

_LEVELS = ("DEBUG2", "DEBUG", "INFOCLI2", "INFOCLI", "INFO", "WARNING", "ERROR", "FATAL")
_LISTS = ("files", "tests", "exclude", "user_plugins")
_EPILOG = (
    "exit status: 0 success; 1 failed or incomplete; 2 bad usage; 3 unusable cluster; 130 Ctrl-C"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see pbs_benchpress --help)")


def _number(kind: type, least: float, most: float = 10**9) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            what = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f"expected {what} from {least} to {most}: {text!r}")
        return value

    return read


def _jobs(text: str) -> int:
    try:
        return AUTO if text.lower() == "auto" else _number(int, 1, MOST_JOBS)(text)
    except argparse.ArgumentTypeError as error:
        raise argparse.ArgumentTypeError(
            str(error).replace("expected", "expected auto or", 1)
        ) from None


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]+)\s*/\s*([0-9]+)\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS:
        raise argparse.ArgumentTypeError(f"expected K/N, 1 <= K <= N <= {MOST_SHARDS}: {text!r}")
    return int(found[1]), int(found[2])


def _level(text: str) -> int:
    if text.upper() not in (*_LEVELS, "CRITICAL"):
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(_LEVELS)}: {text!r}")
    return getattr(logging, text.upper())


def _glob(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("expected a pattern, such as 'mom_priv/hooks/*'")
    return text


def _folder(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("expected a folder")
    return os.path.abspath(text)


def _address(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("expected an address, such as tcp://head:8786")
    return text


def _some(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("expected a value")
    return text


def _python(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", text):
        raise argparse.ArgumentTypeError(f"expected a version, such as 3.11: {text!r}")
    return tuple(map(int, text.split(".")))


def _parser() -> _Parser:
    parser = _Parser(
        prog="pbs_benchpress",
        usage="%(prog)s [-f FILES] [-t SUITES] [--cluster KIND] [-p PAIRS] [option ...]",
        description="List and run PTL test suites.",
        epilog=_EPILOG,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=ptl.__version__)
    count, seconds = _number(int, 0), _number(float, 0)
    group: Any

    def option(flags: str, metavar: str, text: str, **more: Any) -> None:
        group.add_argument(*flags.split(), metavar=metavar, help=text, **more)

    def several(flags: str, metavar: str, text: str, **more: Any) -> None:
        option(flags, metavar, text, action="append", **more)

    def switch(flags: str, text: str, **more: Any) -> None:
        group.add_argument(*flags.split(), action="store_true", help=text, **more)

    def instead(flag: str, text: str, name: str = "") -> None:
        mode = name or flag.removeprefix("--")
        group.add_argument(flag, action="store_const", const=mode, dest="mode", help=text)

    group = parser.add_argument_group("which tests (lists take commas)")
    several("-f", "FILES", "files and folders of suites (default: this folder)", dest="files")
    several("-t", "NAMES", "Suite or Suite.test", dest="tests")
    several("-g", "FILE", "a file of such names", dest="groups")
    several("--exclude", "NAMES", "suites and tests to leave out")
    switch("--follow-child", "a suite's name also stands for its subclasses")
    several("--tags", "[!]TAG,...", "tests that have all of these tags; repeat for 'or'")
    several("--eval-tags", "EXPR", "tests whose tags make a Python expression true")
    several(
        "-k", "EXPR", "tests whose Suite.test has these words: 'hook and not cray'", dest="keywords"
    )
    switch("--failed", "what has failed or was not reached, with the last run's cluster flags")
    changed = "tests that reach the C files changed since this commit, by an earlier --lcov-data"
    option("--changed-since", "REV", changed, type=_some)
    option("--shard", "K/N", "share K of N balanced shares", type=_shard)

    group = parser.add_argument_group("which cluster")
    kinds = f"{', '.join(KINDS)} (default: the PBS that -p or pbs.conf names, else the sandbox)"
    option("--cluster", "KIND", kinds, choices=list(KINDS), type=str.lower)
    option("--lab", "NAME", "reset and use a private cluster that pbs_lab keeps")
    cloned = "each test begins on a private clone of this snapshot, or folder of PBS's output"
    option("--site", "SNAPSHOT", cloned, type=lambda text: os.path.abspath(_some(text)))
    several("-p", "KEY=VALUE,...", "hosts (servers=a,moms=a:b) and parameters", dest="pairs")
    option("--param-file", "FILE", "such pairs in a file; they override -p")
    option("-j --jobs", "N", "use N private clusters or sandboxes; auto: all that fit", type=_jobs)
    spread = "use the workers of this Dask scheduler, or scheduler file; -j is for each"
    option("--dask", "ADDRESS", spread, type=_address)
    clocks = "skip (over idle time; the default on private clusters) or real"
    option("--clock", "CLOCK", clocks, choices=["skip", "real"], type=str.lower)
    platforms = ["linux", "craysim"]
    option(
        "--platform",
        "NAME",
        "linux or craysim, if PTL makes the cluster",
        choices=platforms,
    )
    option("--pbs-exec", "DIR", "the PBS that private clusters run", type=os.path.abspath)
    switch("--mock-mom", "run every MoM as pbs_mom -m")
    switch("--use-current-setup", "test on top of the cluster's configuration")
    switch("--force", "use an existing cluster although it holds other people's jobs")

    group = parser.add_argument_group("how to run")
    switch("--strict", "doubtful passes fail, and so does a run of nothing but skips")
    any_seed = random.randrange(10**6)
    option(
        "--shuffle",
        "SEED",
        "suites, and their tests, in random order",
        type=count,
        nargs="?",
        const=any_seed,
    )
    option("--max-wait", "SECONDS", "cap every wait for PBS", type=seconds)
    option("--retries", "N", "try a failed test again; one that then passes is flaky", type=count)
    switch("--pdb", "debug a failure, with the cluster intact")
    switch("--keep-on-failure", "keep the first failure's private cluster, stopped, for pbs_lab")
    switch("--stop-on-failure", "start no test after one has failed")
    option(
        "--tc-failure-threshold", "N", "give up a suite at N failures (10; 0: never)", type=count
    )
    option(
        "--cumulative-tc-failure-threshold", "N", "stop at N failures (100; 0: never)", type=count
    )
    option(
        "--timeout", "SECONDS", "end the run, and the running tests, after this long", type=seconds
    )
    option("--repeat-count", "N", "run everything N times", type=_number(int, 1))
    option("--repeat-delay", "SECONDS", "pause between those rounds", type=seconds)
    several("--user-plugins", "MODULE=CLASS,...", "nose plugins to load")
    option("--min-pyver", "VERSION", "refuse an older Python", type=_python)
    option("--max-pyver", "VERSION", "refuse a newer Python", type=_python)

    group = parser.add_argument_group("judging a build")
    option("--against", "DIR", "take turns with this older PBS, and compare", type=_folder)
    rounds = f"how many turns each build gets at what measures ({turns.ROUNDS})"
    option("--rounds", "N", rounds, type=_number(int, 3))
    add_judging_options(group)
    switch("--bisect", "exit as git bisect run expects: 0 good, 1 bad, 125 can't tell, 128 stop")

    group = parser.add_argument_group("instruments, on private clusters")
    instruments.add_options(group)
    option("--lcov-data", "DIR", "report the coverage of the PBS compiled here", type=_folder)
    option("--lcov-out", "DIR", f"in this folder (default: {COVERAGE_FOLDER})", type=_folder)
    switch("--lcov-nosrc", "leave the source out of its pages")
    option("--lcov-baseurl", "URL", "where they will be served", type=_some)
    option("--lcov-bin", "PROGRAM", "by default, lcov", type=_some)
    option("--genhtml-bin", "PROGRAM", "by default, genhtml", type=_some)

    group = parser.add_argument_group("what to write")
    option(
        "--db-type",
        "TYPE",
        f"also write a report: {', '.join(reports.DB_TYPES)}, {reports.PGSQL}",
        choices=["json", *reports.DB_TYPES, reports.PGSQL],
        type=str.lower,
    )
    option("--junit-xml", "FILE", "also write a JUnit report")
    option("--db-name", "FILE", "the results, or that report (default: ptl_test_results.json)")
    option("--db-access", "FILE", "with pgsql: user=, password=, dbname=, host= and port=")
    option("--durations", "N", "list the N slowest tests (0: all)", type=count)
    levels = f"show the log, from this level up: {', '.join(_LEVELS)}"
    option("-l", "LEVEL", levels, dest="log_level", type=_level)
    switch("-F", "with -l, begin each line with its time and level", dest="log_stamps")
    option("-o", "FILE", "also write the whole run's log here", dest="log_file")
    option("--log-conf", "FILE", "a configuration file for Python's logging")
    switch("--keep-logs", "keep the daemons' logs of every test, not only of failures")
    collected = "after each test, copy these files out of the hosts; relative to PBS_HOME"
    several("--collect", "GLOB", collected, type=_glob)
    option("--post-analysis-data", "DIR", "copy each failure's evidence here, with PBS's state")
    option(
        "--max-postdata-threshold", "N", "for at most N failures a suite (10; 0: all)", type=count
    )

    asking = parser.add_argument_group("instead of running")
    group = asking.add_mutually_exclusive_group()
    instead("--dry-run", "show what would run or skip, and on which hosts")
    instead("-L", "list suites and tests, with totals", "list")
    instead("-i", "describe suites", "info")
    instead("--tags-info", "name the selected suites")
    instead("--list-tags", "name the tags in use")
    instead("--gen-ts-tree", "write ptl_ts_tree.json and ptl_tags_tree.json")
    option("--merge-results", "FILE", "join results files into --db-name", nargs="+")
    group = asking
    switch("--verbose", "with -L, -i or --tags-info, each test; in a run, each test as it starts")
    return parser


def _parse(argv: Sequence[str]) -> dict[str, Any]:
    parser = _parser()
    given, rest = parser.parse_known_args(argv)
    if rest and rest[0].startswith("-"):
        flags = re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", parser.format_help())
        raise unknown("flag", rest[0].partition("=")[0], flags)
    if rest:
        raise UsageError(f"unexpected argument {rest[0]!r}: files go after -f, and suites after -t")
    return vars(given)


def _as_given(given: dict[str, Any]) -> Settings:
    names = {field.name for field in dataclasses.fields(Settings)}
    return Settings(**{name: value for name, value in given.items() if name in names})


def _settings(given: dict[str, Any]) -> Settings:
    settings = _as_given(given)
    for name in _LISTS:
        setattr(settings, name, inputs.split_list(given.get(name, ())))
    for flag, name in (("-f", "files"), ("-t", "tests")):
        if name in given and not getattr(settings, name):
            raise UsageError(f"{flag} names nothing")
    for path in given.get("groups", ()):
        settings.tests += inputs.read_group(path)
    settings.params = inputs.given_params(given.get("pairs", ()), given.get("param_file"))
    if "log_conf" in given:
        settings.log_conf = inputs.read_text(given["log_conf"], "logging configuration")
    in_all = settings.cumulative_tc_failure_threshold
    if "tc_failure_threshold" in given and 0 < in_all < settings.tc_failure_threshold:
        raise UsageError(
            f"--tc-failure-threshold is more than --cumulative-tc-failure-threshold ({in_all})"
        )
    return settings


def _check_python(given: dict[str, Any]) -> None:
    ours = sys.version_info[:3]
    least, most = given.get("min_pyver", ()), given.get("max_pyver", ours)
    if ours < least or ours[: len(most)] > most:
        flag = "--min-pyver" if ours < least else "--max-pyver"
        raise UsageError(f"{flag} rules out this Python, {'.'.join(map(str, ours))}")


def _main(argv: Sequence[str]) -> int:
    given = _parse(argv)
    merged = inputs.split_list(given.get("merge_results", ()))
    writes = "mode" not in given
    with commands.superseding(_as_given(given), merged) if writes else contextlib.nullcontext():
        _check_python(given)
        try:
            PtlConfig().export()
        except PbsConfigError as error:
            raise UsageError(str(error)) from None
        settings = _settings(given)
        judging.check_flags(settings, runs_tests=writes and not merged)
        settings.check_coverage(runs_tests=writes and not merged)
        if settings.failed:
            last = results_file.load(settings.results_path)
            if settings.cluster in ("", last.cluster):
                clock = ["--clock", "real"] * settings.pdb
                settings = _settings(_parse([*last.cluster_args, *clock, *argv]))
            if commands.nothing_failed(settings):
                return Exit.OK
    if "merge_results" in given:
        return commands.merge_results(merged, settings)
    if given.get("mode") == "dry-run":
        return commands.dry_run(settings)
    if "mode" in given:
        return commands.show(given["mode"], settings)
    if settings.bisect:
        return judging.bisect_step(settings, commands.run_tests)
    return commands.run_tests(settings)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    args = sys.argv[1:] if argv is None else argv
    return judging.aborting(lambda: _status(args)) if "--bisect" in args else _status(args)


def _status(argv: Sequence[str]) -> int:
    try:
        return int(_main(argv))
    except (UsageError, ClusterError, OSError) as error:
        print(f"pbs_benchpress: {error}", file=sys.stderr)
        return int(Exit.CLUSTER if isinstance(error, ClusterError) else Exit.USAGE)
    except KeyboardInterrupt:
        return int(Exit.INTERRUPTED)


if __name__ == "__main__":
    sys.exit(main())
