"""A MoM's ``config`` file, and its vnode definition files."""

from collections.abc import Mapping
from typing import Any

# Directives whose second word says which setting is meant.
_TWO_WORDS = ("$action", "$enforce")


def parse_config(text: str) -> dict[str, Any]:
    """Return each directive's value, or a list for one that is repeated."""
    found: dict[str, list[str]] = {}
    for line in map(str.strip, text.removeprefix("\ufeff").split("\n")):
        if line and not line.startswith("#"):
            size = 2 if line.split()[0] in _TWO_WORDS else 1
            words = line.split(None, size)
            found.setdefault(" ".join(words[:size]), []).append("".join(words[size:]))
    return {name: values if values[1:] else values[0] for name, values in found.items()}


def format_config(settings: Mapping[str, Any]) -> str:
    """Return the text of a ``config`` file. A list gives one line for each item."""
    return "".join(
        f"{name} {item}".rstrip() + "\n"
        for name, value in settings.items()
        for item in (value if isinstance(value, list) else [value])
    )


def format_vnodes(vnodes: Mapping[str, Mapping[str, Any]]) -> str:
    """Return the version 2 definition of these vnodes' attributes."""
    lines = (
        f"{vnode}: {name}={value}\n"
        for vnode, attributes in vnodes.items()
        for name, value in attributes.items()
    )
    return "$configversion 2\n" + "".join(lines)
