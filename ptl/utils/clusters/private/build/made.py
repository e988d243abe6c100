"""What a build was compiled with, as its programs show."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.builds.elf import linking
from ptl.lib.formats.builds.gcov import counter_files
from ptl.utils.clusters.private.installation import Installation

#: Each daemon's program in ``sbin``.
DAEMONS = {"server": "pbs_server.bin", "sched": "pbs_sched", "mom": "pbs_mom", "comm": "pbs_comm"}
_RUNTIME = re.compile(rb"\0lib(?:clang_rt\.)?(asan|lsan|tsan|ubsan)[\w.-]*\.so")
#: An option's name, which is in every sanitizer's runtime.
_LINKED_IN = b"\0strip_path_prefix\0"


class Made(NamedTuple):
    """Both are empty for an ordinary build."""

    #: ``asan``, ``lsan``, ``tsan`` and ``ubsan``.
    sanitizers: frozenset[str]
    #: The ``.gcda`` files that its programs write.
    counters: tuple[str, ...]


def _contents(paths: list[Path]) -> Iterator[bytes]:
    for path in paths:
        with contextlib.suppress(OSError):
            yield path.read_bytes()


def made_with(installation: Installation) -> Made:
    """Return a build's instruments. Raises ``ClusterError`` for one that would go unheard."""
    return _made_with(Path(installation.pbs_exec), repr(installation.stamp))


@functools.cache
def _made_with(pbs_exec: Path, stamp: str) -> Made:
    sanitizers: set[str] = set()
    counts = False
    for program in _contents([pbs_exec / "sbin" / name for name in DAEMONS.values()]):
        sanitizers.update(map(os.fsdecode, _RUNTIME.findall(linking(program).names)))
        counts = counts or b".gcda\0" in program
        if _LINKED_IN in program:
            raise ClusterError(
                f"The daemons in {pbs_exec} have a sanitizer's runtime linked in, and PTL can only "
                "direct a shared one: link without -static-libasan and the like, or with Clang's "
                "-shared-libsan"
            )
    files = [path for path in pbs_exec.rglob("*") if not path.is_symlink()] if counts else []
    programs = _contents([path for path in files if path.suffix not in (".a", ".py", ".pyc")])
    counters = {path for program in programs for path in counter_files(program)}
    return Made(frozenset(sanitizers), tuple(sorted(counters)))
