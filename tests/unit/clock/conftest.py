"""Two hosts on a skipping clock, with no PBS."""

import ast
import contextlib
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from ptl.lib.cluster.clock import SHARED, SOCKET, SkippingClock
from ptl.utils.clusters import clock as skipping
from ptl.utils.clusters.base import Clock
from ptl.utils.clusters.cache import cache_folder
from ptl.utils.clusters.private.installation import SYSTEM_PATH, machine_problems
from ptl.utils.clusters.private.machine import Machine, connect
from ptl.utils.clusters.private.view import view_script

ROOT = Path(skipping.__file__).parents[4]
COMPILER = shlex.split(os.environ.get("CC") or "cc")
#: The real seconds after which a program is taken to be waiting out its hour.
PATIENCE = 60
#: What each script begins with. ``say`` prints values, and then the time since this ran.
PRELUDE = """
import ctypes, os, signal, sys, time
HOUR, libc, start = 3600, ctypes.CDLL(None), time.monotonic()
def say(*values):
    print(repr([*values, time.monotonic() - start]), flush=True)
def forked(work, *arguments):
    if not (pid := os.fork()):
        work(*arguments)
        os._exit(0)
    return pid
"""


class Lab:
    """The hosts, their clock, and the programs that a test has started on them."""

    def __init__(self, settings, programs, names, endings):
        self.programs = programs
        self._started = []
        self._began = time.monotonic()
        enclosure, shared = Machine("the lab", SYSTEM_PATH), cache_folder() / "shared"
        endings.callback(enclosure.halt)
        enclosure.enclose(shared, skipping.keeper_script(settings))
        self.clock = SkippingClock(SOCKET.replace(SHARED, f"/proc/{enclosure.pid}/cwd"))
        self._hosts = [Machine(name, SYSTEM_PATH) for name in names]
        visible = [sys.prefix, sys.base_prefix, str(ROOT), str(programs)]
        view = view_script(cache_folder() / "scratch", visible, shared)
        for host in self._hosts:
            endings.callback(host.halt)
            host.boot(skipping.boot_script(settings) + view, within=enclosure)
        connect(self._hosts, prompt=True)
        for host in self._hosts:
            host.run("\n".join(skipping.host_script(settings, "/no/pbs")))

    @property
    def real(self):
        """The machine's seconds since the test began."""
        return time.monotonic() - self._began

    def start(self, program, host=0):
        """Start a Python script, or a list of words."""
        if isinstance(program, str):
            program = [sys.executable, "-Sc", PRELUDE + textwrap.dedent(program)]
        process = subprocess.Popen(
            self._hosts[host].command(list(map(str, program))),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={"PATH": SYSTEM_PATH, "PYTHONPATH": str(ROOT)},
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def hear(self, process):
        """Return what a program says next."""
        assert select.select([process.stdout], [], [], PATIENCE)[0], "the wait was not skipped"
        return ast.literal_eval(process.stdout.readline().decode())

    def run(self, program, host=0):
        """Let the clock skip until a program has said something, and return that."""
        with self.clock.running():
            return self.hear(self.start(program, host))

    def clear(self):
        """End all that a test has started."""
        while self._started:
            # Were nsenter to end first, its child would linger until the machine's init reaped it.
            with self._started.pop() as process:
                for child in psutil.Process(process.pid).children():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        self._began = time.monotonic()


@pytest.fixture(scope="module")
def make_lab(tmp_path_factory):
    """A function that makes a lab, given the clock's settings and the hosts' names."""
    if problems := machine_problems():
        pytest.skip("; ".join(problems))
    if not shutil.which(COMPILER[0]):
        pytest.skip(f"there is no C compiler ({COMPILER[0]})")
    programs = tmp_path_factory.mktemp("programs")
    source = Path(__file__).with_name("probe.c")
    subprocess.run([*COMPILER, "-o", programs / "probe", source, "-pthread"], check=True)
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as endings:
        patch.setenv("PTL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))

        def make(names, **settings):
            made = Lab(Clock(skips=True, **settings), programs, names, endings)
            endings.callback(made.clear)
            return made

        yield make


@pytest.fixture(scope="module")
def shared_lab(make_lab):
    return make_lab(["one", "two"])


@pytest.fixture
def lab(shared_lab):
    """The hosts that most tests share, with nothing running on them."""
    shared_lab.clear()
    return shared_lab


@pytest.fixture
def static_nap(lab):
    """A program that is linked statically, and sleeps for a tenth of a second."""
    path = lab.programs / "nap"
    source = b"#include <unistd.h>\nint main(void) { return usleep(100000); }"
    if subprocess.run([*COMPILER, "-static", "-o", path, "-xc", "-"], input=source).returncode:
        pytest.skip("the compiler cannot link statically")
    return path
