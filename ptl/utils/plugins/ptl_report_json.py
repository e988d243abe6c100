"""Upstream's import path for the builder of JSON results."""

from ptl.utils.runner.upstream import PTLJsonData

__all__ = ["PTLJsonData"]
