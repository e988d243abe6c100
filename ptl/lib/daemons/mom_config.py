"""A MoM's ``config`` file, its scripts, and their reset."""

import functools
import posixpath
from collections.abc import Mapping
from typing import Any

from ptl.lib.core.context import options
from ptl.lib.core.errors import PbsMomConfigError
from ptl.lib.daemons.mom_process import MomProcess
from ptl.lib.daemons.service import Setup
from ptl.lib.formats.mom_config import format_config, parse_config
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT, File
from ptl.lib.hosts.registry import get_host
from ptl.lib.hosts.temporaries import make_file
from ptl.lib.objects import cray

_PELOGS = ("prologue", "epilogue")
_ALPS_CLIENTS = ("/opt/cray/alps/default/bin/apbasil", "/opt/alps/apbasil.sh")
# The directives that a HUP forgets once they have left the file. Others last until a restart.
_FORGOTTEN_ON_HUP = {
    *("$action", "$attach_allow", "$cputmult", "$enforce", "$gen_nodefile_on_sister_mom"),
    *("$job_launch_delay", "$jobdir_root", "$max_check_poll", "$min_check_poll"),
    *("$reject_root_scripts", "$report_hook_checksums", "$restart_background"),
    *("$restart_transmogrify", "$restrict_user", "$restrict_user_exceptions"),
    *("$restrict_user_maxsysid", "$sister_join_job_alarm", "$suspendsig", "$wallmult"),
}


class MomConfig(MomProcess):
    """The part of ``MoM`` that handles the files in ``mom_priv``."""

    #: Set to False, the reset leaves this MoM's files alone.
    revert_to_default = True
    _keep_vnode_defs = False
    #: The files before and after the reset that is under way.
    _found: Setup
    _wanted: Setup

    @property
    def _config_file(self) -> str:
        return f"{self._priv_dir}/config"

    @property
    def configd(self) -> str:
        """The folder of the vnode definitions."""
        return f"{self._priv_dir}/config.d"

    @functools.cached_property
    def dflt_config(self) -> dict[str, Any]:
        """The directives that the reset leaves in ``config``."""
        settings: dict[str, Any] = {}
        if self.platform in cray.PLATFORMS:
            settings = {"$vnodedef_additive": 0, "$usecp": "*:/home /home"}
            if clients := self._host.existing(_ALPS_CLIENTS):
                settings["$alps_client"] = max(clients)
        elif self.platform == "shasta":
            settings = {"$usecp": "*:/lus /lus"}
        if hosts := options.params.get("clienthost"):
            settings["$clienthost"] = hosts.split(":")
        return settings

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """The directives as last read or written. ``apply_config`` writes changes to them."""
        try:
            return parse_config(decode(self._host.read(self._config_file, user=ROOT)))
        except FileNotFoundError:
            return {}

    def parse_config(self) -> dict[str, Any]:
        """Read ``config``. A repeated directive gives a list."""
        vars(self).pop("config", None)
        return self.config

    def add_config(self, conf: Mapping[str, Any] | None = None, hup: bool = True) -> bool:
        """Set these directives, such as ``{"$logevent": 4095}``, and keep the others."""
        found = self.parse_config()
        unchanged = format_config(found) == format_config({**found, **(conf or {})})
        return unchanged or self.apply_config(conf, hup)

    def unset_mom_config(self, name: str, hup: bool = True) -> bool:
        """Remove a directive; ``$action`` or ``$enforce`` alone removes all of its kind."""
        found = self.parse_config()
        gone = [key for key in found if name in (key, key.split()[0])]
        for key in gone:
            del found[key]
        return not gone or self.apply_config(hup=hup)

    def apply_config(
        self, conf: Mapping[str, Any] | None = None, hup: bool = True, restart: bool = False
    ) -> bool:
        """Write ``config``, updated with ``conf``, and have the MoM read it."""
        self.config = {**self.config, **(conf or {})}
        self.logger.info("%r: config %s", self, self.config)
        self._write(self._config_file, encode(format_config(self.config)), 0o644)
        if restart:
            return self.restart()
        return not hup or self.signal("-HUP")["rc"] == 0

    def _write(self, path: str, data: bytes, mode: int) -> None:
        try:
            self._host.write(path, data, user=ROOT, mode=mode)
        except OSError as error:
            raise PbsMomConfigError(rv=False, rc=1, msg=error.strerror) from None

    # Action scripts.

    def action(self, act: str, script: str, timeout: int = 30) -> bool:
        """Have the MoM run ``script``, a path and its arguments, for the action ``act``."""
        return self.add_config({f"$action {act}": f"{timeout} !{script}"})

    def _add_action(self, act: str, folder: str | None, body: str | None, timeout: int) -> str:
        path = make_file(self._host, encode(body or ""), user=ROOT, mode=0o700, folder=folder)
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

    # The prologue and the epilogue.

    def _pelogs(self, filename: str | None = None) -> list[str]:
        return [
            posixpath.join(self._priv_dir, name) for name in ([filename] if filename else _PELOGS)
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
        return bool(self._host.existing(self._pelogs(filename), user=ROOT))

    def has_prologue(self) -> bool:
        """Tell whether there is a prologue."""
        return self.has_pelog("prologue")

    def has_epilogue(self) -> bool:
        """Tell whether there is an epilogue."""
        return self.has_pelog("epilogue")

    def delete_pelog(self) -> bool:
        """Remove the prologue and the epilogue."""
        self._host.remove(self._pelogs(), user=ROOT)
        return True

    # The reset.

    def revert_to_defaults(self, delvnodedefs: bool = True) -> bool:
        """Put back the default ``config``; remove the scripts and the vnode definitions.

        The MoM is left running, in the run's mode. It is restarted only if a HUP will not do.
        """
        self._drop_leftovers()
        if self.revert_to_default:
            self._keep_vnode_defs = not delvnodedefs
            try:
                self._revert_files()
            finally:
                self._keep_vnode_defs = False
        self._match_mode()
        return True

    def _setup_paths(self) -> list[str]:
        return [self._config_file, *self._pelogs(), self.configd]

    def _default_setup(self) -> Setup:
        return {self._config_file: File(encode(format_config(self.dflt_config)), 0o644)}

    def _read_setup(self) -> Setup:
        # Definitions whose names begin with PBS are the MoM's own.
        found = super()._read_setup()
        self._found = {p: f for p, f in found.items() if not p.startswith(f"{self.configd}/PBS")}
        return self._found

    def _apply_setup(self, wanted: Setup) -> None:
        if self._keep_vnode_defs:
            found = self._read_setup()
            wanted = wanted | {p: f for p, f in found.items() if p.startswith(f"{self.configd}/")}
        self._wanted = wanted
        super()._apply_setup(wanted)
        vars(self).pop("config", None)

    def _reload(self, changed: set[str]) -> None:
        before, after = (
            parse_config(decode(setup[self._config_file].data))
            if self._config_file in setup
            else {}
            for setup in (self._found, self._wanted)
        )
        altered = {key.split()[0] for key in before if before[key] != after.get(key)}
        if altered - _FORGOTTEN_ON_HUP or any(p.startswith(f"{self.configd}/") for p in changed):
            self.restart()
        else:
            self.signal("-HUP")
