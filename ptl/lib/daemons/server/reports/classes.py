"""Equivalence classes: the objects that agree in some attributes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ptl.lib.daemons.server.reports import amounts as a
from ptl.lib.formats.status import Status
from ptl.lib.objects.entities import EquivClass


def grouped(described: Iterable[tuple[str, Mapping[str, Any]]]) -> list[EquivClass]:
    """Return a class for each description, in the order in which they first come."""
    classes: dict[tuple[str, ...], EquivClass] = {}
    for member, values in described:
        name = tuple(f"{key}={value}" for key, value in values.items())
        if name and name not in classes:
            classes[name] = EquivClass(name, values)
        if name:
            classes[name].entities.append(member)
    return list(classes.values())


def describe(
    status: Status, names: Sequence[str], is_taken: Callable[[str], bool]
) -> dict[str, Any]:
    """Return an object's values. Of a resource that ``is_taken``, only what is free counts."""
    values: dict[str, Any] = {}
    for name in names:
        text, resource = status.get(name), name.removeprefix(a.AVAILABLE)
        if text is None:
            continue
        if resource == name or (total := a.number(resource, text)) is None:
            values[resource] = text
            continue
        shown = a.free(status, resource) if is_taken(resource) else total
        values[resource] = f"{shown}kb" if a.kind_of(resource, text) == "size" else shown
    return values


def has_none(values: Mapping[str, Any]) -> bool:
    """Return whether a description has none of some resource."""
    return any(value in (0, "0kb") for value in values.values())
