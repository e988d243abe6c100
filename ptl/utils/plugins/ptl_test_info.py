"""Upstream's import path for descriptions of tests."""

from ptl.utils.plugins.under_nose import PTLTestInfo, get_effective_reqs

__all__ = ["PTLTestInfo", "get_effective_reqs"]
