"""The option of PBS's commands for each attribute."""

from ptl.lib.pbs_testlib import api_to_cli, convert_api_to_cli

__all__ = ["api_to_cli", "convert_api_to_cli"]
