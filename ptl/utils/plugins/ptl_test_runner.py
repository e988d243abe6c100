"""Upstream's import path for the runner's names."""

from ptl.lib.core.errors import TimeOut
from ptl.utils.runner.upstream import PTLTestRunner

__all__ = ["PTLTestRunner", "TimeOut"]
