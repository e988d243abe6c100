"""``pbs_py_spawn``: run a Python script as a task of one of your running jobs."""

import argparse
import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from ptl import __version__
from ptl.lib.cluster.current import get_host
from ptl.lib.formats.text import decode

_REFUSED = 2


def _variables(text: str) -> list[str]:
    if not all(each.partition("=")[0] and "=" in each for each in text.split(",")):
        raise argparse.ArgumentTypeError(f"expected NAME=value,NAME=value, not {text!r}")
    return text.split(",")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pbs_py_spawn",
        description="Run a script with pbs_python, as a task of one of your running jobs.",
        epilog="It waits for the script, whose output goes to the job's. The exit status is the "
        "script's, or 2 if it could not be started.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-j", dest="job", required=True, metavar="JOB", help="the job's whole id")
    add("-e", dest="variables", type=_variables, default=[], metavar="NAME=value,...")
    add("-t", dest="server", metavar="SERVER", help="by default, the one in pbs.conf")
    add("script", help="its path on the job's first host")
    add("arguments", nargs=argparse.REMAINDER)
    add("--version", action="version", version=__version__)
    return parser


def _strings(words: Sequence[str]) -> Any:
    return (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words), None)


def _spawn(args: argparse.Namespace) -> int:
    host = get_host()
    if not (folder := os.environ.get("PBS_EXEC") or host.read_conf().get("PBS_EXEC")):
        raise OSError(f"{host.conf_file} lacks PBS_EXEC")
    lib = ctypes.CDLL(f"{folder}/lib/libpbs.so")
    lib.pbs_geterrmsg.restype = ctypes.c_char_p
    if (handle := lib.pbs_connect(args.server and os.fsencode(args.server))) < 0:
        raise OSError(f"cannot connect to {args.server or 'the server'}")
    command = _strings([args.script, *args.arguments])
    status = lib.pbs_py_spawn(handle, os.fsencode(args.job), command, _strings(args.variables))
    if status < 0:
        raise OSError(f"{args.job}: {decode(lib.pbs_geterrmsg(handle) or b'PBS refused')}")
    lib.pbs_disconnect(handle)
    # A MoM adds 256 to the number of a signal, and a shell 128.
    return int(status if status < 256 else 128 + status % 128)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = _parser().parse_args(argv)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # libpbs would go on waiting.
    try:
        return _spawn(args)
    except OSError as error:
        print(f"pbs_py_spawn: {error}", file=sys.stderr)
        return _REFUSED


if __name__ == "__main__":
    sys.exit(main())
