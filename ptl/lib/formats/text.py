"""Bytes to text and back, such that bytes which are not UTF-8 survive the round trip."""


def decode(data: bytes) -> str:
    """Return the text of a command's output or of a file."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    """Return the bytes that ``decode`` made this text from."""
    return text.encode("utf-8", "surrogateescape")
