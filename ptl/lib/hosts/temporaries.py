"""The temporary files and folders that this run made."""

import logging
import posixpath
import secrets

from ptl.lib.core.errors import ClusterError, PtlUtilError
from ptl.lib.hosts.base import ROOT, Host

logger = logging.getLogger(__name__)


class Temporaries:
    """Makes new files and folders, and deletes those and nothing else."""

    def __init__(self) -> None:
        self._made: list[tuple[Host, str, str | None]] = []

    def make(
        self,
        host: Host,
        data: bytes | None = b"",
        *,
        user: str | None = None,
        mode: int = 0o600,
        folder: str | None = None,
        prefix: str = "PtlPbs",
        suffix: str = "",
    ) -> str:
        """Make a file that holds ``data``, or with None a folder; return its path."""
        path = posixpath.join(folder or host.temp_dir, f"{prefix}{secrets.token_hex(4)}{suffix}")
        if host.is_local:
            path = posixpath.abspath(path)
        script = f'set -C && umask 077 && cat > "$1" && chmod {mode:05o} "$1"'
        argv = ["mkdir", "-m", f"{mode:o}", "--"] if data is None else ["sh", "-c", script, "sh"]
        result = host.run([*argv, path], user=user, stdin=data or b"")
        if result.rc:
            cause = f"Cannot make {path} on {host.name}: {' '.join(result.err)}"
            raise PtlUtilError(cause, rv=False, rc=result.rc, msg=result.err)
        self._made.append((host, path, user))
        return path

    def remove(self) -> None:
        """Delete what has been made since the last call.

        Suites keep files from ``setUpClass`` and from one test to the next: call this after a run.
        """
        made, self._made = self._made, []
        for host in {host for host, _, _ in made}:
            owners = {path: user for where, path, user in made if where is host}
            try:
                _remove(host, list(owners), {*owners.values()} <= {None, host.login})
            except (OSError, ClusterError) as error:
                logger.warning("Temporary files are left on %s: %s", host.name, error)


def _remove(host: Host, paths: list[str], own: bool) -> None:
    try:
        host.remove(paths, user=None if own else ROOT)
    except OSError:
        if not own:
            raise
        # A test gave one away, or a job wrote in a folder.
        host.remove(paths, user=ROOT)
