"""Command-line entry points: argument parsing and main(), nothing else."""

from ptl.lib.core.caller import guard_bytecode

guard_bytecode()
