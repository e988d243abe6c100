"""The part of ``DshUtils`` that edits ``pbs.conf``, ``pbs_environment`` and ``.rhosts``."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.core.errors import PbsConfigError
from ptl.lib.core.users import user_name
from ptl.lib.formats.config.pbs_conf import format_conf, parse_conf
from ptl.lib.formats.text import decode, encode, listed
from ptl.lib.hosts.base import ROOT, Host
from ptl.lib.shell.commands import Commands, User

#: As a default, this stands for the file in the host's own ``PBS_HOME``.
_ENVIRONMENT = "/var/spool/pbs/pbs_environment"
_SERVER_NAMES = ("PBS_PRIMARY", "PBS_SERVER_HOST_NAME", "PBS_LEAF_NAME", "PBS_SERVER")


def _read(host: Host, path: str) -> dict[str, str]:
    """Return the settings in a file; none if it is missing."""
    try:
        try:
            return host.read_conf(path)
        except FileNotFoundError:
            return {}
        except OSError:
            return parse_conf(decode(host.read(path, user=ROOT)))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise PbsConfigError(f"Cannot read {path} on {host.name}: {error}", rc=1) from None


def _write(host: Host, path: str, settings: dict[str, Any]) -> dict[str, Any]:
    try:
        host.write(path, encode(format_conf(settings)), user=ROOT)
    except OSError as error:
        cause = f"Cannot write {path}: {error.strerror}"
        raise PbsConfigError(cause, rc=1, msg=cause) from None
    return settings


def _environment_file(host: Host, path: str) -> str:
    if path == _ENVIRONMENT:
        with contextlib.suppress(KeyError):
            return f"{_read(host, host.conf_file)['PBS_HOME']}/pbs_environment"
    return path


def _rhosts_file(host: Host, user: User) -> tuple[str, str]:
    name = user_name(user) or host.login
    return f"{host.home(name)}/.rhosts", name


class Settings(Commands):
    """Reads and changes files of settings. Each change returns the file's new settings."""

    def get_pbs_conf_file(self, hostname: str | None = None) -> str:
        """Return the path of the host's ``pbs.conf``."""
        return get_host(hostname).conf_file

    def parse_pbs_config(
        self, hostname: str | None = None, file: str | None = None
    ) -> dict[str, str]:
        """Return the settings in ``pbs.conf``."""
        host = get_host(hostname)
        return _read(host, file or host.conf_file)

    def set_pbs_config(
        self,
        hostname: str | None = None,
        fin: str | None = None,
        fout: str | None = None,
        append: bool = True,
        confs: Mapping[str, object] | None = None,
    ) -> dict[str, Any]:
        """Write ``confs`` to ``fout``, with ``append`` on top of the settings in ``fin``."""
        host = get_host(hostname)
        fin = fin or host.conf_file
        self.logger.info("%s: set %s in %s", host.name, confs, fout or fin)
        kept = _read(host, fin) if append else {}
        return _write(host, fout or fin, {**kept, **(confs or {})})

    def unset_pbs_config(
        self,
        hostname: str | None = None,
        fin: str | None = None,
        fout: str | None = None,
        confs: str | Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """Write the settings in ``fin`` to ``fout``, without those named in ``confs``."""
        host = get_host(hostname)
        fin = fin or host.conf_file
        self.logger.info("%s: unset %s in %s", host.name, confs, fout or fin)
        unwanted = listed(confs or ())
        kept = {name: value for name, value in _read(host, fin).items() if name not in unwanted}
        return _write(host, fout or fin, kept)

    def parse_pbs_environment(
        self, hostname: str | None = None, file: str = _ENVIRONMENT
    ) -> dict[str, str]:
        """Return the variables in ``pbs_environment``."""
        return self.parse_pbs_config(hostname, _environment_file(get_host(hostname), file))

    def set_pbs_environment(
        self,
        hostname: str | None = None,
        fin: str = _ENVIRONMENT,
        fout: str | None = None,
        append: bool = True,
        environ: Mapping[str, object] | None = None,
    ) -> dict[str, Any]:
        """As ``set_pbs_config``, for ``pbs_environment``."""
        fin = _environment_file(get_host(hostname), fin)
        return self.set_pbs_config(hostname, fin, fout, append, environ)

    def unset_pbs_environment(
        self,
        hostname: str | None = None,
        fin: str = _ENVIRONMENT,
        fout: str | None = None,
        environ: str | Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """As ``unset_pbs_config``, for ``pbs_environment``."""
        fin = _environment_file(get_host(hostname), fin)
        return self.unset_pbs_config(hostname, fin, fout, environ)

    def get_pbs_server_name(self, pbs_conf: Mapping[str, str] | None = None) -> str:
        """Return the server's host, which several settings can name before ``PBS_SERVER``."""
        conf = self.parse_pbs_config() if pbs_conf is None else pbs_conf
        for name in _SERVER_NAMES:
            if name in conf:
                return conf[name]
        raise PbsConfigError("pbs.conf does not set PBS_SERVER", rc=1)

    def map_pbs_conf_to_cmd(
        self, cmd_map: Mapping[str, str] | None = None, pconf: Mapping[str, object] | None = None
    ) -> list[str]:
        """Return the flag, from ``cmd_map``, and the value of each setting that has a flag."""
        flags = cmd_map or {}
        pairs = ((flags[name], value) for name, value in (pconf or {}).items() if name in flags)
        return [str(word) for pair in pairs for word in pair]

    def parse_rhosts(self, hostname: str | None = None, user: User = None) -> dict[str, Any]:
        """Return the trusted user, or the list of them, for each host in a user's ``.rhosts``."""
        host = get_host(hostname)
        path, name = _rhosts_file(host, user)
        trusted: dict[str, list[str]] = {}
        with contextlib.suppress(FileNotFoundError):
            for words in map(str.split, decode(host.read(path, user=name)).splitlines()):
                if words and not words[0].startswith("#"):
                    trusted.setdefault(words[0], []).append(words[1] if words[1:] else name)
        return {peer: users if users[1:] else users[0] for peer, users in trusted.items()}

    def set_rhosts(
        self,
        hostname: str | None = None,
        user: User = None,
        entry: Mapping[str, Any] | None = None,
        append: bool = True,
    ) -> dict[str, Any]:
        """Trust a user, or a list of users, from each host in ``entry``."""
        host = get_host(hostname)
        path, name = _rhosts_file(host, user)
        tables = (self.parse_rhosts(hostname, user) if append else {}, entry or {})
        lines = dict.fromkeys(
            f"{peer} {each}\n"
            for table in tables
            for peer, users in table.items()
            for each in (users if isinstance(users, list | tuple) else [users])
        )
        host.write(path, encode("".join(lines)), user=name, mode=0o600)
        return self.parse_rhosts(hostname, user)
