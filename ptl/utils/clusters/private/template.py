"""``PBS_HOME`` with its database: made once by PBS's own scripts, and kept between runs."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.cache import cache_folder
from ptl.utils.clusters.private.build import with_build
from ptl.utils.clusters.private.installation import PBS_HOME, Installation, system_program
from ptl.utils.clusters.private.machine import Machine, connect
from ptl.utils.clusters.private.system_files import KEY, UNPACK, database_uid, system_files
from ptl.utils.clusters.private.view import view_script

#: Raised whenever what a template holds changes.
_VERSION = 4
_UNUSED_SECONDS = 30 * 24 * 3600
#: An archive, so that all in the cache is the caller's, whoever owns the database.
_SPOOL = "spool.tar"
# Only the server's host has the database.
_UNPACK_SPOOL = """
[[ $(hostname) == {server} ]] && database=() || database=(--exclude=datastore)
tar -xpf - --numeric-owner "${{database[@]}}" -C /var/spool <&3
exec 3<&-
"""
# On the machine these may be a user's, or setuid to a root who is nobody here.
_SETUID = """
for program in {exec}/sbin/pbs_{{iff,rcp}}; do
    [[ ! -e $program || -u $program && -O $program ]] ||
        {{ install -m 4755 "$program" "$program.new"; mv "$program.new" "$program"; }}
done
"""
_INITIALISE = """
{exec}/libexec/pbs_habitat
cd {home}
# The server stops the database after qterm has returned.
for _ in {{1..1200}}; do [[ -e datastore/postmaster.pid ]] || break; sleep 0.05; done
[[ ! -e datastore/postmaster.pid ]] || {{ echo "the database did not stop"; exit 1; }}
rm -rf pgsql.forupgrade *_logs/* spool/* server_priv/accounting/* server_priv/*.lock
rm -f datastore/pbs_dblock datastore/log/*
ln -s ../mail ../mail
cat >>datastore/postgresql.conf <<END
fsync = off
bgwriter_delay = 10s
wal_writer_delay = 10s
max_logical_replication_workers = 0
full_page_writes = off
shared_buffers = 32MB
END
"""


def base_conf(installation: Installation, server: str) -> dict[str, object]:
    """Return the ``pbs.conf`` of a host that runs no daemon."""
    return {
        "PBS_SERVER": server,
        **{f"PBS_START_{daemon}": 0 for daemon in ("SERVER", "SCHED", "COMM", "MOM")},
        "PBS_EXEC": installation.pbs_exec,
        "PBS_HOME": PBS_HOME,
        "PBS_CORE_LIMIT": "unlimited",
        "PBS_SCP": system_program("scp"),
        "PBS_LOG_HIGHRES_TIMESTAMP": 1,
    }


class Template:
    """What the hosts of one server start from. The database holds the server's name."""

    def __init__(self, installation: Installation, server: str) -> None:
        self._installation = installation
        self._server = server
        facts = repr([_VERSION, installation.stamp, database_uid(), server])
        self._cache = cache_folder()
        self._folder = self._cache / f"home-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"

    def prepare(self) -> None:
        """Make the template unless it exists; and clear what killed runs left, or nobody uses."""
        with open(self._cache / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            partial = self._cache / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            if not self._folder.exists():
                try:
                    self._build(partial)
                    partial.rename(self._folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
            self._folder.touch()
            for other in self._cache.glob("home-*"):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(other.rename(partial))

    @property
    def keys(self) -> Path:
        """The folder with the SSH key of every account and host."""
        return self._folder

    def view(self, visible: list[str], shared: Path) -> str:
        """Return the script that gives a host its files, with a ``PBS_HOME`` of its own."""
        archive = f"exec 3<{shlex.quote(str(self._folder / _SPOOL))}\n"
        unpack = _UNPACK_SPOOL.format(server=shlex.quote(self._server))
        return archive + self._view(visible, shared) + unpack

    def _view(self, visible: list[str], shared: Path | None = None) -> str:
        pbs_exec = self._installation.pbs_exec
        software = [pbs_exec, os.path.dirname(self._installation.postgres_bin)]
        view = view_script(self._cache / "scratch", software + visible, shared, [pbs_exec])
        view += _SETUID.format(exec=shlex.quote(pbs_exec))
        return with_build(view, self._installation, visible)

    def _build(self, folder: Path) -> None:
        """Work inside a host, so that nothing is on the machine until the last moment."""
        installation, server = self._installation, self._server
        conf = base_conf(installation, server) | {"PBS_START_SERVER": 1}
        machine = Machine(server, installation.path)
        try:
            machine.boot(self._view([]))
            connect([machine])
            root = Path(f"/proc/{machine.pid}/root")
            machine.run(f"mkdir /run/keys; ssh-keygen -q -t ecdsa -N '' -f /run/keys/{KEY}")
            keys = root / "run" / "keys"
            machine.run(UNPACK, system_files(installation, keys, server, [server], conf))
            machine.run(_INITIALISE.format(exec=shlex.quote(installation.pbs_exec), home=PBS_HOME))
            machine.run(f"tar -cf /run/keys/{_SPOOL} --numeric-owner -C /var/spool .")
            # A crash of the machine must not leave a template with half its data.
            keep = ["sh", "-c", 'cp -R "$1" "$2" && sync "$2"/* "$2"', "sh"]
            done = subprocess.run([*keep, keys, folder], capture_output=True, text=True)
            if done.returncode:
                raise ClusterError(f"Cannot keep a template in {self._cache}: {done.stderr}")
        finally:
            machine.halt()
