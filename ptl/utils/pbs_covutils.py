"""The coverage of PBS's C, for scripts."""

from ptl.utils.coverage import CoverageError
from ptl.utils.coverage.lcovutils import LcovUtils

__all__ = ["CoverageError", "LcovUtils"]
