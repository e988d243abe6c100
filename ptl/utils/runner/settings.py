"""What a run was told to do."""

import math
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ptl.utils.clusters import providers
from ptl.utils.clusters.requirements import PLACEMENT_FLAGS
from ptl.utils.runner import labs, room
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.inputs import flag_param, read_site
from ptl.utils.runner.instruments import standing
from ptl.utils.suite.decorators import MINIMUM_TESTCASE_TIMEOUT

RESULTS_STEM = "ptl_test_results"
COVERAGE_FOLDER = "ptl_coverage"
LONGEST_LIMIT = 10**8
#: The ``jobs`` of ``-j auto``.
AUTO = 0

#: The settings that only some kinds of cluster have, with those kinds, the implied one first.
_ONLY_FOR = {
    "against": ["private"],
    "dask": ["private", "sandbox"],
    "site": ["private"],
    "pbs_exec": ["private"],
    "daemon_env": ["private"],
    "wrap": ["private"],
    "lcov_data": ["private"],
    "force": ["existing"],
    "platform": ["sandbox", "private"],
}
#: The settings that a rerun of one test needs, besides ``params``.
_RERUN = (
    "cluster",
    "platform",
    "pbs_exec",
    "daemon_env",
    "wrap",
    "lab",
    "site",
    "clock",
    "mock_mom",
    "use_current_setup",
    "max_wait",
    "strict",
)
_OF_COVERAGE = ("lcov_out", "lcov_bin", "genhtml_bin", "lcov_nosrc", "lcov_baseurl")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def on_real_pbs(command: Sequence[str]) -> str:
    """Return a command for the sandbox as one for a private cluster."""
    program, *args = command
    for place, word in enumerate(args):
        if word in ("--cluster", "--ptl-cluster"):
            args[place + 1] = "private"
    # sudo has a PATH of its own.
    module = {"pbs_benchpress": "ptl.bin.pbs_benchpress"}.get(program, program)
    start = ["sudo", sys.executable, "-m", module] if providers.needs_sudo() else [program]
    return shlex.join([*start, *args])


@dataclass
class Settings:
    """The flags of ``pbs_benchpress``, which its ``--help`` describes."""

    # Which tests.
    files: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    follow_child: bool = False
    tags: list[str] = field(default_factory=list)
    eval_tags: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    failed: bool = False
    changed_since: str | None = None
    shard: tuple[int, int] | None = None
    # Which cluster.
    cluster: str = ""
    params: dict[str, str] = field(default_factory=dict)
    platform: str | None = None
    pbs_exec: str | None = None
    daemon_env: list[str] = field(default_factory=list)
    wrap: list[str] = field(default_factory=list)
    #: The name of a private cluster that ``pbs_lab`` keeps.
    lab: str | None = None
    #: The snapshot, or the folder of files, that each cluster is a clone of.
    site: str | None = None
    #: ``skip`` or ``real``, if one was asked for.
    clock: str | None = None
    jobs: int = 1
    #: The address of a Dask scheduler, whose workers have the clusters.
    dask: str | None = None
    mock_mom: bool = False
    use_current_setup: bool = False
    force: bool = False
    # How to run.
    strict: bool = False
    #: The seed.
    shuffle: int | None = None
    max_wait: float | None = None
    retries: int = 0
    pdb: bool = False
    keep_on_failure: bool = False
    timeout: float | None = None
    repeat_count: int = 1
    repeat_delay: float = 0
    stop_on_failure: bool = False
    tc_failure_threshold: int = 10
    cumulative_tc_failure_threshold: int = 100
    user_plugins: list[str] = field(default_factory=list)
    #: Whether suites are imported through pytest, which explains a plain ``assert``.
    rewrite_asserts: bool = False
    # Judging a build.
    against: str | None = None
    rounds: int | None = None
    fail_on_regression: float | None = None
    measure: list[str] = field(default_factory=list)
    higher_is_better: list[str] = field(default_factory=list)
    lower_is_better: list[str] = field(default_factory=list)
    bisect: bool = False
    # What to write.
    db_type: str = "json"
    db_name: str | None = None
    db_access: str | None = None
    junit_xml: str | None = None
    durations: int | None = None
    log_level: int | None = None
    log_file: str | None = None
    log_stamps: bool = False
    #: The text of the file, which a worker may be unable to read for itself.
    log_conf: str | None = None
    keep_logs: bool = False
    collect: list[str] = field(default_factory=list)
    post_analysis_data: str | None = None
    max_postdata_threshold: int = 10
    verbose: bool = False
    # Coverage.
    lcov_data: str | None = None
    lcov_out: str | None = None
    lcov_bin: str | None = None
    genhtml_bin: str | None = None
    lcov_nosrc: bool = False
    lcov_baseurl: str | None = None
    # What ``choose_cluster`` works out.
    #: Whether the run is on the sandbox only because no kind of cluster was named.
    sandbox_unasked: bool = False
    #: Why the run can't use the skipping clock, or what would let it; empty if it does.
    no_skipping: str = "--cluster private would do"
    #: What the user should be told of that.
    clock_warning: str = ""
    #: What ``-j auto`` found.
    limits: room.Room | None = None
    #: Once ``--keep-on-failure`` has kept a cluster: the lines that say how to enter it.
    kept: list[str] = field(default_factory=list)
    #: What the user has been told that the site's clones lack.
    omissions: set[str] = field(default_factory=set)

    def choose_cluster(self) -> None:
        """Fill in the kind of cluster, its clock and ``-j auto``; refuse flags that don't fit."""
        vars(self).update(labs.implied(vars(self), self.names_hosts))
        given = {name: kinds for name, kinds in _ONLY_FOR.items() if getattr(self, name)}
        named = self.names_hosts
        if not self.cluster and self.clock == "skip":
            self.cluster = "private"
        elif not self.cluster:
            usual = "existing" if named or providers.local_conf() is not None else "sandbox"
            self.cluster = next((kinds[0] for kinds in given.values()), usual)
            self.sandbox_unasked = self.cluster == "sandbox"
        for name, kinds in given.items():
            if self.cluster not in kinds:
                fitting = " or ".join(kinds)
                raise UsageError(f"{_flag(name)} is for --cluster {fitting}, not {self.cluster}")
        if self.jobs > 1 and self.cluster == "existing":
            raise UsageError(
                "-j needs --cluster private or --cluster sandbox: each test resets its cluster, "
                "so two tests cannot share an existing one"
            )
        if self.jobs > 1 and self.pdb:
            raise UsageError("--pdb needs the terminal to itself, so it cannot go with -j")
        if self.dask and self.pdb:
            raise UsageError("--pdb needs the test on this machine, so it cannot go with --dask")
        if self.site:
            self._check_site()
        self._choose_clock()
        if self.jobs == AUTO and (self.cluster == "existing" or self.pdb):
            self.jobs = 1
        elif self.jobs == AUTO and not self.dask:  # each of its workers measures its own
            self.limits = room.measure(self.cluster, self.skips)
            self.jobs = self.limits.skipping + self.limits.real

    def _check_site(self) -> None:
        clashes = {
            "--dask: the site's files stay on this machine": self.dask,
            "--lab: start the lab with --site, and its tests begin as the site": self.lab,
            "--use-current-setup: each test begins as the site already": self.use_current_setup,
        }
        for clash in filter(clashes.get, clashes):
            raise UsageError(f"--site cannot go with {clash}")

    def check_coverage(self, runs_tests: bool) -> None:
        """Refuse flags of coverage that would do nothing, or with which counts would be wrong."""
        given = [name for name in _OF_COVERAGE if getattr(self, name)]
        if not self.lcov_data:
            for name in given:
                if name != "lcov_out" or not self.changed_since:
                    raise UsageError(f"{_flag(name)} needs --lcov-data")
            return
        clashes = {
            "--dask: the counts would stay on other machines": self.dask,
            "--against: it counts one build": self.against,
            "--lab: its daemons hold counts from before the run": self.lab,
            "-p skip-teardown: the daemons are stopped after each test": (
                "skip-teardown" in self.params and flag_param(self.params, "skip-teardown")
            ),
            "GCOV_PREFIX, which sends counts elsewhere": "GCOV_PREFIX" in os.environ
            or any(text.startswith("GCOV_PREFIX=") for text in self.daemon_env),
            "a flag that runs no test": not runs_tests,
        }
        for clash in filter(clashes.get, clashes):
            raise UsageError(f"--lcov-data cannot go with {clash}")

    def _choose_clock(self) -> None:
        if self.clock == "skip" and self.cluster != "private":
            why = {
                "existing": "PTL never changes the clock of a machine that it did not make",
                "sandbox": "the sandbox has no hosts of its own whose clock could be changed",
            }
            raise UsageError(f"--clock skip is for --cluster private: {why[self.cluster]}")
        if self.clock == "skip" and self.pdb:
            raise UsageError(
                "--clock skip cannot go with --pdb: the cluster's time would race while you think"
            )
        if self.cluster != "private":
            return
        if self.lab:
            self.no_skipping = "leave out --lab"
            return
        if self.pdb or self.clock == "real":
            self.no_skipping = "leave out --pdb" if self.pdb else "leave out --clock real"
            return
        if self.dask:  # a worker whose clock can't skip is left out
            self.no_skipping = ""
            return
        from ptl.utils.clusters import clock

        self.no_skipping = clock.problem()
        if self.no_skipping:
            self.clock_warning = f"the clock can't skip, so it is the real one: {self.no_skipping}"

    @property
    def skips(self) -> bool:
        """Whether tests run on the skipping clock, unless they ask for the real one."""
        return not self.no_skipping

    @property
    def auto(self) -> bool:
        """Whether ``-j auto`` is in force, under which tests that take timings run alone."""
        return bool(self.limits) or self.jobs == AUTO

    @property
    def names_hosts(self) -> bool:
        """Whether ``-p`` names hosts."""
        try:
            return any(providers.named_hosts(self.params).values())
        except ValueError as error:
            raise UsageError(str(error)) from None

    @property
    def roles(self) -> dict[str, str] | None:
        """The hosts in each role; None if every test gets the cluster that it asks for."""
        if self.lab:
            return labs.roles(self.lab)
        if self.cluster != "existing" and not self.names_hosts:
            return None
        try:
            return providers.role_params(self.params, self.cluster == "existing")
        except ValueError as error:
            raise UsageError(str(error)) from None

    @property
    def placement(self) -> dict[str, bool]:
        """The placement flags in ``-p``, which replace the defaults of ``@requirements``."""
        return {key: flag_param(self.params, key) for key in PLACEMENT_FLAGS if key in self.params}

    @property
    def time_limit(self) -> float:
        """The seconds that a test may take unless ``@timeout`` gives it more."""
        text = self.params.get("default-testcase-timeout", str(MINIMUM_TESTCASE_TIMEOUT))
        try:
            seconds = float(text)
        except ValueError:
            seconds = math.nan
        if not 0 < seconds <= LONGEST_LIMIT:
            raise UsageError(f"-p default-testcase-timeout={text}: expected seconds, more than 0")
        return seconds

    def cluster_options(self, suite_roots: list[str]) -> dict[str, Any]:
        """Return the arguments of the chosen kind's class."""
        named = (names for key, names in self.params.items() if key.endswith("-users"))
        users = [name for names in named for name in names.split(":")]
        platform = {"platform": self.platform or "linux"}
        by_kind: dict[str, dict[str, Any]] = {
            "existing": {"force": self.force, "users": users},
            "private": {
                "pbs_exec": self.pbs_exec,
                "visible": tuple(suite_roots),
                "daemon_env": tuple(self.daemon_env),
                "wrap": tuple(self.wrap),
                **platform,
                **({"site": read_site(self.site)} if self.site else {}),
            },
            "sandbox": platform,
        }
        return by_kind[self.cluster]

    @property
    def cluster_args(self) -> list[str]:
        """The flags that give a test the same surroundings again."""
        args = []
        for name in _RERUN:
            value = getattr(self, name)
            if isinstance(value, list):
                args += [word for text in standing(value) for word in (_flag(name), text)]
            elif value is not None and value is not False:
                args += [_flag(name)] if value is True else [_flag(name), str(value)]
        pairs = ",".join(f"{key}={value}" for key, value in self.params.items())
        return args + (["-p", pairs] if pairs else [])

    def rerun_command(self, path: str, name: str) -> list[str]:
        """Return the command that runs one test, or one suite, again."""
        file = min(os.path.relpath(path), path, key=len)
        return ["pbs_benchpress", *self.cluster_args, "-f", file, "-t", name]

    @property
    def results_path(self) -> Path:
        """The JSON results file, which is written whichever other reports are."""
        if self.db_type == "json" and self.db_name:
            return Path(self.db_name)
        share = "_{}_of_{}".format(*self.shard) if self.shard else ""
        folder = Path(self.db_name).parent if self.db_name else Path()
        return folder / f"{RESULTS_STEM}{share}.json"

    @property
    def logs_path(self) -> Path:
        """The folder of the tests' logs, beside the results."""
        stem = self.results_path.stem
        return self.results_path.with_name("ptl_logs" if stem == RESULTS_STEM else f"{stem}_logs")

    @property
    def coverage_path(self) -> Path:
        """The folder of the coverage report, and of the record of what each test reaches."""
        return Path(self.lcov_out or self.results_path.with_name(COVERAGE_FOLDER))
