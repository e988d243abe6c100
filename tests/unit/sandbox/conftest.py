"""Sandboxes for the tests here, and a way to type commands in them."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import pytest

from ptl.lib.cluster.current import current
from ptl.sandbox.host import Link
from ptl.sandbox.launch import Sandbox
from ptl.sandbox.layout import Shape

HOSTS = ("headnode", "headnode-m1", "headnode-m2")


class Lab:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.layout = sandbox.layout
        self.link = Link(sandbox.layout, lambda: current().context.run)
        self.host = self.link.resolve(None)
        self.home = Path(self.layout.pbs_home(self.host.name))

    def run(self, name, *args, user="root", stdin=""):
        [path] = Path(self.layout.exec).glob(f"*/{name}")
        cwd = self.layout.home(user)
        return self.host.run([str(path), *args], user=user, stdin=stdin.encode(), cwd=cwd)

    def ok(self, name, *args, **options):
        result = self.run(name, *args, **options)
        assert (result.rc, result.err) == (0, [])
        return result.stdout.decode().strip()

    def qmgr(self, *directives):
        return "\n".join(self.ok("qmgr", "-c", directive) for directive in directives)

    def hook(self, name, settings, body):
        self.qmgr(f"create hook {name} {settings}")
        self.ok("qmgr", "-c", f"import hook {name} application/x-python default -", stdin=body)

    def submit(self, *options, script="sleep 500"):
        return self.ok("qsub", *options, user="pbsuser", stdin=script)

    def job(self, job_id):
        result = self.run("qstat", "-fw", job_id)
        lines = result.out or self.run("qstat", "-fwx", job_id).out
        return dict(line.strip().split(" = ", 1) for line in lines if " = " in line)

    def until(self, look):
        deadline = time.monotonic() + 60
        while not (answer := look()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)
        return answer

    def wait(self, job_id, **wanted):
        self.until(lambda: wanted.items() <= self.job(job_id).items())
        return self.job(job_id)

    def log(self, folder):
        return "".join(path.read_text() for path in sorted((self.home / folder).iterdir()))

    def pid(self, kind):
        return int((self.home / f"{kind}_priv/{kind}.lock").read_text())

    def shell(self, argv, user):
        env = {"PATH": os.defpath, "LANG": "C.UTF-8"} | self.sandbox.environment(user=user)
        return subprocess.run(
            argv, env=env, cwd=self.layout.home(user), capture_output=True, input=b""
        )


@pytest.fixture
def start():
    """Starts sandboxes of three hosts, and checks afterwards that none met a fault."""
    with contextlib.ExitStack() as stack:
        labs = []

        def start(moms=HOSTS, **options):
            shape = Shape(HOSTS[0], moms, HOSTS[:1], **options)
            labs.append(Lab(stack.enter_context(Sandbox(shape))))
            stack.callback(labs[-1].link.close)
            return labs[-1]

        yield start
        for faults in (Path(lab.layout.faults) for lab in labs):
            assert not faults.exists() or faults.read_text() == ""


@pytest.fixture
def lab(start):
    return start()
