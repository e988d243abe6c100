"""Upstream's base of ``Server``, which has its requests. Here the two are one class."""

from ptl.lib.pbs_testlib import Server as Wrappers

__all__ = ["Wrappers"]
