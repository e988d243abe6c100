"""Bytes to text and back, such that bytes which are not UTF-8 survive the round trip."""

from collections.abc import Iterable


def decode(data: bytes) -> str:
    """Return the text of a command's output or of a file."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    """Return the bytes that ``decode`` made this text from."""
    return text.encode("utf-8", "surrogateescape")


def listed(names: str | Iterable[str]) -> list[str]:
    """Return the names in a list, or in text with commas."""
    return names.split(",") if isinstance(names, str) else list(names)
