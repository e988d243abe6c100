"""One run of a command: who typed it, its input and its output."""

import asyncio
import contextlib
import getopt
import marshal
import os
from collections.abc import AsyncIterator

from ptl.lib.formats.text import encode
from ptl.sandbox import client
from ptl.sandbox.layout import HOST_VARIABLE, USER_VARIABLE
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal
from ptl.sandbox.model.objects import Requester
from ptl.sandbox.model.world import World


class Exit(Exception):
    """Ends a command with a status, and with a message on its standard error."""

    def __init__(self, status: int, message: str = "") -> None:
        self.status = status
        self.message = message


class ServerDown(Exception):
    pass


async def receive(reader: asyncio.StreamReader) -> tuple:
    size = int.from_bytes(await reader.readexactly(client.HEADER), "big")
    return marshal.loads(await reader.readexactly(size))


class Call:
    def __init__(
        self,
        world: World,
        message: tuple,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.world = world
        argv, self.cwd, self.env, self._stdin, self.at_terminal = message
        self.name: str = argv[0]
        self.args: list[str] = argv[1:]
        self.host: str = self.env.get(HOST_VARIABLE, world.host)
        self.user: str = self.env.get(USER_VARIABLE) or world.shape.owner or "root"
        self._reader, self._writer = reader, writer
        self._pending: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._pending.append(client.frame(("out", data)))

    def print(self, text: str = "") -> None:
        self.write(encode(text + "\n"))

    def complain(self, text: str) -> None:
        self._pending.append(client.frame(("err", encode(text + "\n"))))

    def flush(self, *last: tuple) -> None:
        self._writer.write(b"".join([*self._pending, *map(client.frame, last)]))
        self._pending.clear()

    async def read(self, how: str = "read") -> bytes:
        """Return all of standard input, or with ``how="line"`` its next line."""
        if self._stdin is not None:
            data, self._stdin = self._stdin, b""
            return data
        self.flush((how, None))
        return (await receive(self._reader))[0]

    def path(self, name: str) -> str:
        return os.path.join(self.cwd, name)

    def options(
        self, letters: str, usage: str, args: list[str] | None = None
    ) -> tuple[list[tuple[str, str]], list[str]]:
        """Return each option's letter with its value, and the operands."""
        try:
            pairs, operands = getopt.gnu_getopt(self.args if args is None else args, letters)
        except getopt.GetoptError as error:
            fault = "option requires an argument" if "requires" in error.msg else "invalid option"
            raise Exit(2, f"{self.name}: {fault} -- '{error.opt}'\n{usage}") from None
        return [(flag[1], value) for flag, value in pairs], operands

    def full_id(self, job_id: str) -> str:
        return job_id if "." in job_id else f"{job_id}.{self.world.name}"

    @contextlib.asynccontextmanager
    async def server(self, request: int, *, lock: bool = True) -> AsyncIterator[Requester]:
        """Put a request of this type to the server, when it is free to take one."""
        world = self.world
        while world.daemon.pid and not world.daemon.awake.is_set():
            await asyncio.sleep(0.02)
        if not world.daemon.pid:
            raise ServerDown
        who = world.requester(self.user, self.host)
        async with world.lock if lock else contextlib.nullcontext():
            line = f"Type {request} request received from {who}, sock=17"
            world.log.write(logs.DEBUG2, "Req", "", line)
            try:
                yield who
            except Refusal as refusal:
                if refusal.code is not Code.HOOK:
                    world.log_refusal(refusal, request, who)
                raise
