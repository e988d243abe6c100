"""``job_sort_formula``: a Python expression over numbers, names and the functions of ``math``."""

import ast
import functools
import math
from collections.abc import Mapping
from types import CodeType

#: The functions and constants that a formula may use.
MATH = {name: value for name, value in vars(math).items() if not name.startswith("_")}

_ALLOWED = (
    *(ast.Expression, ast.Name, ast.Load, ast.Call, ast.IfExp, ast.Compare, ast.cmpop),
    *(ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop, ast.BoolOp, ast.boolop),
)


@functools.lru_cache(maxsize=8)
def _compiled(text: str) -> CodeType:
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except SyntaxError as error:
        raise ValueError(f"{text!r} is not a formula: {error.msg}") from None
    for node in ast.walk(tree):
        number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
        if not number and not isinstance(node, _ALLOWED):
            raise ValueError(f"{text!r} is not a formula: {ast.unparse(node)} is not arithmetic")
    return compile(tree, "job_sort_formula", "eval")


def names(text: str) -> tuple[str, ...]:
    """Return the names in a formula, those of ``MATH`` included, or raise ``ValueError``."""
    return _compiled(text).co_names


def evaluate(text: str, values: Mapping[str, float]) -> float:
    """Return a formula's value, or raise ``ValueError``. Dividing by zero raises as in Python."""
    try:
        value = eval(_compiled(text), MATH | {"__builtins__": {}}, values)
    except (NameError, TypeError) as error:
        raise ValueError(f"{text!r} is not a formula: {error}") from None
    if not isinstance(value, int | float):
        raise ValueError(f"{text!r} does not come to a real number")
    return value
