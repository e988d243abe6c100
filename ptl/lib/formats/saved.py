"""The JSON file in which daemons' ``save_configuration`` methods keep what they save."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

VERSION = 1


def store(path: str, key: str, saved: Mapping[str, Any], append: bool) -> None:
    """Write one daemon's configuration; with ``append`` keep the others that the file holds."""
    file = Path(path)
    others = json.loads(file.read_bytes() or "{}") if append and file.exists() else {}
    file.write_text(json.dumps(others | {key: {"version": VERSION, **saved}}, indent=1))


def fetch(path: str, key: str) -> dict[str, Any]:
    """Return one daemon's configuration; raise ``ValueError`` if the file has none."""
    try:
        saved = dict(json.loads(Path(path).read_bytes())[key])
    except KeyError:
        raise ValueError(f"{path} holds no configuration of {key}") from None
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a saved configuration: {error}") from None
    if saved.get("version") != VERSION:
        raise ValueError(f"{path} is of version {saved.get('version')}; PTL reads {VERSION}")
    return saved
