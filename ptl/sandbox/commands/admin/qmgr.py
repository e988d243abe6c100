"""``qmgr``."""

import base64
import binascii
import io
import itertools
import os
from collections.abc import Callable
from pathlib import Path

from ptl.lib.formats.text import decode
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.parsing import directives, verify
from ptl.sandbox.commands.parsing.directives import Directive
from ptl.sandbox.commands.showing import listings
from ptl.sandbox.hooks import store
from ptl.sandbox.model import schema
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Requester
from ptl.sandbox.sched import cycle
from ptl.sandbox.server.admin import definitions, manage

_USAGE = "Usage: qmgr [-a] [-c command] [-e] [-n] [-z] [server...]\n       qmgr --version"
_ACTIONS: dict[tuple[str, str], Callable[..., None]] = {
    ("create", "queue"): manage.create_queue,
    ("create", "node"): manage.create_node,
    ("create", "resource"): definitions.create_resource,
    ("create", "hook"): store.create,
    ("set", "queue"): manage.set_queue,
    ("set", "node"): manage.set_node,
    ("set", "resource"): definitions.set_resource,
    ("set", "hook"): store.change,
    ("delete", "queue"): manage.delete_queue,
    ("delete", "node"): manage.delete_node,
    ("delete", "resource"): definitions.delete_resource,
    ("delete", "hook"): store.delete,
}


class _Session:
    def __init__(self, call: Call, flags: dict[str, str], server: str) -> None:
        self.call = call
        self.server = server or "default"
        self.world = call.world
        self.flags = flags
        self._input: io.BytesIO | None = None
        #: What goes above the next object that is shown.
        self._heading: list[str] = []

    async def line(self) -> bytes:
        if self.call.at_terminal:
            return await self.call.read("line")
        self._input = self._input or io.BytesIO(await self.call.read())
        return self._input.readline()

    def complain(self, text: str) -> None:
        if "z" not in self.flags:
            self.call.complain(text)

    def _require_own(self, server: str) -> None:
        if server != "default":
            unknown = Exit(1, f"qmgr: cannot connect to server {server}")
            self.call.require_own_server(server, unknown)

    def _verify(self, directive: Directive, name: str) -> None:
        """Refuse what the library does before it asks the server."""
        kind, sets = directive.kind, directive.verb in ("set", "create")
        if kind == "queue" and directive.verb not in ("list", "print"):
            verify.check_queue_name(name)
        is_formula = {("job_sort_formula", "="), ("job_sort_formula", "")}
        has_formula = any(change[:2] in is_formula for change in directive.changes)
        if has_formula and "set" in directive.verb and not self.world.is_root(self.call.user):
            self.complain(
                f"qmgr: Failed to open {self.world.daemon.priv}/sched_formula for writing."
            )
        for key, operator, value in reversed(directive.changes) if kind in schema.TABLES else ():
            if operator and not sets:
                raise Unmodelled(f"a value in qmgr's {directive.verb}")
            verify.check(kind, key, value if sets else None)
            if sets and key.lower() in ("managers", "operators"):
                verify.check_roles(self.call, value)

    def _names(self, directive: Directive) -> list[str]:
        """Return the objects that a directive is about."""
        kind, named = directive.kind, directive.names
        if kind == "server":
            for name in named:
                self._require_own(name.removeprefix("@"))
            return [self.world.host]
        for name in named:
            self._require_own(name.partition("@")[2])
        if not named and kind in ("queue", "node"):
            self.complain(f"No Active {kind.capitalize()}s, nothing done.")
            return []
        if not named and kind == "resource" and directive.verb not in ("list", "print"):
            return [""]
        if not named or named[0].startswith("@"):
            if named and (named[1:] or directive.verb == "create"):
                raise Unmodelled("a name that is only a server's")
            return listings.everything(self.world, kind)
        return [name.partition("@")[0] for name in named]

    def _show(self, who: Requester, directive: Directive, name: str) -> None:
        kind = directive.kind
        if kind == "sched" and name != "default":
            return
        attrs = listings.attributes(self.world, who, kind, name)
        if kind == "resource":
            name = self.world.resources[name.lower()].name
        # All of an attribute's resources are shown, whichever is asked for.
        asked = [change.key.lower().partition(".")[0] for change in reversed(directive.changes)]
        if asked and kind != "resource":
            keys = (key for each in asked for key in attrs if key.lower().partition(".")[0] == each)
            attrs = {key: attrs[key] for key in keys}
        while self._heading:
            self.call.print(self._heading.pop(0))
        if directive.verb == "list":
            self.call.print("\n".join(listings.listed(kind, name, attrs)))
            return
        for part in ("resource", "queue") if kind == "server" and not asked else ():
            if names := listings.everything(self.world, part):
                self.call.print("\n".join(listings.heading(part)))
                for each in names:
                    self._show(who, Directive("print", part), each)
        self.call.print("\n".join(listings.printed(self.world, kind, name, attrs)))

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
        if source == "-":
            data = b""
            while (line := await self.line()) and (encoding != "base64" or line.strip()):
                data += line
            return data
        path = Path(self.call.path(source))
        if path.exists() and not path.is_file():
            raise Exit(1, f"{source} - Permission denied")
        try:
            return path.read_bytes()
        except OSError as error:
            raise Exit(1, f"{source} - {error.strerror}") from None

    def _require_hooks_folder(self) -> None:
        """A hook's files pass through a folder of the server's, which only root may write."""
        if self.call.host != self.world.host:
            raise Unmodelled("importing or exporting a hook on a host other than the server's")
        if not self.world.is_root(self.call.user):
            file = f"{self.world.daemon.priv}/hooks/tmp/qmgr_hook{os.getpid()}XXXXXX"
            raise Exit(
                1,
                f"unable to generate a hook_tempfile from {file} - Permission denied\n\n"
                f"{self.call.user}@{self.call.host} is unauthorized to access hooks data "
                f"from server {self.world.host}",
            )

    async def _transfer(self, directive: Directive, name: str) -> None:
        content, encoding, file = directive.words
        importing = directive.verb == "import"
        if directive.kind != "hook" or len(directive.names) != 1:
            raise Unmodelled(f"an {directive.verb} of anything but one hook that is named")
        data = await self._content(encoding, file) if importing else b""
        self._require_hooks_folder()
        config = content == "application/x-config"
        async with self.call.server(9) as who:
            hook = store.find(self.world, name)
            if encoding not in ("default", "base64"):
                raise store.refusal("<content-encoding> must be 'default' or 'base64'")
            if not config and content != "application/x-python":
                other = " or application/x-config" * importing
                raise store.refusal(f"<content-type> must be application/x-python{other}")
            if importing:
                data = _from_base64(data) if encoding == "base64" else data
                if store.load(self.world, who, name, data, config=config):
                    self.complain(f"hook '{name}' contents overwritten")
                return
        data = (hook.config or b"") if config else hook.script
        data = listings.in_base64(data) if encoding == "base64" else data
        try:
            Path(self.call.path(file)).write_bytes(data) if file else self.call.write(data)
        except OSError as error:
            raise Exit(1, f"{file} - {error.strerror}") from None

    async def _on_one(self, directive: Directive, name: str) -> None:
        if directive.verb in ("import", "export"):
            await self._transfer(directive, name)
            return
        self._verify(directive, name)
        shows = directive.verb in ("list", "print")
        async with self.call.server(21 if shows else 9) as who:
            if directive.kind == "hook":
                store.authorise(self.world, who)
            (self._show if shows else self._change)(who, directive, name)

    def _report(self, directive: Directive, name: str, refusal: Refusal) -> int:
        kind, first = directive.kind, "".join(directive.names[:1])
        server = first.rpartition("@")[2] if "@" in first or kind == "server" else ""
        if kind == "server" or first.startswith("@") or not first:
            name = first * (kind == "server" and first not in ("default", "@default"))
        # So that "print node" can be read back, a script isn't told what a node has read-only.
        is_quiet = (directive.verb, kind, refusal.code) == ("set", "node", Code.READ_ONLY)
        if self.call.at_terminal or not is_quiet:
            if refusal.text:
                self.complain(f"qmgr obj={name} svr={server or self.server}: {refusal.text}")
            fault = "hook error" if refusal.code is Code.HOOK else f"Error ({refusal.number})"
            self.complain(f"qmgr: {fault} returned from server")
        return 1 if directive.verb in ("list", "print") else refusal.number

    async def _carry_out(self, directive: Directive) -> int:
        if directive.verb in ("active", "help", "?", "history"):
            raise Unmodelled(f"qmgr's {directive.verb}")
        shows = directive.verb in ("list", "print")
        if directive.kind == "pbshook" or (
            directive.kind == "hook" and store.BUILT_IN & set(directive.names)
        ):
            raise Unmodelled("PBS's built-in hooks")
        if not shows:
            await cycle.catch_up(self.world)
        try:
            if directive.kind == "hook" and shows and not directive.names:
                store.authorise(self.world, self.world.requester(self.call.user, self.call.host))
        except Refusal as refusal:
            if directive.verb == "print":
                return self._report(directive, "", refusal)
            self.complain(refusal.text)
            return 0
        try:
            names = self._names(directive)
        except Refusal as refusal:
            return self._report(directive, "", refusal)
        # A heading goes with each request, and one request covers all objects of a kind.
        is_all = "".join(directive.names)[:1] in ("", "@")
        headed = is_all if directive.kind == "resource" else directive.verb == "print"
        result = 0
        for number, name in enumerate(names):
            self._heading = listings.heading(directive.kind) * (headed and not (is_all and number))
            try:
                await self._on_one(directive, name)
            except Refusal as refusal:
                if is_all and names[1:]:
                    raise Unmodelled("a refusal for one of all the objects of a kind") from None
                result = self._report(directive, name, refusal)
                if "a" in self.flags:
                    break
        return result

    async def run(self, text: str) -> int:
        """Carry out a directive, and return its status."""
        if "e" in self.flags:
            self.call.print(text)
        if not text.strip():
            return 255
        try:
            directive = directives.parse(text)
        except Exit as error:
            self.complain(error.message)
            if "a" in self.flags:
                raise Exit(1) from None
            return error.status
        if directive.verb in ("quit", "exit"):
            raise Exit(0)
        try:
            result = 0 if "n" in self.flags else await self._carry_out(directive)
        except Exit as error:
            self.call.complain(error.message)
            result = error.status
        if result and "a" in self.flags:
            raise Exit(2)
        return result

    async def request(self) -> str | None:
        """Return the next line that is not blank or a comment, with those that continue it."""
        text = ""
        while True:
            if self.call.at_terminal:
                self.call.write(b"Qmgr< " if text else b"Qmgr: ")
            if not (data := await self.line()):
                return None
            line = decode(data).removesuffix("\n")
            if line.strip() and not line.lstrip().startswith("#"):
                if not line.endswith("\\"):
                    return text + line
                text += line[:-1] + " "


def _from_base64(text: bytes) -> bytes:
    """Decode each line by itself, up to the first blank one."""
    lines = itertools.takewhile(bool, text.splitlines())
    try:
        return b"".join(base64.b64decode(line, validate=True) for line in lines)
    except binascii.Error:
        raise Unmodelled("importing a hook from malformed Base64") from None


async def qmgr(call: Call) -> int:
    is_quiet = "-z" in call.args
    options, servers = call.options("ac:enz", _USAGE * (not is_quiet), 1)
    for name in servers:
        call.require_own_server(name)
    async with call.server(0):
        session = _Session(call, dict(options), "".join(servers[:1]))
    if "c" in session.flags:
        # Only in qmgr's input does ";" end a directive, and "#" begin a comment.
        result = await session.run(session.flags["c"])
        return 1 if result == 255 and "a" in session.flags else result
    call.print("Max open servers: 49")
    result = 0
    while (line := await session.request()) is not None:
        for text in directives.statements(line):
            result = await session.run(text)
    return result
