"""This PTL's commands, in the places in ``PBS_EXEC`` where PBS installs those of its own PTL."""

import os
import shlex
import sys
from pathlib import Path

_PLACES = {"pbs_snapshot": "sbin", "pbs_config": "unsupported", "pbs_stat": "unsupported"}


def files(pbs_exec: str) -> dict[str, str]:
    """Return a script for each, by its path in a host. It needs nothing of its environment."""
    search = [str(Path(__file__).parents[4]), *filter(os.path.isabs, sys.path)]
    scripts = {}
    for name, folder in _PLACES.items():
        program = f"import sys; sys.path[:0] = {search!r}; from ptl.bin.{name} import main\n"
        command = shlex.join([sys.executable, "-IS", "-c", f"{program}sys.exit(main())"])
        scripts[f"{pbs_exec.lstrip('/')}/{folder}/{name}"] = f'#!/bin/sh\nexec {command} "$@"\n'
    return scripts
