"""The program that loads ``libpbs`` and holds one connection to the server.

The library reads ``pbs.conf`` once, ties a connection to the process's user, blocks without regard
to signals, and can crash, so it lives in a process of its own. This file is that process's whole
source and imports only the standard library. Each request names a public method of ``Session``;
the reply is the method's result, or None if it could not be had.
"""

import contextlib
import ctypes
import functools
import marshal
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_void_p
from typing import IO, Any

_HEADER_BYTES = 8
_ID_BYTES = 4096
_CLOSE_ON_EXEC = 1
_SET = 2
#: How many users' connections are kept open.
_KEPT = 32
_FIRST_PBS_ERROR = 15000
_UNKNOWN_JOB = 15001
_PROTOCOL_ERROR = 15031
#: The server refuses every request on a connection that is half an hour old by its own clock.
_EXPIRED = 15020

#: ``enum resv_states``, in order.
_RESERVATION_STATES = (
    b"NONE UNCONFIRMED CONFIRMED WAIT TIME_TO_RUN RUNNING FINISHED BEING_DELETED DELETED "
    b"DELETING_JOBS DEGRADED BEING_ALTERED IN_CONFLICT"
).split()

#: An attribute's name, resource and value. A list of words is sent as an XML argument list.
Attribute = tuple[bytes, bytes | None, bytes | list[bytes]]


def send(stream: IO[bytes], message: Any) -> None:
    """Write one message."""
    data = marshal.dumps(message)
    stream.write(len(data).to_bytes(_HEADER_BYTES, "big") + data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Read one message; raise ``EOFError`` if the other side has gone."""
    return marshal.loads(stream.read(int.from_bytes(stream.read(_HEADER_BYTES), "big")))


class _Attribute(ctypes.Structure):
    """``struct attrl`` and ``struct attropl``."""

    _fields_ = (
        ("next", c_void_p),
        ("name", c_char_p),
        ("resource", c_char_p),
        ("value", c_char_p),
        ("op", c_int),
    )


class _Status(ctypes.Structure):
    """The start of ``struct batch_status``."""

    _fields_ = (("next", c_void_p), ("name", c_char_p), ("attributes", c_void_p))


_STATUS_OF_NAMED = (c_void_p, c_int, c_char_p, c_void_p, c_char_p)
_STATUS_OF_ALL = (c_void_p, c_int, c_void_p, c_char_p)

#: Each function's result type, then its arguments' types.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "__pbs_current_user_location": (c_void_p,),
    "__pbs_errno_location": (POINTER(c_int),),
    "decode_xml_arg_list_str": (c_int, c_char_p, c_void_p),
    "encode_xml_arg_list": (c_void_p, c_int, c_int, c_void_p),
    "find_resc_flag_map": (c_void_p, c_int),
    "find_resc_type_map_by_typev": (POINTER(c_char_p), c_int),
    "free": (None, c_void_p),
    "get_server": (c_int, c_char_p, c_char_p, c_char_p),
    "pbs_connect": (c_int, c_char_p),
    "pbs_deljob": (c_int, c_int, c_char_p, c_char_p),
    "pbs_disconnect": (c_int, c_int),
    "pbs_get_attributes_in_error": (c_void_p, c_int),
    "pbs_geterrmsg": (c_char_p, c_int),
    "pbs_locjob": (c_void_p, c_int, c_char_p, c_char_p),
    "pbs_manager": (c_int, c_int, c_int, c_int, c_char_p, c_void_p, c_char_p),
    "pbs_runjob": (c_int, c_int, c_char_p, c_char_p, c_char_p),
    "pbs_sigjob": (c_int, c_int, c_char_p, c_char_p, c_char_p),
    "pbs_statfree": (None, c_void_p),
    "pbs_stathook": _STATUS_OF_NAMED,
    "pbs_statjob": _STATUS_OF_NAMED,
    "pbs_statque": _STATUS_OF_NAMED,
    "pbs_statresv": _STATUS_OF_NAMED,
    "pbs_statrsc": _STATUS_OF_NAMED,
    "pbs_statsched": _STATUS_OF_ALL,
    "pbs_statserver": _STATUS_OF_ALL,
    "pbs_statvnode": _STATUS_OF_NAMED,
    "pbs_submit": (c_void_p, c_int, c_void_p, c_char_p, c_char_p, c_char_p),
    "strdup": (c_void_p, c_char_p),
}


class Session:
    """The library, and a connection to the default server that is renewed when it breaks."""

    def __init__(self, path: str) -> None:
        self._lib = ctypes.CDLL(path)
        for name, (result, *arguments) in _PROTOTYPES.items():
            function = self._lib[name]
            function.restype, function.argtypes = result, arguments
            setattr(self._lib, name, function)
        self._handle = -1
        self._of_users: dict[bytes, int] = {}
        # From PBS 20.0 on, a connection's handle is its socket. Before, it is an index.
        self._socket_of = getattr(self._lib, "pbs_connection_getsocket", int)

    # The connection.

    def _errno(self) -> Any:
        return getattr(self._lib, "__pbs_errno_location")()

    def _connect(self) -> None:
        """Get ready for a request. A server only writes unasked to say that it has hung up."""
        if self._handle >= 0 and select.select([self._socket_of(self._handle)], [], [], 0)[0]:
            self._disconnect()
        if self._handle < 0:
            self._handle = self._lib.pbs_connect(None)
        if self._handle < 0:
            raise ConnectionError
        self._errno()[0] = 0

    def _disconnect(self) -> None:
        self._lib.pbs_disconnect(self._handle)
        self._handle = -1

    def _error(self) -> tuple[int, bytes]:
        """Return the number and text of the server's refusal; raise if the connection broke."""
        code = self._errno()[0]
        if code in (_PROTOCOL_ERROR, _EXPIRED) or 0 < code < _FIRST_PBS_ERROR:
            self._disconnect()
            raise ConnectionError
        return code, (code and self._lib.pbs_geterrmsg(self._handle)) or b""

    @contextlib.contextmanager
    def as_user(self, name: bytes, uid: int) -> Iterator[None]:
        """In a process of root's, make requests as a user, on that user's own connection."""
        where = getattr(self._lib, "__pbs_current_user_location")()
        own_name, own_handle = ctypes.string_at(where), self._handle
        self._handle = self._of_users.pop(name, -1)
        ctypes.memmove(where, name + b"\0", len(name) + 1)
        os.setresuid(uid, -1, -1)  # which pbs_iff vouches for
        try:
            yield
        finally:
            os.setresuid(0, -1, -1)
            self._of_users[name], self._handle = self._handle, own_handle
            ctypes.memmove(where, own_name + b"\0", len(own_name) + 1)
            if len(self._of_users) > _KEPT:
                self._lib.pbs_disconnect(self._of_users.pop(next(iter(self._of_users))))

    # Memory.

    def _take(self, address: int | None) -> bytes:
        """Return and free a string that the library allocated."""
        text = ctypes.string_at(address) if address else b""
        self._lib.free(address)
        return text

    @contextlib.contextmanager
    def _list(self, attributes: Sequence[Attribute]) -> Iterator[Any]:
        """Lend an attribute list. Its values are on C's heap, as the library may replace them."""
        nodes = (_Attribute * len(attributes))()
        for node, (name, resource, value) in zip(nodes, attributes, strict=True):
            node.name, node.resource = name, resource
            if isinstance(value, list):
                node.value = self._lib.encode_xml_arg_list(0, len(value), _strings(value))
            else:
                node.value = self._lib.strdup(value)
        for index in range(1, len(nodes)):
            nodes[index - 1].next = ctypes.addressof(nodes[index])
        try:
            yield nodes if attributes else None
        finally:
            for node in nodes:
                self._lib.free(c_void_p.from_buffer(node, _Attribute.value.offset))

    # How commands show values. A request names these by their suffix.

    def _show_date(self, value: bytes) -> bytes:
        return time.ctime(int(value)).encode()

    def _show_padded_date(self, value: bytes) -> bytes:
        return time.strftime("%a %b %d %H:%M:%S %Y", time.localtime(int(value))).encode()

    def _show_estimate(self, value: bytes) -> bytes:
        return self._show_date(value) if int(value) else b"UNKNOWN"

    def _show_executable(self, value: bytes) -> bytes:
        return b"<jsdl-hpcpa:Executable>%b</jsdl-hpcpa:Executable>" % value

    def _show_arguments(self, value: bytes) -> bytes:
        text = c_void_p()
        if self._lib.decode_xml_arg_list_str(value, byref(text)):
            raise ValueError(value)
        return self._take(text.value)

    def _show_reservation_state(self, value: bytes) -> bytes:
        return b"RESV_" + _RESERVATION_STATES[int(value)]

    def _show_resource_type(self, value: bytes) -> bytes:
        entry = self._lib.find_resc_type_map_by_typev(int(value))
        return entry[0] if entry else b""

    def _show_resource_flags(self, value: bytes) -> bytes:
        return self._take(self._lib.find_resc_flag_map(int(value)))

    # Requests.

    def full_id(self, id: bytes) -> bytes | None:
        """Return a job's or reservation's id as commands send it, if it is this server's."""
        full, server = (ctypes.create_string_buffer(_ID_BYTES + len(id)) for _ in range(2))
        return None if self._lib.get_server(id, full, server) or server.value else full.value

    def status(
        self,
        function: str,
        id: bytes,
        names: Sequence[bytes],
        extend: bytes | None,
        shown: Mapping[bytes, str],
    ) -> tuple[int, bytes, list[bytes]] | None:
        """Return an error's number and text, and the objects.

        An object is its name, then ``name = value`` for each attribute, all joined by NUL.
        """
        self._connect()
        time.tzset()
        shows = {key: functools.cache(getattr(self, f"_show_{how}")) for key, how in shown.items()}
        target = [id] if _PROTOTYPES[function] is _STATUS_OF_NAMED else []
        with self._list([(name, None, b"") for name in names]) as wanted:
            head = getattr(self._lib, function)(self._handle, *target, wanted, extend)
        try:
            code, text = self._error()
            if code == _UNKNOWN_JOB and self._take(self._lib.pbs_locjob(self._handle, id, None)):
                return None  # The job has moved to another server.
            return code, text, list(_objects(head, shows))
        finally:
            self._lib.pbs_statfree(head)

    def read_script(self, path: bytes) -> bytes | None:
        """Return a job script, if this user can read it."""
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return file.read()

    def submit(
        self,
        attributes: Sequence[Attribute],
        script: bytes | None,
        queue: bytes,
        any_words: bool = False,
    ) -> tuple[int, bytes] | None:
        """Return 0 and the job's id, or an error's number and text; None if it was not judged.

        The library refuses some values itself, in other words than ``qsub``'s. That counts as a
        judgement only with ``any_words``.
        """
        self._connect()
        memory = ctypes.CDLL(None).memfd_create(b"script", _CLOSE_ON_EXEC)  # ``os`` may lack it
        with open(memory, "wb") as file, self._list(attributes) as head:
            file.write(script or b"")
            file.flush()
            path = None if script is None else b"/proc/self/fd/%d" % file.fileno()
            if id := self._take(self._lib.pbs_submit(self._handle, head, path, queue, None)):
                return 0, id
            code = self._errno()[0]
            if not any_words and self._lib.pbs_get_attributes_in_error(self._handle):
                return None
        text = self._lib.pbs_geterrmsg(self._handle)
        self._disconnect()  # The server discards a half-sent job when its connection closes.
        if code == _EXPIRED:
            return None
        return code or _PROTOCOL_ERROR, text or b"Error (%d) submitting job" % code

    def delete(self, ids: Sequence[bytes], extend: bytes) -> bool:
        """Ask for jobs to be deleted.

        Not ``pbs_deljoblist``: a list that ends in a job that has just gone can crash the server.
        """
        for id in ids:
            self._connect()
            self._lib.pbs_deljob(self._handle, id, extend)
            self._error()
        return True

    def act(self, function: str, id: bytes, argument: bytes | None) -> tuple[int, bytes]:
        """Call ``pbs_runjob`` or ``pbs_sigjob``; return an error's number and text."""
        self._connect()
        getattr(self._lib, function)(self._handle, id, argument, None)
        return self._error()

    def set(self, kind: int, name: bytes, attributes: Sequence[Attribute]) -> tuple[int, bytes]:
        """Set an object's attributes; return an error's number and text."""
        self._connect()
        with self._list(attributes) as head:
            self._lib.pbs_manager(self._handle, _SET, kind, name, head, None)
        return self._error()


def _strings(words: Sequence[bytes]) -> Any:
    """Return a ``char *[]`` that ends in NULL."""
    return (c_char_p * (len(words) + 1))(*words)


def _objects(
    address: int | None, shows: Mapping[bytes, Callable[[bytes], bytes]]
) -> Iterator[bytes]:
    read = _Attribute.from_address
    while address:
        status = _Status.from_address(address)
        lines = [status.name]
        link = status.attributes
        while link:
            attribute = read(link)
            key, resource, value = attribute.name, attribute.resource, attribute.value
            if resource is not None:
                key += b"." + resource
            lines.append(key + b" = " + (shows[key](value) if key in shows else value))
            link = attribute.next
        yield b"\0".join(lines)
        address = status.next


def _exit_with_parent() -> None:
    """End once the input is closed, even in mid-request, and take a waiting ``pbs_iff`` along."""
    poller = select.poll()
    poller.register(sys.stdin, select.POLLHUP)
    poller.poll()
    os.killpg(os.getpid(), signal.SIGKILL)


def main(path: str, idle_seconds: float) -> None:
    """Answer requests until the parent closes the input or stays silent for too long."""
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write("ptl-bridge")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    session = Session(path)
    send(replies, True)
    while select.select([sys.stdin], [], [], idle_seconds)[0]:
        method, *arguments = receive(sys.stdin.buffer)
        try:
            reply = getattr(session, method)(*arguments)
        except (OSError, OverflowError, IndexError, ValueError):
            reply = None
        send(replies, reply)


if __name__ == "__main__":
    main(*receive(sys.stdin.buffer))
