"""Resource values as Python values, and a job's ``resources_used`` as a whole."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ptl.lib.core.attributes import RESOURCES
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.types import PbsTypeDuration, PbsTypeSize
from ptl.lib.core.units import NUMERIC

USED = "resources_used."

#: The types of PBS's own resources that are amounts.
BUILT_IN_TYPES = {name: each.kind for name, each in RESOURCES.items() if each.kind in NUMERIC}


def _text(text: str) -> Any:
    """Return the JSON object in a string, wrapped in single quotes or not; else the string."""
    bare = text[1:-1] if text[:1] == text[-1:] == "'" else text
    if bare.lstrip().startswith("{"):
        try:
            return json.loads(bare, parse_constant=str)
        except (ValueError, RecursionError):
            pass
    return text


_READERS: dict[str, Callable[[str], Any]] = {
    "long": int,
    "float": float,
    "size": PbsTypeSize,
    "duration": PbsTypeDuration,
    "boolean": lambda text: text.lower() in ("true", "t", "y", "1"),
    "string": _text,
    "string_array": lambda text: text.split(","),
}

# Only what PBS itself would print for a type counts as one, so that 007 stays text.
_LOOKS = re.compile(
    r"(?P<long>0|-?[1-9]\d{0,18})"
    r"|(?P<float>-?(?:0|[1-9]\d{0,38})(?:\.\d+)?(?:e[-+]\d\d)?)"
    r"|(?P<size>\d{1,20}(?i:[kmgtp]?[bw]))"
    r"|(?P<duration>\d{1,12}:[0-5]\d:[0-5]\d)"
    r"|(?P<boolean>True|False)",
    re.ASCII,
)


def apparent_type(text: str) -> str:
    """Return the type that a value looks like."""
    look = _LOOKS.fullmatch(text)
    return (look and look.lastgroup) or "string"


def typed_value(name: str, text: str, types: Mapping[str, str] | None = None) -> Any:
    """Return a resource's value by its type in ``types``, or else by how it looks.

    A value that doesn't fit its type stays text.
    """
    kind = (types or {}).get(name) or BUILT_IN_TYPES.get(name) or apparent_type(text)
    if kind not in _READERS:
        raise ValueError(f"{name}: {kind!r} is not one of the types {', '.join(_READERS)}")
    try:
        return _READERS[kind](text)
    except ValueError:
        return text


def typed_resources(
    mapping: Mapping[str, Any], prefix: str, types: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Return the values whose keys start with ``prefix``, typed, by resource name."""
    named = ((key[len(prefix) :], text) for key, text in mapping.items() if key.startswith(prefix))
    return {name: typed_value(name, str(text), types) for name, text in named}


def typed_usage(
    mapping: Mapping[str, Any], types: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Return ``resources_used`` from a job's status or a record's fields, by resource name.

    Values are int, float, bool, ``PbsTypeSize``, ``PbsTypeDuration``, a dict for a JSON object,
    or str. PBS prints no types, so ``types`` may give them: ``{"tags": "string_array"}``.
    """
    return typed_resources(mapping, USED, types)


def job_hosts(exec_host: str) -> list[str]:
    """Return the short names of the hosts in an ``exec_host``, each once, in order."""
    return list(dict.fromkeys(_short(part) for part in exec_host.split("+") if part))


def missing_moms(job: Mapping[str, Any], resource: str) -> list[str]:
    """Return the short names of a job's MoMs that are not keys of its JSON ``resource``.

    ``job`` is its status or a record's fields. If PBS dropped the resource, all are missing.
    """
    if "exec_host" not in job:
        raise ValueError("the job has no exec_host: it has not run, or that was not asked for")
    value = typed_usage(job).get(resource.removeprefix(USED))
    keys: Iterable[str] = value if isinstance(value, dict) else ()
    reported = {_short(key).lower() for key in keys}
    return [host for host in job_hosts(str(job["exec_host"])) if host.lower() not in reported]


def _short(host: str) -> str:
    return short_name(re.split(r"[/:]", host, maxsplit=1)[0])
