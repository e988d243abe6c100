"""``Version``: PBS's version as text that orders by its numbers."""

from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.core import constants as c
from ptl.lib.formats.batchutils import BatchUtils
from ptl.lib.formats.text import decode

_compare = BatchUtils().compare_versions


class Version(str):
    """Text in which ``9.1`` comes before ``19.1``."""

    def __lt__(self, other: object) -> bool:
        return _compare(self, other, c.LT)

    def __le__(self, other: object) -> bool:
        return _compare(self, other, c.LE)

    def __gt__(self, other: object) -> bool:
        return _compare(self, other, c.GT)

    def __ge__(self, other: object) -> bool:
        return _compare(self, other, c.GE)


def program_version(daemon: Daemon) -> Version:
    """Return the version that a daemon's program gives."""
    output = daemon.run([daemon.program(f"sbin/pbs_{daemon.kind}"), "--version"]).stdout
    return Version(decode(output).partition("=")[2].strip())
