"""Helpers for command-line tools."""

from ptl.lib.hosts.cliutils import CliUtils

__all__ = ["CliUtils"]
