"""What ``pbs_snapshot`` does. All that is unfinished stays in a folder that goes at the end."""

import logging
import os
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.snapshots import HOST_SUFFIX, LEFT_OUT_PATH
from ptl.lib.hosts.base import ROOT
from ptl.utils.snapshot.capture import PBSSnapUtils
from ptl.utils.snapshot.folder import Folder, new_name, pack, unused
from ptl.utils.snapshot.obfuscation.names import Names
from ptl.utils.snapshot.obfuscation.snapshot import obfuscate

logger = logging.getLogger(__name__)

_HOSTS_AT_ONCE = 8
_PREFIX = ".pbs_snapshot."


@dataclass(frozen=True)
class Request:
    """What is to be captured."""

    primary: str | None
    others: Sequence[str]
    basic: bool
    acct_logs: int
    daemon_logs: int
    with_sudo: bool


def _capturing(request: Request, folder: Path, host: str | None, **how: Any) -> PBSSnapUtils:
    days = request.acct_logs, request.daemon_logs
    return PBSSnapUtils(
        folder, request.basic, *days, with_sudo=request.with_sudo, hostname=host, **how
    )


def _capture(request: Request, scratch: Path, log: Path) -> Path:
    def add(host: str) -> None:
        own = Path(tempfile.mkdtemp(dir=scratch))
        try:
            with _capturing(request, own, host, create_tar=True, ask_server=False) as other:
                other.capture_all()
        except ClusterError as error:
            main.leave_out(host + HOST_SUFFIX, str(error))
        else:
            Path(other.outtar_path).rename(Path(main.snapdir, host + HOST_SUFFIX))

    with _capturing(request, scratch, request.primary, log_path=log) as main:
        main.capture_all()
        with ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
            list(pool.map(add, dict.fromkeys(request.others)))
    return Path(main.snapdir)


def _obfuscated(source: Path, scratch: Path, map_file: Path) -> Path:
    out = Folder(scratch / "obfuscated")
    obfuscate(source, out, map_file)
    logger.warning("%s in the snapshot says what could not be made safe", LEFT_OUT_PATH)
    logger.warning("%s holds the real names: do not send it with the snapshot", map_file)
    return out.path


def _publish(folder: Path, out_dir: Path, name: str) -> Path:
    target = unused(out_dir, name)
    pack(folder, Path(f"{target}.tgz"), target.name)
    return Path(f"{target}.tgz")


def take(request: Request, out_dir: Path, log: Path, map_file: Path | None) -> Path:
    """Take a snapshot, and return its archive. With a ``map_file`` it is obfuscated."""
    if map_file:
        Names().load(map_file)  # A bad one is refused before the work, not after it.
        if request.daemon_logs:
            logger.warning("daemons' logs are free text: an obfuscated snapshot has none")
    name = new_name()
    with tempfile.TemporaryDirectory(dir=out_dir, prefix=_PREFIX) as scratch:
        folder = _capture(request, Path(scratch), log)
        if map_file:
            folder = _obfuscated(folder, Path(scratch), map_file)
        return _publish(folder, out_dir, name)


def _own_copy(source: Path, scratch: Path) -> Path:
    """Return a copy that the caller can read, of a snapshot that only root may."""
    copy = scratch / "original"
    script = 'cp -RH -- "$1" "$2"; copied=$?; chown -hR -- "$3" "$2" && exit $copied'
    argv = ["sh", "-c", script, "sh", str(source), str(copy), str(os.getuid())]
    if (result := get_host().run(argv, user=ROOT)).rc:
        raise ClusterError(f"cannot read {source} through sudo: {' '.join(result.err)}")
    return copy


def obfuscate_existing(source: Path, out_dir: Path, map_file: Path, with_sudo: bool) -> Path:
    """Return an obfuscated archive of a snapshot, which is left as it is."""
    # The name goes into the archive, and one that a person has given may say anything.
    usual = re.match(r"snapshot_\d{8}(_\d\d){3}", source.name)
    with tempfile.TemporaryDirectory(dir=out_dir, prefix=_PREFIX) as scratch:
        source = _own_copy(source, Path(scratch)) if with_sudo else source
        folder = _obfuscated(source, Path(scratch), map_file)
        return _publish(folder, out_dir, f"{usual[0] if usual else new_name()}_obf")
