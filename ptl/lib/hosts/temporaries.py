"""The temporary files and folders that this run made."""

import logging
import posixpath
import secrets
import threading

from ptl.lib.core.errors import ClusterError, PtlUtilError
from ptl.lib.hosts.base import ROOT, Host

logger = logging.getLogger(__name__)

_made: dict[Host, list[tuple[str, str | None]]] = {}
_lock = threading.Lock()


def make_file(
    host: Host,
    data: bytes = b"",
    *,
    user: str | None = None,
    mode: int = 0o600,
    folder: str | None = None,
    prefix: str = "PtlPbs",
    suffix: str = "",
) -> str:
    """Make a new file that ``remove_temporaries`` will delete, and return its path."""
    script = f'set -C && umask 077 && cat > "$1" && chmod {mode:05o} "$1"'
    return _make(host, ["sh", "-c", script, "sh"], data, user, folder, prefix, suffix)


def make_folder(
    host: Host,
    *,
    user: str | None = None,
    mode: int = 0o755,
    folder: str | None = None,
    prefix: str = "PtlPbs",
    suffix: str = "",
) -> str:
    """Make a new folder that ``remove_temporaries`` will delete, and return its path."""
    return _make(host, ["mkdir", "-m", f"{mode:o}", "--"], b"", user, folder, prefix, suffix)


def _make(
    host: Host,
    argv: list[str],
    data: bytes,
    user: str | None,
    folder: str | None,
    prefix: str,
    suffix: str,
) -> str:
    path = posixpath.join(folder or host.temp_dir, f"{prefix}{secrets.token_hex(4)}{suffix}")
    if host.is_local:
        path = posixpath.abspath(path)
    result = host.run([*argv, path], user=user, stdin=data)
    if result.rc:
        cause = f"Cannot make {path} on {host.name}: {' '.join(result.err)}"
        raise PtlUtilError(cause, rv=False, rc=result.rc, msg=result.err)
    with _lock:
        _made.setdefault(host, []).append((path, user))
    return path


def remove_temporaries() -> None:
    """Delete the temporary files and folders made since the last call, and nothing else.

    Suites keep them from ``setUpClass`` and from one test to the next, so call this after a run.
    """
    with _lock:
        made = dict(_made)
        _made.clear()
    for host, entries in made.items():
        paths = [path for path, _ in entries]
        try:
            _remove(host, paths, all(user in (None, host.login) for _, user in entries))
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
