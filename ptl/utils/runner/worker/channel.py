"""Messages between the runner and a worker: JSON objects, one to a line, over a socket."""

import json
import socket
from typing import Any

Message = dict[str, Any]


class Channel:
    """One end of the connection."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._unread = bytearray()

    def send(self, message: Message) -> None:
        """Send a message, or raise ``OSError``."""
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> list[Message]:
        """Wait for data and return the messages that it completes, or raise ``EOFError``."""
        try:
            data = self.connection.recv(2**16)
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        self._unread += data
        if b"\n" not in data:
            return []
        *lines, self._unread = self._unread.split(b"\n")
        return [json.loads(line) for line in lines]


def plain(value: Any) -> Any:
    """Return a suite's data as JSON can hold it; what it cannot becomes text."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    finite = isinstance(value, float) and abs(value) < float("inf")
    return value if finite or value is None or isinstance(value, str | int) else str(value)
