"""``pbs_snapshot``: capture a cluster's configuration, state and logs in an archive."""

import argparse
import contextlib
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from ptl import __version__
from ptl.lib.core.errors import ClusterError, NotModelled
from ptl.lib.core.snapshots import LOG_PATH
from ptl.utils.snapshot import command
from ptl.utils.snapshot.folder import create_private

_LEVELS = ("DEBUG2", "DEBUG", "INFOCLI2", "INFOCLI", "INFO", "WARNING", "ERROR", "FATAL")
_CAPTURING = ("primary", "others", "basic", "acct_logs", "daemon_logs")


def _days(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days, 0 or more")
    return int(text)


def _host(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:+-]*", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a host's name")
    return text.strip()


def _hosts(text: str) -> list[str]:
    return [_host(name) for name in text.split(",") if name.strip()] or [_host(text)]


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pbs_snapshot",
        description="Capture a PBS cluster's configuration, state and logs. It changes nothing.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-o", dest="out", type=Path, metavar="FOLDER", help="where to put the archive and the log")
    add("-H", dest="primary", type=_host, metavar="HOST", help="the host to capture (this one)")
    add("--additional-hosts", dest="others", type=_hosts, metavar="HOST,...", help="these too")
    add("--basic", action="store_true", default=None, help="only the main configuration and state")
    add("--accounting-logs", dest="acct_logs", type=_days, metavar="DAYS", help="(30; --basic: 0)")
    add("--daemon-logs", type=_days, metavar="DAYS", help="(5; --basic or --obfuscate: 0)")
    add("--obfuscate", action="store_true", help="replace every name; leave out what can't be safe")
    add("--obf-snap", type=Path, metavar="SNAPSHOT", help="do that to a copy of this snapshot")
    add("--map", type=Path, metavar="FILE", help="the map of names (FOLDER/obfuscate.map)")
    add("--with-sudo", action="store_true", help="read the cluster as root, through sudo")
    add("-l", dest="level", type=str.upper, choices=_LEVELS, default="INFOCLI2", metavar="LEVEL",
        help=f"for {LOG_PATH}: {', '.join(_LEVELS)} (INFOCLI2)")  # fmt: skip
    add("--version", action="version", version=__version__)
    given = parser.parse_args(argv)
    if given.obf_snap:
        if any(getattr(given, name) is not None for name in _CAPTURING):
            parser.error("--obf-snap captures nothing: it takes only -o, --map, -l and --with-sudo")
        if not os.path.lexists(given.obf_snap):
            parser.error(f"there is no snapshot {given.obf_snap}")
        given.obf_snap = Path(os.path.abspath(given.obf_snap))
        given.out = given.out or given.obf_snap.parent
    if not given.out:
        parser.error("name a folder for the snapshot with -o")
    if given.map and not (given.obfuscate or given.obf_snap):
        parser.error("--map needs --obfuscate or --obf-snap")
    given.out = Path(os.path.abspath(given.out))
    if given.obfuscate or given.obf_snap:
        given.map = given.map or given.out / "obfuscate.map"
        if given.map.is_dir() or given.map.resolve() == (given.out / LOG_PATH).resolve():
            parser.error(f"--map names a file of its own, and {given.map} is a folder or the log")
    for folder in filter(None, (given.out, given.map and given.map.parent)):
        if not folder.is_dir():
            parser.error(f"there is no folder {folder}")
        if not os.access(folder, os.W_OK | os.X_OK):
            parser.error(f"you may not write in the folder {folder}")
        if given.obf_snap and folder.resolve().is_relative_to(given.obf_snap.resolve()):
            parser.error(f"{folder} is inside the snapshot: keep the log and the map outside it")
    return given


@contextlib.contextmanager
def _log_file(path: Path) -> Iterator[TextIO]:
    """Lend a new file that ends as ``path``. A run that fails at once leaves the earlier log."""
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    with open(
        draft, "w", errors="backslashreplace", opener=lambda *_: create_private(draft)
    ) as file:
        failed = True
        try:
            yield file
            failed = False
        finally:
            if failed and not file.tell():
                draft.unlink()
            else:
                draft.replace(path)


@contextlib.contextmanager
def _logging(path: Path, level: str) -> Iterator[Path]:
    """Log to a file, and show the warnings too. Yield where the file is meanwhile."""
    logger = logging.getLogger("ptl")
    with _log_file(path) as file:
        written, shown = logging.StreamHandler(file), logging.StreamHandler()
        written.setFormatter(logging.Formatter("%(asctime)s %(levelname)-8s %(message)s"))
        written.setLevel(level)
        shown.setFormatter(logging.Formatter("pbs_snapshot: %(message)s"))
        shown.setLevel(max(written.level, logging.WARNING))
        before = logger.level, logger.handlers
        logger.setLevel(level)
        logger.handlers = [written, shown]
        try:
            yield Path(file.name)
        finally:
            logger.setLevel(before[0])
            logger.handlers = before[1]


def _run(given: argparse.Namespace, log: Path) -> Path:
    if given.obf_snap:
        return command.obfuscate_existing(given.obf_snap, given.out, given.map, given.with_sudo)
    asked = zip(
        (given.acct_logs, given.daemon_logs), (30, 0 if given.obfuscate else 5), strict=True
    )
    acct, daemon = (
        days if days is not None else usual * (not given.basic) for days, usual in asked
    )
    others = given.others or ()
    request = command.Request(given.primary, others, given.basic, acct, daemon, given.with_sudo)
    return command.take(request, given.out, log, given.map)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Exit 2 for bad usage, and 3 for a host that can't be captured."""
    given = _parse(argv)
    # So that what is unfinished, which holds the real names, is deleted.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _logging(given.out / LOG_PATH, given.level) as log:
            words = "Obfuscated snapshot" if given.obf_snap else "Snapshot available"
            print(f"{words} at: {_run(given, log)}")
    except (ClusterError, NotModelled, ValueError, OSError) as error:
        print(f"pbs_snapshot: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | OSError) else 3
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


if __name__ == "__main__":
    sys.exit(main())
