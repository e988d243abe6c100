"""Offering a part's method as the handle's own."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def forward(
    part: str, method: Callable[Concatenate[Any, P], R]
) -> Callable[Concatenate[Any, P], R]:
    """Return a method, with this one's signature and text, that calls it on the field ``part``."""

    @functools.wraps(method)
    def forwarded(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return method(getattr(self, part), *args, **kwargs)

    return forwarded


def forward_property(part: str, field: Any) -> Any:
    """Return a property that reads, and if it can writes, this property of the field ``part``."""
    return property(forward(part, field.fget), field.fset and forward(part, field.fset))
