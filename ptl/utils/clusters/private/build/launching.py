"""``--daemon-env`` and ``--wrap``: a script in a daemon's place, so that they hold at any start."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from ptl.lib.cluster.findings import REPORTS
from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.builds.findings import VALGRIND_MARKERS
from ptl.utils.clusters.private.build.made import DAEMONS
from ptl.utils.clusters.private.installation import PBS_HOME, SYSTEM_PATH

#: In bytes. PBS reads no longer line from ``pbs_environment``.
_LONGEST = 4000
#: The variables that are read only as a program starts, and that jobs are better without.
_ONLY_AT_START = re.compile(r"LD_\w+|[A-Z]+SAN_OPTIONS|VALGRIND_OPTS")
_DIVERTS = re.compile(r"\blog_path=|--(log-(file|fd|socket)|xml|error-markers)=")
_VALGRIND = ["-q", f"--log-file={REPORTS}/valgrind.%p", f"--error-markers={VALGRIND_MARKERS}"]
_SEEKS_LEAKS = re.compile(r"\bdetect_leaks=(1|true|yes)\b|--leak-check=(full|yes)\b")


def _pair(text: str, form: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"expected {form}: {text!r}")
    if "\n" in value or len(os.fsencode(text)) > _LONGEST:
        raise ValueError(f"{name} may be one line of at most {_LONGEST} bytes")
    if diverts := _DIVERTS.search(value):
        raise ValueError(f"with {diverts[0]} no report would reach PTL, which keeps them itself")
    return name, value


def variable(text: str) -> tuple[str, str]:
    """Read one ``--daemon-env``. Raises ``ValueError``."""
    return _pair(text, "NAME=VALUE")


def wrapper(text: str) -> tuple[str, list[str]]:
    """Read one ``--wrap``. Raises ``ValueError``."""
    daemon, command = _pair(text, "DAEMON=COMMAND")
    if daemon not in DAEMONS:
        raise ValueError(f"{daemon!r} is not one of {', '.join(DAEMONS)}")
    if not (words := shlex.split(command)):
        raise ValueError(f"{text!r} names no command")
    return daemon, words


class Launching:
    """How daemons are started. Of two values for a name, the later stands."""

    def __init__(self, daemon_env: Iterable[str], wrap: Iterable[str]) -> None:
        self._variables = dict(map(variable, daemon_env))
        self._wrappers = dict(map(wrapper, wrap))
        #: The folders that the hosts must show, for the wrappers' sake.
        self.folders: list[str] = []
        for daemon, words in self._wrappers.items():
            if not (found := shutil.which(words[0], path=f"{os.getenv('PATH')}:{SYSTEM_PATH}")):
                raise ClusterError(f"--wrap {daemon}: there is no program {words[0]}")
            words[0] = os.path.abspath(found)
            if str(folder := Path(words[0]).parent) not in SYSTEM_PATH.split(":"):
                beside = [folder.with_name(name) for name in ("lib", "libexec")]
                self.folders += map(str, [folder, *beside * (folder.name == "bin")])

    def add_default(self, name: str, option: str) -> None:
        """Put a sanitizer's option before those that its variable has."""
        self._variables[name] = f"{option}:{self._variables.get(name, '')}"

    @property
    def wraps(self) -> bool:
        """Whether any daemon runs under a wrapper."""
        return bool(self._wrappers)

    @property
    def seeks_leaks(self) -> bool:
        """Whether something will look for leaks when a daemon ends."""
        words = [*self._variables.values(), *map(" ".join, self._wrappers.values())]
        return any(map(_SEEKS_LEAKS.search, words))

    def script(self, pbs_exec: str) -> list[str]:
        """Return the commands that arrange all this in a host."""
        lines = []
        for daemon, name in DAEMONS.items():
            if self._variables or daemon in self._wrappers:
                # As deep as sbin, for a library path that begins with $ORIGIN.
                usual, real = f"{pbs_exec}/sbin/{name}", f"{pbs_exec}/sbin.real/{name}"
                lines += [
                    shlex.join(["mkdir", "-p", os.path.dirname(real)]),
                    shlex.join(["cp", "-pL", usual, real]),
                    f"printf %s {shlex.quote(self._stand_in(daemon, real))} |",
                    shlex.join(["install", "-m", "755", "/dev/stdin", usual]),
                ]
        # Once it has started, a daemon replaces its environment by this file.
        for name, value in self._variables.items():
            if not _ONLY_AT_START.fullmatch(name):
                file = f"{PBS_HOME}/pbs_environment"
                lines += [
                    f"sed -i '/^{name}=/d' {file}",
                    f"printf '%s\\n' {shlex.quote(f'{name}={value}')} >>{file}",
                ]
        return lines

    def _stand_in(self, daemon: str, real: str) -> str:
        variables, words = dict(self._variables), list(self._wrappers.get(daemon, ()))
        if words:
            # The variable is for a script that runs valgrind; only arguments reach traced children.
            own = variables.get("VALGRIND_OPTS", "")
            variables["VALGRIND_OPTS"] = " ".join([*_VALGRIND, own]).strip()
            if os.path.basename(words[0]) == "valgrind":
                words[1:1] = _VALGRIND
        exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
        start = shlex.join(words) if words else '-a "$0"'
        return "\n".join(["#!/bin/bash", *exports, f'exec {start} {shlex.quote(real)} "$@"', ""])
