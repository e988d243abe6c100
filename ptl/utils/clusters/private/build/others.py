"""Keeping every other installation of PBS out of a private host.

A build looks for ``libpbs.so`` in the folder that it was configured for, wherever it has been
copied since, and the caller's ``PATH`` may lead to another's commands. Inside a host all such
places lead to the build under test.
"""

import contextlib
import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from ptl.lib.formats.builds.elf import linking
from ptl.utils.clusters.private.build.made import DAEMONS
from ptl.utils.clusters.private.installation import SYSTEM_PATH, Installation, usual_execs

_MARKS = ("bin/pbsnodes", "lib/libpbs.so*", "lib64/libpbs.so*")
_FUNCTIONS = """
replace_folder() { mount -n -t tmpfs -o mode=755,X-mount.mkdir ptl "$2"; ln -s "$1"/* "$2"; }
replace_files() {
    local folder file
    for folder in bin sbin lib lib64; do
        [[ -e $2/$folder || ! -e $1/$folder ]] || { mkdir -p "$2"; ln -s "$1/$folder" "$2"; }
        for file in "$1/$folder"/*; do
            set -- "$1" "$2" "$2/$folder/${file##*/}"
            [[ ! -f $file || ! -f $3 || $file -ef $3 ]] || mount -n --bind "$file" "$3"
        done
    done
}
"""


def _holds_pbs(prefix: Path) -> bool:
    with contextlib.suppress(OSError):
        return any(any(prefix.glob(mark)) for mark in _MARKS)
    return False


def _configured_for(pbs_exec: Path) -> Iterator[Path]:
    """Yield where the daemons expect PBS to be, though it may be there no longer."""
    for program in (pbs_exec / "sbin" / name for name in DAEMONS.values()):
        with contextlib.suppress(OSError):
            for folder in map(Path, linking(program.read_bytes()).library_path):
                if folder.name in ("lib", "lib64") and (
                    _holds_pbs(folder.parent) or not os.path.exists(folder)
                ):
                    yield folder.parent


def other_prefixes(pbs_exec: Path) -> list[Path]:
    """Return the folders from which a host could take a part of PBS that is not this build's."""
    searched = [SYSTEM_PATH, os.environ.get("PATH", ""), os.environ.get("LD_LIBRARY_PATH", "")]
    places = [Path(folder).parent for folder in ":".join(searched).split(":")]
    found = [*_configured_for(pbs_exec), *filter(_holds_pbs, [*places, *map(Path, usual_execs())])]
    others = {path for path in found if path.is_absolute() and path.resolve() != pbs_exec.resolve()}
    return sorted(path for path in others if not path.resolve().is_relative_to(pbs_exec.resolve()))


def exclusion_script(installation: Installation, visible: Iterable[str]) -> str:
    """Return the bash commands that do so, in a host that must go on showing ``visible``."""
    ours = Path(installation.pbs_exec)
    needed = [str(ours), installation.postgres_bin, *SYSTEM_PATH.split(":"), *visible]
    lines = [_FUNCTIONS]
    for other in other_prefixes(ours):
        # A prefix such as /usr/local holds more than PBS.
        shared = any(Path(path).resolve().is_relative_to(other.resolve()) for path in needed)
        how = "replace_files" if shared else "replace_folder"
        lines.append(shlex.join([how, str(ours), str(other)]))
    return "\n".join(["", *lines, ""])
