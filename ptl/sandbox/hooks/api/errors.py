"""The ``pbs`` module's exceptions, and its complaint about an argument."""


class EventIncompatibleError(AttributeError):
    pass


class UnsetAttributeNameError(Exception):
    pass


class BadAttributeValueTypeError(Exception):
    pass


class BadAttributeValueError(Exception):
    pass


class UnsetResourceNameError(Exception):
    pass


class BadResourceValueTypeError(Exception):
    pass


class BadResourceValueError(Exception):
    pass


ALL = {name: kind for name, kind in globals().copy().items() if name.endswith("Error")}
for _kind in ALL.values():
    _kind.__module__ = "pbs.v1._exc_types"


def text(value: object, function: str, position: int) -> str:
    """Return an argument that one of PBS's C functions wants as a string."""
    if not isinstance(value, str):
        given = "None" if value is None else type(value).__name__
        raise TypeError(f"{function}() argument {position} must be str, not {given}")
    return value
