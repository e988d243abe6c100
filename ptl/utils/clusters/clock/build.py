"""Compiling the clock on first use, so that installing PTL needs no compiler."""

import fcntl
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.cache import cache_folder

KEEPER, LIBRARY, SLEEP = "ptl-keeper", "libptlclock.so", "pbs_sleep"

_SOURCES = Path(__file__).with_name("data")
_FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Werror"]
_TARGETS = {
    KEEPER: ["keeper.c", "rest.c"],
    LIBRARY: ["-shared", "-fPIC", "time.c", "waits.c", "dates.c", "-ldl", "-pthread"],
    SLEEP: ["pbs_sleep.c"],
}


def built() -> Path:
    """Return the folder with the programs and the library. Raises ``ClusterError``."""
    if platform.libc_ver()[0] != "glibc" or sys.maxsize < 2**32:
        raise ClusterError("it needs a 64-bit system with glibc")
    try:
        compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise ClusterError(f"CC is not a command: {error}") from None
    return _built(cache_folder(), *compiler)


@functools.cache
def _built(cache: Path, *compiler: str) -> Path:
    sources = [path.read_bytes() for path in sorted(_SOURCES.iterdir())]
    facts = repr([sources, _FLAGS, _TARGETS, platform.machine(), platform.libc_ver()])
    folder = cache / f"clock-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"
    with open(cache / "clock.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            (partial := cache / "clock-partial").mkdir(exist_ok=True)
            for name, arguments in _TARGETS.items():
                _compile([*compiler, *_FLAGS, "-o", str(partial / name), *arguments])
            partial.rename(folder)
    return folder


def _compile(argv: list[str]) -> None:
    try:
        done = subprocess.run(argv, cwd=_SOURCES, capture_output=True, text=True, errors="replace")
    except OSError:
        raise ClusterError(f"there is no C compiler ({argv[0]}): install gcc, or set CC") from None
    if done.returncode:
        raise ClusterError(f"its C does not compile:\n{done.stderr.strip()}")


def problem() -> str:
    """Return why the skipping clock can't be used here; nothing if it can."""
    try:
        built()
    except ClusterError as error:
        return str(error)
    return ""
