"""``ObfuscateSnapshot``: obfuscating an unpacked snapshot where it is."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ptl.lib.cluster.current import get_host
from ptl.lib.core.snapshots import ACCT_LOGS_PATH
from ptl.lib.hosts.base import ROOT
from ptl.utils.snapshot.folder import Folder
from ptl.utils.snapshot.obfuscation.names import Names
from ptl.utils.snapshot.obfuscation.snapshot import Rewriting, obfuscate

logger = logging.getLogger(__name__)


@contextmanager
def _replacing(snapshot: Path, part: str, sudo: bool) -> Iterator[Folder]:
    """Lend a new folder. Once it is whole, its ``part`` takes the place of the snapshot's."""
    if sudo:
        get_host().run(["chown", "-hR", "--", str(os.getuid()), str(snapshot)], user=ROOT)
    with tempfile.TemporaryDirectory(dir=snapshot.parent) as scratch:
        out = Folder(Path(scratch, "new"))
        (out.path / part).mkdir(parents=True, exist_ok=True)
        yield out
        if (snapshot / part).exists():
            (snapshot / part).rename(Path(scratch, "old"))
            (out.path / part).rename(snapshot / part)
    for line in out.left_out:
        logger.info("left out %s", line)


def _folder(snap_dir: str | os.PathLike[str]) -> Path:
    if not os.path.isdir(snap_dir):
        raise ValueError(f"{snap_dir} is not a folder: unpack the snapshot first")
    return Path(snap_dir).resolve()


class ObfuscateSnapshot:
    """Replaces an unpacked snapshot's files. With ``sudo_val`` it first makes them the caller's."""

    def obfuscate_snapshot(
        self, snap_dir: str | os.PathLike[str], map_file: str | os.PathLike[str], sudo_val: bool
    ) -> None:
        """Obfuscate the whole snapshot. An existing ``map_file`` is used, and added to."""
        with _replacing(_folder(snap_dir), ".", sudo_val) as out:
            obfuscate(_folder(snap_dir), out, Path(map_file))

    def obfuscate_acct_logs(self, snap_dir: str | os.PathLike[str], sudo_val: bool) -> None:
        """Obfuscate only the accounting logs, and keep no map."""
        with _replacing(_folder(snap_dir), ACCT_LOGS_PATH, sudo_val) as out:
            Rewriting(_folder(snap_dir), Names()).write_accounting(out)
