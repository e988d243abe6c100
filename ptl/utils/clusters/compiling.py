"""Compiling PTL's C on first use, so that installing PTL needs no compiler."""

import fcntl
import functools
import hashlib
import os
import platform
import shlex
import subprocess
from pathlib import Path

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.cache import cache_folder

_FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Werror"]

#: A file to make, and then the compiler's arguments for it.
Target = tuple[str, ...]


def compiled(name: str, sources: Path, *targets: Target) -> Path:
    """Return the folder with the targets, made from a folder of C. Raises ``ClusterError``."""
    try:
        compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise ClusterError(f"CC is not a command: {error}") from None
    return _compiled(cache_folder(), name, sources, targets, *compiler)


@functools.cache
def _compiled(
    cache: Path, name: str, sources: Path, targets: tuple[Target, ...], *compiler: str
) -> Path:
    texts = [path.read_bytes() for path in sorted(sources.iterdir())]
    facts = repr([texts, _FLAGS, targets, platform.machine(), platform.libc_ver()])
    folder = cache / f"{name}-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"
    with open(cache / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            (partial := cache / f"{name}-partial").mkdir(exist_ok=True)
            for file, *arguments in targets:
                _compile([*compiler, *_FLAGS, "-o", str(partial / file), *arguments], sources)
            partial.rename(folder)
    return folder


def _compile(argv: list[str], sources: Path) -> None:
    try:
        done = subprocess.run(argv, cwd=sources, capture_output=True, text=True, errors="replace")
    except OSError:
        raise ClusterError(f"there is no C compiler ({argv[0]}): install gcc, or set CC") from None
    if done.returncode:
        raise ClusterError(f"its C does not compile:\n{done.stderr.strip()}")
