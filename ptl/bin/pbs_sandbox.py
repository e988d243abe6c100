"""``pbs_sandbox``: run a command with a temporary model of PBS on its ``PATH``."""

import argparse
import getpass
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ptl import __version__
from ptl.lib.core.errors import ClusterError
from ptl.sandbox.launch import MOST_HOSTS, Sandbox
from ptl.sandbox.layout import Shape

_SERVER = "sandbox"
_NO_CLUSTER, _CANNOT_RUN = 3, 127


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pbs_sandbox", description=__doc__.replace("``", ""))
    parser.add_argument("--version", action="version", version=__version__)
    run = parser.add_subparsers(required=True, metavar="run").add_parser(
        "run",
        help="start a sandbox, run a command in it, and remove it",
        usage="pbs_sandbox run [options] [-- COMMAND ...]",
    )
    run.add_argument("--moms", type=_count, default=1, metavar="N", help="hosts that run jobs (1)")
    run.add_argument("--ncpus", type=_count, default=2, metavar="N", help="CPUs of each host (2)")
    run.add_argument("--platform", choices=("linux", "craysim"), default="linux")
    run.add_argument("command", nargs="*", metavar="COMMAND", help="by default, your shell")
    return parser


def _run(sandbox: Sandbox, command: Sequence[str]) -> int:
    try:
        child = subprocess.Popen(command, env=os.environ | sandbox.environment())
    except OSError as error:
        print(f"pbs_sandbox: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _CANNOT_RUN
    # The terminal sends Ctrl-C to the command too, which decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    status = child.wait()
    gaps = Path(sandbox.layout.unmodelled).read_text().splitlines()
    for line in [*dict.fromkeys(gaps), *Path(sandbox.layout.faults).read_text().splitlines()]:
        print(f"pbs_sandbox: {line}", file=sys.stderr)
    return status if status >= 0 else 128 - status


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.moms > MOST_HOSTS:
        parser.error(f"--moms is at most {MOST_HOSTS}")
    moms = (_SERVER, *(f"{_SERVER}-m{number}" for number in range(1, args.moms)))
    shape = Shape(_SERVER, moms, (_SERVER,), (), args.platform, args.ncpus, getpass.getuser())
    try:
        with Sandbox(shape) as sandbox:
            return _run(sandbox, args.command or [os.environ.get("SHELL", "/bin/sh")])
    except ClusterError as error:
        print(f"pbs_sandbox: {error}", file=sys.stderr)
        return _NO_CLUSTER


if __name__ == "__main__":
    sys.exit(main())
