"""The clock's programs and library."""

import platform
import sys
from pathlib import Path

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.compiling import compiled

KEEPER, LIBRARY, SLEEP = "ptl-keeper", "libptlclock.so", "pbs_sleep"
MOCK_MOM = "libptlmock.so"

_SOURCES = Path(__file__).with_name("data")
_TARGETS = (
    (KEEPER, "keeper.c", "rest.c"),
    (LIBRARY, "-shared", "-fPIC", "time.c", "waits.c", "dates.c", "-ldl", "-pthread"),
    (MOCK_MOM, "-shared", "-fPIC", "mock_mom.c", "-ldl"),
    (SLEEP, "pbs_sleep.c"),
)


def built() -> Path:
    """Return the folder with the programs and the library. Raises ``ClusterError``."""
    if platform.libc_ver()[0] != "glibc" or sys.maxsize < 2**32:
        raise ClusterError("it needs a 64-bit system with glibc")
    return compiled("clock", _SOURCES, *_TARGETS)


def problem() -> str:
    """Return why the skipping clock can't be used here; nothing if it can."""
    try:
        built()
    except ClusterError as error:
        return str(error)
    return ""
