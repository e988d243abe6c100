"""A scheduler's ``sched_config``."""

import logging
import os
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.cluster.process.scheduler import SchedulerDaemon
from ptl.lib.daemons.scheduler.files import Files
from ptl.lib.formats.config.sched_config import (
    Config,
    format_sched_config,
    parse_sched_config,
    split_resources,
)
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT

logger = logging.getLogger(__name__)


class Settings:
    """Reads and changes ``sched_config``. A change with ``apply=False`` goes with the next one."""

    def __init__(self, daemon: SchedulerDaemon, files: Files) -> None:
        self._daemon = daemon
        self._files = files
        self._unapplied = False

    @property
    def sched_config_file(self) -> str:
        """The path of ``sched_config``."""
        return f"{self._daemon.priv_dir}/sched_config"

    @property
    def sched_config(self) -> Config:
        """Each setting's value as it is written; a repeated one has a list of values."""
        config: Config = self._files.holding(self.sched_config_file, parse_sched_config)
        return config

    @sched_config.setter
    def sched_config(self, config: Config) -> None:
        self._files.held[self.sched_config_file] = config

    def parse_sched_config(self, schd_cnfg: str | None = None) -> bool:
        """Fill ``sched_config`` from the scheduler's file, or from the one at this path."""
        self.sched_config = parse_sched_config(
            self._files.read(schd_cnfg or self.sched_config_file)
        )
        self._unapplied = schd_cnfg is not None
        return True

    def _current(self) -> Config:
        """Return the settings to change: the file's, which a test may have edited itself."""
        if not self._unapplied:
            self.parse_sched_config()
        return self.sched_config

    def apply_config(
        self,
        config: Mapping[str, Any] | None = None,
        validate: bool = True,
        path: str | None = None,
    ) -> bool:
        """Write ``config``, by default ``sched_config``, to the scheduler's file or to ``path``.

        With ``validate`` the scheduler reads its file at once. If it rejects a line, the old file
        is put back and ``PbsSchedConfigError`` is raised.
        """
        own = self.sched_config_file
        settings = self.sched_config if config is None else config
        text = format_sched_config(settings, self._files.read(own))
        if path not in (None, own):
            self._files.write(str(path), text)
            return True
        self._unapplied = False
        self.sched_config = parse_sched_config(text)
        if validate:
            self._files.write_checked(own, text, "Error reading line")
        else:
            self._files.write(own, text)
        return True

    def set_sched_config(
        self, confs: Mapping[str, Any] | None = None, apply: bool = True, validate: bool = True
    ) -> bool:
        """Change these settings. A list gives one line for each value, so ``[]`` removes one."""
        logger.info("%r: config %s", self._daemon, confs)
        changed = {**self._current(), **(confs or {})}
        if apply:
            return self.apply_config(changed, validate)
        self.sched_config, self._unapplied = changed, True
        return True

    def unset_sched_config(self, name: str, apply: bool = True) -> bool:
        """Remove a setting."""
        return self.set_sched_config({name: []}, apply)

    def check_defaults(self, config: Mapping[str, Any]) -> Config:
        """Log, and return, those of these settings that differ from PBS's defaults."""
        defaults = parse_sched_config(
            self._files.read(self._daemon.program("etc/pbs_sched_config"))
        )
        differing = {
            name: value
            for name, value in config.items()
            if str(value).lower().split() != str(defaults.get(name)).lower().split()
        }
        logger.info("%r: settings that are not the default: %s", self._daemon, differing)
        return differing

    # Resources.

    def get_resources(self, exclude: Iterable[str] = ()) -> list[str]:
        """Return the resources that the scheduler allocates, but for those in ``exclude``."""
        value = self._current().get("resources", "")
        names = split_resources(value if isinstance(value, str) else ",".join(value))
        unwanted = set(exclude)
        return [name for name in names if name not in unwanted]

    def _set_resources(self, names: Iterable[str], apply: bool) -> bool:
        listed = ", ".join(dict.fromkeys(names))
        return self.set_sched_config({"resources": f'"{listed}"' if listed else []}, apply)

    def add_resource(self, name: str, apply: bool = True) -> bool:
        """Have the scheduler allocate a resource, or several separated by commas."""
        return self._set_resources([*self.get_resources(), *split_resources(name)], apply)

    def remove_resource(self, name: str, apply: bool = True) -> bool:
        """Undo ``add_resource``."""
        return self._set_resources(self.get_resources(exclude=split_resources(name)), apply)

    def add_server_dyn_res(
        self,
        custom_resource: str,
        script_body: str | Iterable[str] | None = None,
        res_file: str | None = None,
        apply: bool = True,
        validate: bool = True,
        dirname: str | None = None,
        host: str | None = None,
        perm: int = 0o700,
        prefix: str = "PtlPbsSvrDynRes",
        suffix: str = ".scr",
    ) -> str:
        """Take a resource's value from a script, given as text, lines or a local file.

        Return the path of the installed script, which is in PBS_HOME unless ``dirname`` is given.
        """
        if res_file is not None:
            script_body = decode(get_host().read(res_file))
        if script_body is None:
            raise ValueError("add_server_dyn_res needs script_body or res_file")
        body = script_body if isinstance(script_body, str) else "\n".join(script_body)
        name = f"{prefix}{secrets.token_hex(4)}{suffix}"
        path = os.path.join(dirname or self._daemon.conf["PBS_HOME"], name)
        where = get_host(host) if host else self._daemon.host
        self._daemon.scripts.append((where, path))
        where.write(path, encode(body), user=ROOT, mode=perm)
        if self._daemon.user != ROOT:
            where.run(["chown", self._daemon.user, "--", path], user=ROOT)
        lines = self._current().get("server_dyn_res", [])
        others = [
            line
            for line in ([lines] if isinstance(lines, str) else lines)
            if split_resources(line)[:1] != [custom_resource]
        ]
        setting = {"server_dyn_res": [*others, f'"{custom_resource} !{path}"']}
        self.set_sched_config(setting, apply, validate)
        return path

    def cleanup_files(self) -> None:
        """Delete the scripts that ``add_server_dyn_res`` installed."""
        self._daemon.remove_scripts()
