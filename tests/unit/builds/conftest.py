"""Running ``pbs_benchpress`` on private clusters, which needs root and real PBS."""

import json
import subprocess
import sys
import textwrap

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.private.installation import find_installation

HEADER = "import os, re, time\nfrom ptl.utils.pbs_testsuite import *\n"


@pytest.fixture
def installed():
    """The machine's PBS."""
    try:
        return find_installation(None)
    except ClusterError as error:
        pytest.skip(f"needs real PBS: {str(error).splitlines()[1].strip()}")


@pytest.fixture
def benchpress(tmp_path):
    """Run a suite's source. Return the output, and each test's result by its name."""

    def run(source, *args, **options):
        (folder := tmp_path / "run").mkdir(exist_ok=True)
        (folder / "pbs_suite.py").write_text(HEADER + textwrap.dedent(source))
        argv = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "private"]
        done = subprocess.run(
            [*argv, *map(str, args)], cwd=folder, capture_output=True, text=True, **options
        )
        assert not done.stderr.count("Traceback") and done.returncode in (0, 1), done.stderr
        suites = json.loads((folder / "ptl_test_results.json").read_text())["testsuites"]
        cases = [each for suite in suites.values() for each in suite["testcases"].items()]
        return done.stdout, {name: case["results"]["1"] for name, case in cases}

    return run
