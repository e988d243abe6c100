"""A MoM's ``config`` file and its scripts."""

import posixpath
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.current import get_host
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.reset.files import PELOGS
from ptl.lib.core.errors import PbsMomConfigError
from ptl.lib.formats.config.mom_config import format_config, parse_config
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT, Host

if TYPE_CHECKING:
    from ptl.lib.daemons.mom.handle import MoM


class Config:
    """Handles the files in ``mom_priv``."""

    def __init__(self, mom: "MoM", daemon: MomDaemon) -> None:
        self._mom = mom
        self._daemon = daemon
        self._scripts: list[tuple[Host, str]] = []

    def parse_config(self) -> dict[str, Any]:
        """Read ``config``. A repeated directive gives a list."""
        try:
            text = decode(self._daemon.host.read(self._daemon.config_file, user=ROOT))
        except FileNotFoundError:
            text = ""
        self._mom.config = parse_config(text)
        return self._mom.config

    def add_config(self, conf: Mapping[str, Any] | None = None, hup: bool = True) -> bool:
        """Set these directives, such as ``{"$logevent": 4095}``, and keep the others."""
        found = self.parse_config()
        unchanged = format_config(found) == format_config({**found, **(conf or {})})
        return unchanged or self._mom.apply_config(conf, hup)

    def unset_mom_config(self, name: str, hup: bool = True) -> bool:
        """Remove a directive; ``$action`` or ``$enforce`` alone removes all of its kind."""
        found = self.parse_config()
        gone = [key for key in found if name in (key, key.split()[0])]
        for key in gone:
            del found[key]
        return not gone or self._mom.apply_config(hup=hup)

    def apply_config(
        self, conf: Mapping[str, Any] | None = None, hup: bool = True, restart: bool = False
    ) -> bool:
        """Write ``config``, updated with ``conf``, and have the MoM read it."""
        self._mom.config = {**self._mom.config, **(conf or {})}
        self._mom.logger.info("%r: config %s", self._mom, self._mom.config)
        self._write(self._daemon.config_file, encode(format_config(self._mom.config)), 0o644)
        if restart:
            return self._mom.restart()
        return not hup or self._mom.signal("-HUP")["rc"] == 0

    def _write(self, path: str, data: bytes, mode: int) -> None:
        try:
            self._daemon.host.write(path, data, user=ROOT, mode=mode)
        except OSError as error:
            raise PbsMomConfigError(rv=False, rc=1, msg=error.strerror) from None

    # Action scripts.

    def action(self, act: str, script: str, timeout: int = 30) -> bool:
        """Have the MoM run ``script``, a path and its arguments, for the action ``act``."""
        return self._mom.add_config({f"$action {act}": f"{timeout} !{script}"})

    def _add_action(self, act: str, folder: str | None, body: str | None, timeout: int) -> str:
        path = self._daemon.context.temporaries.make(
            self._daemon.host, encode(body or ""), user=ROOT, mode=0o700, folder=folder
        )
        self.action(act, f"{path} %sid", timeout)
        return path

    def add_checkpoint_abort_script(
        self, dirname: str | None = None, body: str | None = None, abort_time: int = 30
    ) -> str:
        """Checkpoint jobs with a script, which gets the session id; return its path."""
        return self._add_action("checkpoint_abort", dirname, body, abort_time)

    def add_restart_script(
        self, dirname: str | None = None, body: str | None = None, abort_time: int = 30
    ) -> str:
        """Restart checkpointed jobs with a script, which gets the session id; return its path."""
        return self._add_action("restart", dirname, body, abort_time)

    def add_mom_dyn_res(
        self,
        custom_resource: str,
        script_body: str | None = None,
        res_file: str | None = None,
        dirname: str | None = None,
        host: str | None = None,
        perm: int = 0o700,
        prefix: str = "PtlPbsMomDynRes",
        suffix: str = ".scr",
    ) -> str:
        """Have the MoM answer for a resource with a script, given as text or a local file.

        Return the path of the installed script, which is in PBS_HOME unless ``dirname`` is given.
        """
        if script_body is None and res_file is None:
            raise ValueError("add_mom_dyn_res needs script_body or res_file")
        data = get_host().read(res_file) if res_file else encode(script_body or "")
        where = get_host(host) if host else self._daemon.host
        folder = dirname or self._daemon.conf["PBS_HOME"]
        path = self._daemon.context.temporaries.make(
            where, data, user=ROOT, mode=perm, folder=folder, prefix=prefix, suffix=suffix
        )
        self._scripts.append((where, path))
        # A MoM knows no other quotes.
        self._mom.add_config({custom_resource: f'!"{path}"'})
        return path

    def cleanup_files(self) -> None:
        """Delete the scripts that ``add_mom_dyn_res`` installed."""
        while self._scripts:
            host, path = self._scripts.pop()
            host.remove([path], user=ROOT)

    # The prologue and the epilogue.

    def _pelogs(self, filename: str | None = None) -> list[str]:
        return [
            posixpath.join(self._daemon.priv_dir, name)
            for name in ([filename] if filename else PELOGS)
        ]

    def create_pelog(
        self, body: str | None = None, src: str | None = None, filename: str | None = None
    ) -> bool:
        """Install ``body``, or the local file ``src``, as the script ``filename``."""
        if filename is None or (body is None and src is None):
            raise PbsMomConfigError(rv=False, rc=1, msg="give a filename, and a body or a src")
        data = encode(body) if body is not None else get_host().read(str(src))
        self._write(self._pelogs(filename)[0], data, 0o755)
        return True

    def prologue(self, body: str | None = None, src: str | None = None) -> bool:
        """Install a prologue."""
        return self.create_pelog(body, src, "prologue")

    def epilogue(self, body: str | None = None, src: str | None = None) -> bool:
        """Install an epilogue."""
        return self.create_pelog(body, src, "epilogue")

    def has_pelog(self, filename: str | None = None) -> bool:
        """Tell whether the script ``filename`` exists; by default, either of the two."""
        return bool(self._daemon.host.existing(self._pelogs(filename), user=ROOT))

    def has_prologue(self) -> bool:
        """Tell whether there is a prologue."""
        return self.has_pelog("prologue")

    def has_epilogue(self) -> bool:
        """Tell whether there is an epilogue."""
        return self.has_pelog("epilogue")

    def delete_pelog(self) -> bool:
        """Remove the prologue and the epilogue."""
        self._daemon.host.remove(self._pelogs(), user=ROOT)
        return True
