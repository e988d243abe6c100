"""Making a private host fit for a build's sanitizers and counters, and for its wrappers."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from ptl.lib.cluster.counters import COUNTERS
from ptl.lib.cluster.findings import FOLDER, LEAKS, REPORTS
from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.compiling import compiled
from ptl.utils.clusters.private.build.launching import Launching
from ptl.utils.clusters.private.build.made import made_with
from ptl.utils.clusters.private.installation import Installation

_LIBRARY = "libptlsanitizers.so"
_PRELOAD = f"""
install -D -m 755 /dev/stdin {FOLDER}/{_LIBRARY} <&4
exec 4<&-
echo {FOLDER}/{_LIBRARY} >>/etc/ld.so.preload
"""
# Every account runs PBS's programs, and one that can't write a counter says so on standard error.
_OPEN_COUNTERS = rf"""
xargs -d '\n' dirname <{COUNTERS} | sort -u | while IFS= read -r folder; do
    mkdir -p "$folder"
    while [[ $folder ]]; do printf '%s\0' "$folder"; folder=${{folder%/*}}; done
done | sort -zu | xargs -0 sh -c 'find -H "$@" -maxdepth 0 ! -perm -o=x -exec chmod o+x {{}} +' sh
xargs -d '\n' rm -f <{COUNTERS}
(umask 0; xargs -d '\n' touch <{COUNTERS})
"""


def _library() -> Path:
    target = (_LIBRARY, "-shared", "-fPIC", f'-DREPORTS="{REPORTS}"', "sanitizers.c", "-ldl")
    try:
        return compiled("sanitizers", Path(__file__).with_name("data"), target) / _LIBRARY
    except ClusterError as error:
        raise ClusterError(
            f"A build with a sanitizer needs a library of PTL's, but {error}"
        ) from None


def with_sanitizers(view: str, installation: Installation) -> str:
    """Return the script ``view``, after which a host's programs have the sanitizers' options."""
    if not made_with(installation).sanitizers:
        return view
    return f"exec 4<{shlex.quote(str(_library()))}\n{view}{_PRELOAD}"


class Instruments:
    """Those of a build, and those that a run adds. Raises ``ClusterError``."""

    def __init__(
        self, installation: Installation, daemon_env: Iterable[str], wrap: Iterable[str]
    ) -> None:
        self._pbs_exec = installation.pbs_exec
        self._made = made = made_with(installation)
        self._launching = Launching(daemon_env, wrap)
        if "lsan" in made.sanitizers:  # which does nothing else
            self._launching.add_default("LSAN_OPTIONS", "detect_leaks=1")
        if made.sanitizers and self._launching.seeks_leaks:
            # A daemon leaves the foreground by ending, and its leaks must not make that a failure.
            self._launching.add_default("LSAN_OPTIONS", "exitcode=0")

    @property
    def folders(self) -> list[str]:
        """The folders that the hosts must show."""
        return [*self._launching.folders, *set(map(os.path.dirname, self._made.counters))]

    @property
    def files(self) -> dict[str, str]:
        """The texts that each host must have before ``script`` runs there, by their paths."""
        counters = "".join(f"{path}\n" for path in self._made.counters)
        files = {COUNTERS: counters} if counters else {}
        return files | ({LEAKS: ""} if self._launching.seeks_leaks else {})

    @property
    def script(self) -> list[str]:
        """The commands that prepare a host, before its daemons start."""
        lines = self._launching.script(self._pbs_exec)
        if self._made.sanitizers or self._launching.wraps:
            lines.append(f"install -d -m 1777 {REPORTS}")
        return lines + [_OPEN_COUNTERS] * bool(self._made.counters)
