"""Upstream's import path for ``@tags``."""

from ptl.utils.suite.decorators import TAGKEY, tags

__all__ = ["TAGKEY", "tags"]
