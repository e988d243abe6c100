"""Messages between the runner and a worker.

They are JSON and never pickles, since the runner may have more privilege than the worker.
"""

import json
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

Message = dict[str, Any]


def send(connection: Connection, message: Message) -> None:
    """Send a message, or raise ``OSError``."""
    connection.send_bytes(json.dumps(message).encode())


def send_streams(connection: Connection, streams: Sequence[int]) -> None:
    """Send file descriptors, after a message that says how many."""
    for stream in streams:
        send_handle(connection, stream, 0)


def receive_streams(connection: Connection, count: int) -> list[int]:
    """Take those."""
    return [recv_handle(connection) for _ in range(count)]


def receive(connection: Connection) -> Message:
    """Wait for a message. Raise ``EOFError`` or ``OSError`` if the other end has gone."""
    return json.loads(connection.recv_bytes())


def plain(value: Any) -> Any:
    """Return a suite's data as JSON can hold it; what it cannot becomes text."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    finite = isinstance(value, float) and abs(value) < float("inf")
    return value if finite or value is None or isinstance(value, str | int) else str(value)
