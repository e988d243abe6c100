"""One run of a command: who typed it, its input and its output."""

import asyncio
import contextlib
import marshal
import os
import re
from collections.abc import AsyncIterator, Iterator

from ptl.lib.formats.text import encode
from ptl.sandbox import client
from ptl.sandbox.layout import HOST_VARIABLE, USER_VARIABLE
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Requester
from ptl.sandbox.model.world import World

#: A character of a name: any that prints but a blank, ``#`` and ``@``.
NAME = r'[!"$-?A-~]'
_JOB_ID = re.compile(rf"\s*([RSM]?[0-9]{{1,12}}(?:\[[0-9:-]*\])?)(?:\.({NAME}+))?(?:@({NAME}+))?")
_DESTINATION = re.compile(rf"\s*({NAME}{{0,15}})(?:@({NAME}+))?")
_UNLOGGED = (
    *(Code.HOOK, Code.READ_ONLY, Code.RUNNING, Code.QUEUE_TYPE, Code.INCOMPLETE_QUEUE),
    *(Code.MIXED_LIMITS, Code.BAD_FORMULA, Code.FORMULA_KEYWORD, Code.FORMULA_TYPE),
    *(Code.SCRIPT_LIMIT, Code.RESOURCE_BUSY, Code.BAD_NODE_STATE, Code.EXCLUSIVE_VALUES),
)


class Exit(Exception):
    """Ends a command with a status, and with a message on its standard error."""

    def __init__(self, status: int, message: str = "") -> None:
        self.status = status
        self.message = message


class ServerDown(Exception):
    pass


def _is_logged(refusal: Refusal) -> bool:
    """The server logs a refusal unless it is about an attribute, or has words of its own."""
    if refusal.code in (Code.BAD_VALUE, Code.DUPLICATE, Code.UNKNOWN_RESOURCE, Code.PERMISSION):
        return refusal.text == refusal.code.value[1] or ": " in refusal.text
    return refusal.code not in _UNLOGGED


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
        #: The command as it was called, and its bare name.
        self.program: str = argv[0]
        self.name = os.path.basename(self.program)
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

    @property
    def workdir(self) -> str:
        """The working folder, by the name that the shell has for it."""
        named = self.env.get("PWD", "")
        return named if os.path.isabs(named) and os.path.realpath(named) == self.cwd else self.cwd

    def scan(self, letters: str, args: list[str], program: str = "") -> Iterator[tuple[str, str]]:
        """Read a command line as GNU's ``getopt`` does, and yield each letter with its value.

        An operand's letter is empty. A wrong option is complained of, and its letter is ``?``.
        """
        words = iter(args)
        for word in words:
            if word == "--":
                yield from (("", operand) for operand in words)
            elif word == "-" or not word.startswith("-"):
                yield "", word
            else:
                yield from self._cluster(letters, word[1:], words, program or self.program)

    def _cluster(
        self, letters: str, rest: str, words: Iterator[str], program: str
    ) -> Iterator[tuple[str, str]]:
        while rest:
            letter, rest, value = rest[0], rest[1:], ""
            fault = "invalid option" * (letter == ":" or letter not in letters)
            if not fault and f"{letter}:" in letters:
                given, rest = rest or next(words, None), ""
                fault, value = "option requires an argument" * (given is None), given or ""
            if fault:
                self.complain(f"{program}: {fault} -- '{letter}'")
            yield "?" if fault else letter, value

    def options(
        self, letters: str, usage: str, status: int = 2
    ) -> tuple[list[tuple[str, str]], list[str]]:
        """Return each option's letter with its value, and the operands."""
        found = list(self.scan(letters, self.args))
        if any(letter == "?" for letter, _ in found):
            raise Exit(status, usage)
        return [pair for pair in found if pair[0]], [word for letter, word in found if not letter]

    def is_unknown_host(self, name: str) -> bool:
        return bool(name) and ":" not in name and not self.world.layout.find_host(name)

    def require_own_server(self, name: str, unknown: Exit | None = None) -> None:
        """Allow only the one server. ``unknown`` is the answer to a name that no host has."""
        if unknown and self.is_unknown_host(name):
            raise Exit(unknown.status, f"Unknown Host.\n{unknown.message}")
        if name and self.world.layout.find_host(name) != self.world.host:
            raise Unmodelled("other servers")

    def job_id(self, text: str) -> str | None:
        """Return a job's id as a command sends it, or None if it is illegally formed."""
        if not (match := _JOB_ID.fullmatch(text)):
            return None
        sequence, server, current = match.groups("")
        if self.is_unknown_host(server):
            return None
        if sequence[0] in "RSM":
            raise Unmodelled("reservations")
        self.require_own_server(server)
        self.require_own_server(current)
        is_usual = server.lower() in ("", self.world.name)
        return f"{sequence}.{self.world.name if is_usual else server}"

    def destination(self, text: str) -> str | None:
        """Return the queue in ``[queue][@server]``, or None if that is illegally formed."""
        if not (match := _DESTINATION.fullmatch(text)):
            return None
        self.require_own_server(match[2])
        return match[1]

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
                if _is_logged(refusal):
                    world.log_refusal(refusal, request, who)
                raise
