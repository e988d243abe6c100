"""Helpers for command-line tools."""

from ptl.lib.shell.cliutils import CliUtils

__all__ = ["CliUtils"]
