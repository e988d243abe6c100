"""Running ``pbs_benchpress`` on private clusters, which needs root and real PBS."""

import json
import shutil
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


@pytest.fixture
def cc():
    """Compile C into a program, or skip."""

    def run(program, source, *flags):
        program.parent.mkdir(parents=True, exist_ok=True)
        if not shutil.which("gcc"):
            pytest.skip("needs gcc")
        argv = ["gcc", "-g", "-w", *flags, "-o", program, source.name]
        done = subprocess.run(argv, cwd=source.parent, capture_output=True, text=True)
        if "cannot find" in done.stderr:
            pytest.skip(f"needs gcc's runtime for {flags}")
        assert not done.returncode, done.stderr
        return program

    return run


@pytest.fixture
def instrumented(installed, cc, tmp_path):
    """Make a copy of PBS whose comm, and whose new commands, are compiled with some flags."""

    def make(*flags, **commands):
        copy, source = tmp_path / "pbs", tmp_path / "src"
        subprocess.run(["cp", "-a", installed.pbs_exec, copy], check=True)
        source.mkdir()
        (copy / "libexec/pbs_comm").write_bytes((copy / "sbin/pbs_comm").read_bytes())
        (copy / "libexec/pbs_comm").chmod(0o755)
        comm = f'int main(int n, char **v) {{ return execv("{copy}/libexec/pbs_comm", v) + n; }}'
        for name, text in ({"pbs_comm": comm} | commands).items():
            (source / f"{name}.c").write_text(f"#include <stdlib.h>\n#include <unistd.h>\n{text}\n")
            folder = "sbin" if name == "pbs_comm" else "bin"
            cc(source / name, source / f"{name}.c", *flags)
            shutil.copy(source / name, copy / folder / name)
        return copy

    return make
