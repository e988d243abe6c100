"""The JSON file in which daemons' ``save_configuration`` methods keep what they save."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

VERSION = 1


def store(path: str, key: str, saved: Mapping[str, Any], append: bool) -> None:
    """Write one daemon's configuration; with ``append`` keep the others that the file holds."""
    file = Path(path)
    others = json.loads(file.read_bytes() or "{}") if append and file.exists() else {}
    file.write_text(json.dumps(others | {key: {"version": VERSION, **saved}}, indent=1))


def fetch(path: str, choose: Callable[[list[str]], str]) -> tuple[str, dict[str, Any]]:
    """Return the key that is chosen, and its configuration; raise ``ValueError`` if it has none."""
    try:
        whole = {key: dict(each) for key, each in json.loads(Path(path).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a saved configuration: {error}") from None
    if (key := choose(list(whole))) not in whole:
        raise ValueError(f"{path} holds no configuration of {key}")
    if whole[key].get("version") != VERSION:
        raise ValueError(f"{path} is of version {whole[key].get('version')}; PTL reads {VERSION}")
    return key, whole[key]
