"""The server's ``resourcedef`` file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core.errors import PbsResourceError
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT
from ptl.lib.objects.entities import Resource

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server


class ResourceFile:
    """Reads and writes definitions behind the server's back. Paths are on its host."""

    def __init__(self, server: "Server", daemon: ServerDaemon) -> None:
        self._server = server
        self._daemon = daemon

    def _path(self, given: str | None) -> str:
        return given or f"{self._daemon.priv_dir}/resourcedef"

    def parse_resourcedef(self, file: str | None = None) -> dict[str, Resource]:
        """Return the resources that ``resourcedef``, or this file, defines, by name."""
        path, host = self._path(file), self._daemon.host
        if not file and not host.existing([path], user=ROOT):
            return {}
        found = {}
        for line in decode(host.read(path, user=ROOT)).removeprefix("\ufeff").splitlines():
            if words := line.partition("#")[0].replace("=", " ").split():
                name, keys, values = words[0], words[1::2], words[2::2]
                if len(keys) != len(values) or not set(keys) <= {"type", "flag"}:
                    raise PbsResourceError(rc=1, msg=[f"{path}: {line!r} is not: name type= flag="])
                found[name] = Resource(name, **dict(zip(keys, values, strict=True)))
        return found

    def write_resourcedef(
        self,
        resources: Mapping[str, Resource] | None = None,
        filename: str | None = None,
        restart: bool = True,
    ) -> bool:
        """Replace the file by these resources, or the server's own; a ``restart`` reads it."""
        wanted = self._server.parse_resources() if resources is None else resources
        text = "".join(f"{resource}\n" for resource in wanted.values())
        self._daemon.host.write(self._path(filename), encode(text), user=ROOT, mode=0o644)
        self._daemon.changes.had_resources = True
        return not restart or self._server.restart()
