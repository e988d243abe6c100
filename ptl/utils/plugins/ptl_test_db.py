"""Upstream's import path for the plugin that writes results."""

from ptl.utils.plugins.under_nose import PTLTestDb

__all__ = ["PTLTestDb"]
