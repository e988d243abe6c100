"""Upstream's import path for the plugin that keeps a failure's data."""

from ptl.utils.plugins.under_nose import PTLTestData

__all__ = ["PTLTestData"]
