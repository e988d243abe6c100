"""What passes between the engine and the process that runs a hook, and that process's end of it."""

import contextlib
import io
import pickle
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ptl.lib.core.attributes import Resource
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs

#: An object's attributes as text. None stands for one that PBS has, and the sandbox can't tell.
View = dict[str, str | None]


@dataclass
class Event:
    """What has happened, as a hook is to see it."""

    name: str
    requestor: str | None = None
    requestor_host: str | None = None
    job: View | None = None
    #: The job as it was before the request, for ``modifyjob``.
    job_o: View | None = None
    vnode_list: dict[str, View] | None = None
    job_list: dict[str, View] | None = None

    @property
    def on_mom(self) -> bool:
        return self.name.startswith("exec")


@dataclass
class Order:
    """One hook to run. With no event, it carries on with what the last hook left."""

    event: Event | None
    hook: str
    script: bytes
    settings: Attrs
    config: str | None
    resources: list[Resource]


@dataclass
class Outcome:
    accepted: bool = True
    message: str | None = None
    #: The type and text of an exception that the script did not catch.
    error: list[str] = field(default_factory=list)
    alarm: bool = False
    #: What was set on the event's job, on its listed jobs and on vnodes. Empty text unsets.
    job: Attrs = field(default_factory=dict)
    jobs: dict[str, Attrs] = field(default_factory=dict)
    vnodes: dict[str, Attrs] = field(default_factory=dict)
    rerun: bool = False
    delete: bool = False
    restart_cycle: bool = False
    environ: Attrs = field(default_factory=dict)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """Send a hook's own kinds of string as plain ones."""
        return (str, (str.__str__(value),)) if isinstance(value, str) else NotImplemented


def framed(message: object) -> bytes:
    _Pickler(data := io.BytesIO()).dump(message)
    return data.tell().to_bytes(4, "big") + data.getvalue()


class Run:
    """The hook that this process is running."""

    stream: io.BufferedIOBase
    event: Event
    outcome: Outcome
    #: The resources that are defined, by name and in PBS's order, each with its type.
    resources: dict[str, type]
    #: Whether values are validated. Those that come from PBS are not.
    checking = True
    #: Whether the hook has accepted or rejected. It may have caught that, and gone on.
    decided = False
    #: The objects that last as long as the event, by kind and name.
    kept: dict[tuple[str, str], Any]


run = Run()
_turn = threading.Lock()


def receive() -> Any:
    return pickle.loads(run.stream.read(int.from_bytes(run.stream.read(4), "big")))


def ask(*question: object) -> Any:
    """Return the engine's answer. The hook's alarm waits for it."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    try:
        with _turn:
            run.stream.write(framed(question))
            run.stream.flush()
            return receive()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def unmodelled(what: str) -> NoReturn:
    """Report a gap at once, in case the hook catches the error."""
    ask("unmodelled", what)
    raise Unmodelled(what)


@contextlib.contextmanager
def unchecked() -> Iterator[None]:
    before, run.checking = run.checking, False
    try:
        yield
    finally:
        run.checking = before
