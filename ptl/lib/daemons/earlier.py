"""Making a handle as OpenPBS 20's suites do: the host first, and the server only if need be."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., None])


def or_host_first(*order: str) -> Callable[[F], F]:
    """Let an ``__init__`` whose first parameter is ``server`` take its arguments in this order too.

    A call is of that kind if it starts with text, or has no server.
    """

    def decorate(init: F) -> F:
        @functools.wraps(init)
        def either(self: object, /, *args: Any, **named: Any) -> None:
            if not isinstance(args[0], str) if args else "server" in named:
                return init(self, *args, **named)
            given = dict(**dict(zip(order[: len(args)], args, strict=True)), **named)
            if given.get("server") is None:
                # A server holds handles of the other kinds, so its module imports theirs.
                from ptl.lib.daemons.server.handle import Server

                sources = {name: given.get(name) for name in ("snapmap", "snap")}
                given["server"] = Server(stat=False, **sources)
            return init(self, **given)

        return cast(F, either)

    return decorate
