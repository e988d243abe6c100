"""The scheduler's ``sched_config``: ``name: value`` lines, in which a name may repeat."""

import re
from collections.abc import Mapping
from typing import Any

Config = dict[str, Any]

_SETTING = re.compile(r"\s*([^#*:\s][^:\s]*)\s*:\s*(.*?)\s*")


def _lines(text: str) -> list[str]:
    return re.split(r"\r?\n", text.removeprefix("\ufeff").rstrip("\r\n")) if text else []


def parse_sched_config(text: str) -> Config:
    """Return each setting's value as it is written; a repeated one has a list of values."""
    values: dict[str, list[str]] = {}
    for line in _lines(text):
        if match := _SETTING.fullmatch(line):
            values.setdefault(match[1], []).append(match[2])
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def _setting(name: str, value: Any) -> list[str]:
    lines = [f"{name}: {item}" for item in (value if isinstance(value, list | tuple) else [value])]
    if any("\n" in line for line in lines):
        raise ValueError(f"sched_config's {name} holds a line break: give a list of values")
    return lines


def format_sched_config(config: Mapping[str, Any], template: str = "") -> str:
    """Write exactly these settings, with the comments and in the order of ``template``."""
    left = dict(config)
    lines = []
    for line in _lines(template):
        match = _SETTING.fullmatch(line)
        if not match:
            lines.append(line)
        elif match[1] in left:
            lines += _setting(match[1], left.pop(match[1]))
    for name, value in left.items():
        lines += _setting(name, value)
    return "".join(f"{line}\n" for line in lines)


def split_resources(value: str) -> list[str]:
    """Return the names in the value of ``resources``."""
    return re.findall(r'[^\s,"]+', value)


def for_cray(plain: str) -> str:
    """Return a ``sched_config`` with the resources that PBS's installer adds on a Cray."""
    config = parse_sched_config(plain)
    names = dict.fromkeys([*split_resources(str(config.get("resources", ""))), "vntype", "hbmem"])
    return format_sched_config({**config, "resources": f'"{", ".join(names)}"'}, plain)
