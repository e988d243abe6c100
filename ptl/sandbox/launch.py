"""``Sandbox``: starting a sandbox, and ending it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from ptl.lib.core.errors import ClusterError
from ptl.sandbox import processes
from ptl.sandbox.layout import TEST_LOGIN, Layout, Shape

MOST_HOSTS = 500

_ENGINE = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from ptl.sandbox.engine import main; main(sys.argv[2])"
)


class Sandbox:
    """A running sandbox. It ends with ``close``, or with the process that made it."""

    def __init__(self, shape: Shape) -> None:
        if len(shape.hosts) > MOST_HOSTS:
            raise ClusterError(f"a sandbox has at most {MOST_HOSTS} hosts, not {len(shape.hosts)}")
        for host in shape.hosts:
            if not re.fullmatch(r"\w[\w.-]*", host, re.ASCII):
                raise ClusterError(f"{host!r} is not a host name")
        package = str(Path(__file__).parents[2])
        self._engine = subprocess.Popen(
            [sys.executable, "-c", _ENGINE, package, json.dumps(asdict(shape))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            start_new_session=True,
        )
        assert self._engine.stdout
        root = os.fsdecode(self._engine.stdout.readline()).rstrip("\n")
        self.layout = Layout(root)
        if not root:
            self._engine.communicate()
            raise ClusterError(f"the sandbox did not start (status {self._engine.returncode})")

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def environment(self, host: str | None = None, user: str | None = None) -> dict[str, str]:
        """Return the variables that put a process in the sandbox, with its commands on ``PATH``."""
        shape = self.layout.shape
        identity = self.layout.identity(host or shape.server, user or shape.owner or TEST_LOGIN)
        return identity | {"PATH": self.layout.search_path(os.environ.get("PATH", os.defpath))}

    def died(self) -> bool:
        """Return whether it has ended without ``close``, which still clears up after it."""
        unreaped = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return self._engine.returncode is None and bool(
            os.waitid(os.P_PID, self._engine.pid, unreaped)
        )

    def close(self) -> None:
        if self._engine.returncode is not None:
            return
        # Not by closing its input alone: a fork of this process may hold that open too.
        self._engine.terminate()
        self._engine.communicate()
        if self._engine.returncode:
            for process in processes.inside(self.layout):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            shutil.rmtree(self.layout.root, ignore_errors=True)
