"""Command-line entry points: argument parsing and main(), nothing else."""

import atexit

from ptl.lib.core.caller import return_bytecode

atexit.register(return_bytecode)
