"""What private clusters keep between runs."""

import os
from pathlib import Path

from ptl.lib.core.errors import ClusterError


def cache_folder() -> Path:
    """Return the folder that holds the templates and the built clock, which only root can read."""
    folder = Path(os.environ.get("PTL_CACHE_DIR", "/var/cache/ptl")).absolute() / "private"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for mount_point in ("scratch", "shared"):
            (folder / mount_point).mkdir(exist_ok=True)
    except OSError as error:
        raise ClusterError(f"Cannot make {folder}: {error.strerror}. Set PTL_CACHE_DIR") from None
    return folder
