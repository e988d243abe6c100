"""What private clusters keep between runs."""

import os
from pathlib import Path

from ptl.lib.core.errors import ClusterError


def _usual_folder() -> Path:
    if os.geteuid() == 0:
        return Path("/var/cache/ptl")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ptl")


def cache_folder() -> Path:
    """Return the folder that holds the templates and the built clock. Only its owner reads it."""
    folder = Path(os.environ.get("PTL_CACHE_DIR") or _usual_folder()).absolute() / "private"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for mount_point in ("scratch", "shared"):
            (folder / mount_point).mkdir(exist_ok=True)
    except OSError as error:
        raise ClusterError(f"Cannot make {folder}: {error.strerror}. Set PTL_CACHE_DIR") from None
    return folder
