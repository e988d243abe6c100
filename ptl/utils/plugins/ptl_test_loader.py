"""Upstream's import path for the plugin that chooses tests."""

from ptl.utils.plugins.under_nose import PTLTestLoader

__all__ = ["PTLTestLoader"]
