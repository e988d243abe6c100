"""``qmgr``, and the four commands that switch a queue on and off."""

import base64
import binascii
import io
import json
from collections.abc import Callable
from pathlib import Path

from ptl.lib.formats.text import decode
from ptl.sandbox.commands import directives, listings
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.directives import Directive
from ptl.sandbox.hooks import store
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Requester
from ptl.sandbox.sched import cycle
from ptl.sandbox.server import manage
from ptl.sandbox.server.settings import Change

_USAGE = "Usage: qmgr [-a] [-c command] [-e] [-n] [-z] [server...]\n       qmgr --version"
_ACTIONS: dict[tuple[str, str], Callable[..., None]] = {
    ("create", "queue"): manage.create_queue,
    ("create", "node"): manage.create_node,
    ("create", "resource"): manage.create_resource,
    ("create", "hook"): store.create,
    ("set", "queue"): manage.set_queue,
    ("set", "node"): manage.set_node,
    ("set", "resource"): manage.set_resource,
    ("set", "hook"): store.change,
    ("delete", "queue"): manage.delete_queue,
    ("delete", "node"): manage.delete_node,
    ("delete", "resource"): manage.delete_resource,
    ("delete", "hook"): store.delete,
}
_SWITCHES = {
    "qenable": Change("enabled", "=", "True"),
    "qdisable": Change("enabled", "=", "False"),
    "qstart": Change("started", "=", "True"),
    "qstop": Change("started", "=", "False"),
}


class _Session:
    def __init__(self, call: Call, flags: dict[str, str]) -> None:
        self.call = call
        self.world = call.world
        self.flags = flags
        self._input: io.BytesIO | None = None

    async def line(self) -> bytes:
        if self.call.at_terminal:
            return await self.call.read("line")
        self._input = self._input or io.BytesIO(await self.call.read())
        return self._input.readline()

    def complain(self, text: str) -> None:
        if "z" not in self.flags:
            self.call.complain(text)

    def _names(self, directive: Directive) -> list[str]:
        """Return the objects that a directive is about."""
        kind, named = directive.kind, directive.names
        if kind == "server":
            for name in named:
                check_server(self.call, name)
            return [self.world.host]
        if not named and kind in ("queue", "node"):
            self.complain(f"No Active {kind.capitalize()}s, nothing done.")
            return []
        if not named or named[0].startswith("@"):
            return listings.everything(self.world, kind)
        return [name.partition("@")[0] for name in named]

    def _show(self, who: Requester, directive: Directive, name: str) -> None:
        kind = directive.kind
        if kind == "sched" and name != "default":
            return
        attrs = listings.attributes(self.world, who, kind, name)
        if asked := [change.key.lower() for change in reversed(directive.changes)]:
            keys = (k for a in asked for k in attrs if a in (k.lower(), k.lower().split(".")[0]))
            attrs = {key: attrs[key] for key in keys}
        if directive.verb == "list":
            self.call.print("\n".join(listings.listed(kind, name, attrs)))
            return
        for part in ("resource", "queue") if kind == "server" and not asked else ():
            if names := listings.everything(self.world, part):
                self.call.print("\n".join(listings.heading(part)))
                for each in names:
                    self._show(who, Directive("print", part), each)
        self.call.print("\n".join(listings.printed(self.world, kind, name, attrs, whole=not asked)))

    def _change(self, who: Requester, directive: Directive, name: str) -> None:
        verb, kind = directive.verb.removeprefix("un"), directive.kind
        if (verb, kind) == ("set", "server"):
            manage.set_server(self.world, who, directive.changes)
        elif (verb, kind, name) == ("set", "sched", "default"):
            manage.set_sched(self.world, who, directive.changes)
        elif (verb, kind, name) == ("delete", "sched", "default"):
            raise Refusal(Code.SCHEDULER_STAYS)
        elif kind == "sched":
            raise Unmodelled("more than one scheduler")
        elif action := _ACTIONS.get((verb, kind)):
            action(self.world, who, name, *([] if verb == "delete" else [directive.changes]))
        else:
            raise Refusal(Code.INVALID_REQUEST)

    async def _content(self, encoding: str, source: str) -> bytes:
        """Return what an ``import`` names. On standard input, Base64 ends at a blank line."""
        data = b""
        try:
            if source != "-":
                data = Path(self.call.path(source)).read_bytes()
            while source == "-" and (line := await self.line()):
                if encoding == "base64" and not line.strip():
                    break
                data += line
            return base64.b64decode(data) if encoding == "base64" else data
        except OSError as error:
            raise Exit(1, f"{source} - {error.strerror}") from None
        except binascii.Error as error:
            raise Exit(1, f"qmgr: {source} is not Base64: {error}") from None

    async def _transfer(self, directive: Directive, name: str) -> None:
        content, encoding, file = [*directive.words, "", "", ""][:3]
        importing = directive.verb == "import"
        if directive.kind != "hook" or not encoding or (importing and not file):
            raise Exit(4, f"qmgr: Syntax error\n{directive.verb} {directive.kind} {name}")
        data = await self._content(encoding, file) if importing else b""
        config = content == "application/x-config"
        async with self.call.server(9) as who:
            store.authorise(self.world, who)
            if not config and content != "application/x-python":
                raise store.refusal(f"<content-type> must be application/x-python: got {content}")
            if encoding not in ("default", "base64"):
                raise store.refusal(f"<content-encoding> must be default or base64: got {encoding}")
            if importing:
                if config and file.endswith(".json"):
                    _check_json(file, data)
                if data or not config:
                    store.load(self.world, who, name, data, config=config)
                return
            hook = store.find(self.world, name)
        data = (hook.config or b"") if config else hook.script
        data = base64.encodebytes(data) if encoding == "base64" else data
        try:
            Path(self.call.path(file)).write_bytes(data) if file else self.call.write(data)
        except OSError as error:
            raise Exit(1, f"{file} - {error.strerror}") from None

    async def _on_one(self, directive: Directive, name: str) -> None:
        if directive.verb in ("import", "export"):
            await self._transfer(directive, name)
            return
        shows = directive.verb in ("list", "print")
        async with self.call.server(21 if shows else 9) as who:
            if directive.kind == "hook":
                store.authorise(self.world, who)
            (self._show if shows else self._change)(who, directive, name)

    def _report(self, directive: Directive, name: str, refusal: Refusal) -> int:
        name = "" if directive.kind == "server" else name
        if refusal.text and not refusal.text.endswith(" sharing"):
            server = "".join(directive.names[:1]).partition("@")[2] or "default"
            self.complain(f"qmgr obj={name} svr={server}: {refusal.text}")
        if refusal.code is Code.HOOK:
            self.complain("qmgr: hook error returned from server")
        elif not refusal.text.endswith(" sharing"):
            self.complain(f"qmgr: Error ({refusal.number}) returned from server")
        return 1 if directive.verb in ("list", "print") else refusal.number

    async def _carry_out(self, directive: Directive) -> int:
        if directive.verb in ("active", "help", "history"):
            raise Unmodelled(f"qmgr's {directive.verb}")
        shows = directive.verb in ("list", "print")
        if directive.kind == "pbshook" and (directive.names or not shows):
            raise Unmodelled("PBS's built-in hooks")
        if not shows:
            await cycle.catch_up(self.world)
        try:
            if directive.kind == "hook" and shows and not directive.names:
                store.authorise(self.world, self.world.requester(self.call.user, self.call.host))
        except Refusal as refusal:
            self.complain(refusal.text)
            return 0
        try:
            names = self._names(directive)
        except Refusal as refusal:
            return self._report(directive, "", refusal)
        headed = not directive.names if directive.kind == "resource" else directive.verb == "print"
        if shows and headed and (lines := listings.heading(directive.kind)):
            self.call.print("\n".join(lines))
        result = 0
        for name in names:
            try:
                await self._on_one(directive, name)
            except Refusal as refusal:
                result = self._report(directive, name, refusal)
        return result

    async def run(self, texts: list[str]) -> int:
        """Carry out directives, and return the status of the last."""
        result = 0
        for text in texts:
            if "e" in self.flags:
                self.call.print(text)
            try:
                directive = directives.parse(text)
                quits = directive.verb in ("quit", "exit")
                result = 0 if quits or "n" in self.flags else await self._carry_out(directive)
            except Exit as error:
                self.complain(error.message)
                quits, result = False, error.status
            if quits or (result and "a" in self.flags):
                raise Exit(result)
        return result


def _check_json(file: str, data: bytes) -> None:
    try:
        json.loads(data)
    except ValueError as error:
        raise store.refusal(f"Failed to validate config file {file}: {error}") from None


def check_server(call: Call, name: str) -> None:
    name = name.removeprefix("@").partition(":")[0]
    if name != "default" and call.world.layout.find_host(name) != call.world.host:
        raise Exit(1, f"Unknown Host.\n{call.name}: cannot connect to server {name}")


async def qmgr(call: Call) -> int:
    options, servers = call.options("ac:enz", _USAGE)
    for name in servers:
        check_server(call, name)
    async with call.server(0):
        session = _Session(call, dict(options))
    if "c" in session.flags:
        # Only in qmgr's input does ";" end a directive, and "#" begin a comment.
        return await session.run([session.flags["c"].strip()])
    call.print("Max open servers: 49")
    result = 0
    while True:
        if call.at_terminal:
            call.write(b"Qmgr: ")
        line = await session.line()
        if not line:
            return result
        while line.endswith(b"\\\n"):
            line = line[:-2] + await session.line()
        if statements := directives.statements(decode(line).removeprefix("\ufeff")):
            result = await session.run(statements)


async def switch_queue(call: Call) -> int:
    usage = f"Usage: {call.name} [queue][@server] ...\n       {call.name} --version"
    _, names = call.options("", usage)
    if not names:
        raise Exit(1, usage)
    result = 0
    for name in names:
        try:
            async with call.server(9) as who:
                for queue in (
                    [name.partition("@")[0]] if name[0] != "@" else list(call.world.queues)
                ):
                    manage.set_queue(call.world, who, queue, [_SWITCHES[call.name]])
        except Refusal as refusal:
            call.complain(f"{call.name}: {refusal.text} {name}")
            result = 2
    return result
