"""What ``ssh`` would do to reach a host, and the same done with paramiko."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import socket
import subprocess
from pathlib import Path
from typing import Any

import paramiko

from ptl.lib.core.errors import ClusterError
from ptl.lib.hosts.local import connected_to

_CONNECT_TIMEOUT = 30
_KEEP_ALIVE = 15
_SSH_PORT = 22


def _fingerprint(key: paramiko.PKey) -> bytes:
    return hashlib.md5(key.asbytes(), usedforsecurity=False).digest()


# paramiko logs the MD5 of each key that it tries, which FIPS mode refuses unless it is so marked.
paramiko.PKey.get_fingerprint = _fingerprint  # type: ignore[method-assign, assignment]


class SshSettings:
    """A host's settings, from ``ssh -G``: so the user's and the system's files all count."""

    def __init__(self, name: str, port: str | None = None, config: str | None = None) -> None:
        self.name = name
        self._config = ["-F", config] if config else []
        #: The ``ssh`` command, up to the host's name.
        self.command = ["ssh", *self._config, *(["-p", port] if port else [])]
        try:
            done = subprocess.run(
                [*self.command, "-G", "--", name],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
        except FileNotFoundError:
            raise ClusterError(f"Cannot reach {name}: install OpenSSH's client") from None
        if done.returncode:
            raise ClusterError(f"Cannot reach {name}: {done.stderr.strip()}")
        self._values: dict[str, list[str]] = {}
        for line in done.stdout.splitlines():
            key, _, value = line.partition(" ")
            self._values.setdefault(key, []).append(value)
        self.user, self._address = self._get("user"), self._get("hostname")
        self._port = int(self._get("port"))

    def _get(self, key: str) -> str:
        value = self._values.get(key, [""])[0]
        return "" if value == "none" else value

    def _expand(self, text: str) -> str:
        tokens = {"h": self._address, "p": self._port, "r": self.user, "n": self.name}
        tokens |= {"d": Path.home(), "%": "%"}
        return os.path.expanduser(re.sub("%(.)", lambda m: str(tokens.get(m[1], m[0])), text))

    @property
    def _proxy(self) -> str:
        if jumps := self._get("proxyjump"):
            before, _, last = jumps.rpartition(",")
            hops = ["-J", before] if before else []
            target = f"[{self._address}]:{self._port}"
            options = [*self._config, *hops, "-o", "BatchMode=yes", "-W", target]
            return shlex.join(["ssh", *options, f"ssh://{last}"])
        return self._expand(self._get("proxycommand"))

    @property
    def redirected(self) -> bool:
        """Whether the configuration leads somewhere even if the name does not resolve."""
        return self._address != self.name.lower() or bool(self._proxy)

    def _known_hosts(self) -> _KnownHosts:
        entry = self._address if self._port == _SSH_PORT else f"[{self._address}]:{self._port}"
        own, system = (
            [self._expand(path) for path in self._get(key).split()]
            for key in ("userknownhostsfile", "globalknownhostsfile")
        )
        strict = self._get("stricthostkeychecking")
        return _KnownHosts(self.name, self._get("hostkeyalias") or entry, strict, own, system)

    def connect(self) -> paramiko.SSHClient:
        """Log in, or raise ``ClusterError``."""
        timeout = int(self._get("connecttimeout") or 0) or _CONNECT_TIMEOUT
        keys = map(self._expand, self._values.get("identityfile", []))
        client = paramiko.SSHClient()
        policy = self._known_hosts()
        client.set_missing_host_key_policy(policy)
        try:
            client.connect(
                self._address,
                self._port,
                self.user,
                key_filename=[key for key in keys if os.path.exists(key)],
                look_for_keys=False,
                sock=self._open(timeout),
                timeout=timeout,
                banner_timeout=timeout,
                auth_timeout=timeout,
                transport_factory=policy.transport,
            )
        except BaseException as error:
            client.close()
            if not isinstance(error, paramiko.SSHException | OSError | EOFError):
                raise
            raise ClusterError(
                f"Cannot log in to {self.name} as {self.user}: {error}. "
                f"`ssh {self.name} true` must work with a key or an agent, without a prompt"
            ) from None
        if transport := client.get_transport():
            transport.set_keepalive(_KEEP_ALIVE)
        return client

    def _open(self, timeout: float) -> socket.socket:
        if self._proxy:
            return connected_to(["sh", "-c", self._proxy])
        connection = socket.create_connection((self._address, self._port), timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


class _KnownHosts(paramiko.MissingHostKeyPolicy):
    """Judges every host key, from ``known_hosts`` and ``StrictHostKeyChecking``."""

    def __init__(self, host: str, entry: str, strict: str, own: list[str], system: list[str]):
        self._host, self._entry, self._strict, self._user_files = host, entry, strict, own
        self._known: set[tuple[str, str]] = set()
        self._revoked: set[tuple[str, str]] = set()
        for path in filter(os.path.isfile, own + system):
            # ssh-keygen knows hashed names, patterns and markers.
            search = ["ssh-keygen", "-F", self._entry, "-f", path]
            for line in subprocess.run(search, capture_output=True, text=True).stdout.splitlines():
                match line.split():
                    case ["@revoked", _, kind, key, *_]:
                        self._revoked.add((kind, key))
                    case [names, kind, key, *_] if names[0] not in "#@":
                        self._known.add((kind, key))

    def transport(self, *args: Any, **options: Any) -> paramiko.Transport:
        """Return a transport that asks only for the kinds of host key that can be checked."""
        transport = paramiko.Transport(*args, **options)
        kinds = {kind for kind, _ in self._known}
        if "ssh-rsa" in kinds:
            kinds |= {"rsa-sha2-256", "rsa-sha2-512"}
        if kinds and self._strict != "false":
            security = transport.get_security_options()
            security.key_types = [kind for kind in security.key_types if kind in kinds]
        return transport

    def missing_host_key(
        self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey
    ) -> None:
        offered = (key.get_name(), key.get_base64())
        described = f"The host key of {self._host} ({key.fingerprint})"
        if offered in self._revoked:
            raise ClusterError(f"{described} is revoked in known_hosts")
        if offered in self._known or (self._known and self._strict == "false"):
            return
        if self._known:
            raise ClusterError(
                f"{described} differs from the one in known_hosts. If the change is expected, "
                f"run `ssh-keygen -R {shlex.quote(self._entry)}`, then `ssh {self._host}`"
            )
        if self._strict not in ("false", "accept-new"):
            raise ClusterError(f"{described} is unknown. Run `ssh {self._host}` once to accept it")
        for path in self._user_files[:1]:
            with contextlib.suppress(OSError), open(path, "a", encoding="utf-8") as file:
                print(self._entry, *offered, file=file)
