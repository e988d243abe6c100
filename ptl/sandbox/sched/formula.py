"""``job_sort_formula``: arithmetic over a job's resources."""

import ast
import functools
import math
from types import CodeType

from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Job
from ptl.sandbox.model.world import World

_MATH = {name: value for name, value in vars(math).items() if not name.startswith("_")}
_PRIORITIES = ("queue_priority", "job_priority")


@functools.lru_cache(maxsize=8)
def _compiled(text: str) -> CodeType:
    tree = ast.parse(text.strip(), mode="eval")
    if any(isinstance(node, ast.Attribute | ast.Lambda) for node in ast.walk(tree)):
        raise SyntaxError(text)
    return compile(tree, "job_sort_formula", "eval")


def check(world: World, text: str) -> None:
    try:
        names = _compiled(text).co_names
    except (SyntaxError, ValueError):
        raise Refusal(Code.BAD_FORMULA) from None
    for name in names:
        if name.startswith("fair") or name in ("eligible_time", "accrue_type"):
            raise Unmodelled(f"{name} in a job_sort_formula")
        if resource := world.resource(name):
            if resource.kind not in values.NUMERIC:
                raise Refusal(Code.FORMULA_TYPE)
        elif name not in (*_MATH, *_PRIORITIES):
            raise Refusal(Code.FORMULA_KEYWORD)


def value(world: World, text: str, job: Job) -> float:
    """Return the formula's value for a job, with sizes in kilobytes; 0 if it has none."""
    code = _compiled(text)
    holders = (world.queues[job.attrs["queue"]], job.attrs)
    names: dict[str, float] = {
        name: int(attrs.get("Priority", 0))
        for name, attrs in zip(_PRIORITIES, holders, strict=True)
    }
    for name in code.co_names:
        if resource := world.resource(name):
            amount = world.amount(name, job.attrs.get(f"Resource_List.{resource.name}", "0"))
            names[name] = amount / 1024 if resource.kind == "size" else amount
    try:
        return float(eval(code, _MATH | {"__builtins__": {}}, names))
    except (ArithmeticError, ValueError, TypeError, NameError):
        return 0.0
