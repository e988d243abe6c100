"""Why a job cannot run, and comparing what it asks for with what is offered."""

from ptl.lib.core.hostnames import short_name
from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model import values
from ptl.sandbox.model.world import World


class Obstacle(Exception):
    """Why a job cannot run: ``comment`` for the job, ``logged`` for the scheduler's log."""

    def __init__(self, comment: str, logged: str = "", *, never: bool = False) -> None:
        self.comment = comment
        self.logged = logged or comment
        self.never = never


def matches(world: World, name: str, asked: str, offered: str | None) -> bool:
    """Tell whether a resource that is not consumed is offered as asked."""
    kind = world.kind(name)
    if kind in NUMERIC:
        return values.amount(kind, asked) <= values.amount(kind, offered or "0")
    if kind == "boolean":
        return values.normal(kind, asked) == (offered or "False")
    if name == "host":
        return short_name(asked).lower() == short_name(offered or "").lower()
    return asked in (values.items(offered or "") if kind == "string_array" else [offered])


def _spoken(kind: str, number: float) -> str:
    """Return an amount as the scheduler writes it: a size in the largest unit that is exact."""
    for unit, power in (("tb", 40), ("gb", 30), ("mb", 20)) if kind == "size" and number else ():
        if not number % 2**power:
            return f"{int(number) >> power}{unit}"
    return values.written(kind, number)


def shortage(world: World, name: str, asked: float, free: float, total: float) -> str:
    request, available, whole = (_spoken(world.kind(name), n) for n in (asked, free, total))
    return f"{name} (R: {request} A: {available} T: {whole})"
