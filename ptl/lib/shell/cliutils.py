"""``CliUtils``: small helpers for command-line tools that are built on PTL."""

import logging
import os
import shutil

from ptl.lib.cluster.current import get_host
from ptl.lib.core import log  # noqa: F401  Defines the levels INFOCLI, INFOCLI2 and DEBUG2.
from ptl.lib.formats.text import decode

_FIRST_UNPRIVILEGED_PORT = 1024


class CliUtils:
    """Logging levels, paths and ports."""

    @classmethod
    def get_logging_level(cls, level: str) -> int | None:
        """Return the number of a logging level such as ``infocli``; None for an unknown name."""
        number = logging.getLevelName(str(level).upper())
        return number if isinstance(number, int) else None

    @staticmethod
    def check_bin(bin_name: str) -> bool:
        """Tell whether this command is on the ``PATH``."""
        return shutil.which(bin_name) is not None

    @staticmethod
    def expand_abs_path(path: str) -> str:
        """Return the absolute form of a path, which may start with ``~``."""
        return os.path.abspath(os.path.expanduser(path))

    @staticmethod
    def priv_ports_info(hostname: str | None = None) -> list[int]:
        """Return the privileged TCP ports that are in use on a host."""
        rows = decode(get_host(hostname).read("/proc/net/tcp")).splitlines()[1:]
        ports = {int(row.split()[1].rpartition(":")[2], 16) for row in rows}
        return sorted(port for port in ports if port < _FIRST_UNPRIVILEGED_PORT)
