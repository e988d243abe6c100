"""Upstream's import path for ``@tags``."""

from ptl.utils.suite.decorators import TAGKEY, get_tag_value, tags

__all__ = ["TAGKEY", "get_tag_value", "tags"]
