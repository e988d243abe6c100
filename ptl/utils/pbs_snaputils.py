"""The names of ``pbs_snapshot``'s library. A test that takes a snapshot is skipped."""

import tarfile

from ptl.lib.core import snapshots as _snapshots
from ptl.lib.core.snapshots import *

__all__ = [*_snapshots.__all__, "tarfile"]
