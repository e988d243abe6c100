"""``job_sort_formula``: arithmetic over a job's resources."""

from ptl.lib.core.units import NUMERIC
from ptl.lib.formats import formula
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Job
from ptl.sandbox.model.world import World

_PRIORITIES = ("queue_priority", "job_priority")


def check(world: World, text: str) -> None:
    try:
        names = formula.names(text)
    except ValueError:
        raise Refusal(Code.BAD_FORMULA) from None
    for name in names:
        if name.startswith("fair") or name in ("eligible_time", "accrue_type"):
            raise Unmodelled(f"{name} in a job_sort_formula")
        if resource := world.resource(name):
            if resource.kind not in NUMERIC:
                raise Refusal(Code.FORMULA_TYPE)
        elif name not in (*formula.MATH, *_PRIORITIES):
            raise Refusal(Code.FORMULA_KEYWORD)


def value(world: World, text: str, job: Job) -> float:
    """Return the formula's value for a job, with sizes in kilobytes; 0 if it has none."""
    holders = (world.queues[job.attrs["queue"]], job.attrs)
    names: dict[str, float] = {
        name: int(attrs.get("Priority", 0))
        for name, attrs in zip(_PRIORITIES, holders, strict=True)
    }
    for name in formula.names(text):
        if resource := world.resource(name):
            amount = world.amount(name, job.attrs.get(f"Resource_List.{resource.name}", "0"))
            names[name] = amount / 1024 if resource.kind == "size" else amount
    try:
        return float(formula.evaluate(text, names))
    except (ArithmeticError, ValueError):
        return 0.0
