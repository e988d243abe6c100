"""Running ``pbs_benchpress`` on suites that a test writes."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from ptl.bin import pbs_benchpress
from ptl.utils.runner.select.loading import load_module

COMMAND = [sys.executable, "-m", "ptl.bin.pbs_benchpress"]
HEADER = "import os, time, unittest\nfrom ptl.utils.pbs_testsuite import *\n"
PATIENCE = 120


@dataclass
class Ran:
    """How a call ended."""

    status: int
    out: str
    err: str
    data: dict | None = None

    @property
    def results(self):
        """Each test's first result, by the test's name."""
        return {
            name: case["results"]["1"]
            for suite in self.data["testsuites"].values()
            for name, case in suite["testcases"].items()
        }

    @property
    def verdicts(self):
        return {name: result["status"] for name, result in self.results.items()}


class Folder:
    """A folder with suites in it, in which the command runs."""

    def __init__(self, path):
        self.path = path
        self.started = []

    def write(self, source, name="pbs_suite.py", header=HEADER):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + textwrap.dedent(source))
        return path

    def start(self, *args, prefix=(), **options):
        """Start the command in a session of its own, as a shell would."""
        env = os.environ | {"PBS_CONF_FILE": str(self.path / "no-pbs.conf")}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.path, "env": env, "text": True, **pipes, **options}
        process = subprocess.Popen([*prefix, *COMMAND, *args], start_new_session=True, **options)
        self.started.append(process)
        return process

    def finish(self, process, typed=None, results="ptl_test_results.json"):
        out, err = process.communicate(typed, timeout=PATIENCE)
        assert "Traceback" not in err
        file = self.path / results
        return Ran(process.returncode, out, err, file.exists() and json.loads(file.read_text()))

    def run(self, *args, typed=None, results="ptl_test_results.json"):
        return self.finish(self.start("--cluster", "sandbox", *args), typed, results)

    def wait_for(self, name):
        """Wait until a suite has written a file, and return its text."""
        deadline = time.monotonic() + PATIENCE
        while not ((path := self.path / name).exists() and path.stat().st_size):
            assert time.monotonic() < deadline, f"{name} never appeared"
            time.sleep(0.02)
        return path.read_text()

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    """A folder for one run that several tests look at."""
    made = Folder(tmp_path_factory.mktemp("run"))
    yield made
    made.close()


@pytest.fixture
def call(folder, monkeypatch, capsys):
    """Call the command in this process, for what needs no cluster."""
    monkeypatch.chdir(folder.path)
    monkeypatch.setenv("PBS_CONF_FILE", str(folder.path / "no-pbs.conf"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = dict(sys.modules)

    def call(*args):
        load_module.cache_clear()
        status = pbs_benchpress.main(args)
        return Ran(status, *capsys.readouterr())

    yield call
    for name, module in list(sys.modules.items()):
        if Path(getattr(module, "__file__", None) or "/").is_relative_to(folder.path):
            del sys.modules[name]
    sys.modules.update(before)
