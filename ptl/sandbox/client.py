"""Hands a PBS command to the sandbox's engine, and relays the answer.

Every command in ``PBS_EXEC`` runs this file as a script, so it imports only what starts fast.
A message is a length and a marshalled tuple. The client sends the command; the engine answers
with ``out``, ``err``, ``read`` or ``line``, any number of times, and then ``exit``.
"""

import _socket
import marshal
import os
import sys

HEADER = 4


def frame(message: tuple) -> bytes:
    """Return the bytes that carry a message."""
    body = marshal.dumps(message)
    return len(body).to_bytes(HEADER, "big") + body


def socket_path(folder: int) -> str:
    """Return a name for the socket that is short enough, however deep the open folder is."""
    return f"/proc/self/fd/{folder}/socket"


def connect(root: str) -> _socket.socket:
    """Connect to the engine of the sandbox in ``root``."""
    folder = os.open(root, os.O_PATH)
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.connect(socket_path(folder))
    except OSError:
        connection.close()
        raise
    finally:
        os.close(folder)
    return connection


def _exactly(connection: _socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (part := connection.recv(min(size - len(data), 1 << 20))):
            raise ConnectionResetError("the sandbox has ended")
        data += part
    return data


def receive(connection: _socket.socket) -> tuple:
    """Return the engine's next message."""
    size = int.from_bytes(_exactly(connection, HEADER), "big")
    return marshal.loads(_exactly(connection, size))


def _main(root: str, argv: list[str]) -> int:
    connection = connect(root)
    connection.sendall(frame((argv, os.getcwd(), dict(os.environ), None, os.isatty(0))))
    while True:
        kind, value = receive(connection)
        if kind == "exit":
            return value
        if kind in ("read", "line"):
            data = sys.stdin.buffer.read() if kind == "read" else sys.stdin.buffer.readline()
            connection.sendall(frame((data,)))
        else:
            stream = sys.stdout if kind == "out" else sys.stderr
            stream.buffer.write(value)
            stream.flush()


if __name__ == "__main__":
    try:
        status = _main(sys.argv[1], sys.argv[2:])
    except BrokenPipeError:
        status = 141
    except KeyboardInterrupt:
        status = 130
    except OSError as error:
        print(f"{sys.argv[2]}: cannot reach the sandbox: {error}", file=sys.stderr, flush=True)
        status = 1
    os._exit(status & 0xFF)
