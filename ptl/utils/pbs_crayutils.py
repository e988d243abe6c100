"""Upstream's import path for ``CrayUtils``."""

from ptl.lib.objects.crayutils import CrayUtils

__all__ = ["CrayUtils"]
