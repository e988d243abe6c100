"""The value types of the ``pbs`` module. Their names are PBS's, and so are their quirks.

Besides its own instances, an attribute takes those of its type's ``_derived_types``.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from ptl.lib.core.units import duration_seconds, size_bytes
from ptl.sandbox.hooks.api import constants, errors
from ptl.sandbox.hooks.api.shapes import validate
from ptl.sandbox.hooks.link import run, unmodelled
from ptl.sandbox.model import values

_NUMBERS = (int, int, float)


class _generic_attr:
    """A value that prints as its text, and equals nothing but itself."""

    _derived_types: tuple[type, ...] = (str,)

    def __init__(self, value: Any) -> None:
        self._value = value

    def __repr__(self) -> str:
        return str(self._value)


class Text(_generic_attr):
    """Text that is checked as a value of ``attribute``. An attribute takes no string for it."""

    _derived_types: tuple[type, ...] = (_generic_attr,)
    _attribute = "any"

    def __init__(self, value: Any) -> None:
        if isinstance(value, str) and type(self).__name__ in ("path", "path_list", "staging_list"):
            value = re.sub(r"\\(?!,)" if self._attribute == "stagein" else r"\\", "/", value)
        validate(self._attribute, value)
        super().__init__(value)


def _text_type(word: str) -> type:
    name, _, attribute = word.rstrip("+").partition(":")
    derived = (_generic_attr, str) if word.endswith("+") else (_generic_attr,)
    return type(name, (Text,), {"_attribute": attribute or "any", "_derived_types": derived})


#: Each type, with the attribute that it is checked as. ``+`` marks those that a string will do for.
_TEXT_TYPES = """
    acl:Authorized_Users args checkpoint:Checkpoint depend:depend email_list:Mail_Users exec_host
    group_list:group_list join_path:Join_Path keep_files:Keep_Files license_count
    mail_points:Mail_Points name:Job_Name+ node_group_key path:Output_Path+
    path_list:Shell_Path_List pbs_list:Mail_Users+ place:place project:project+
    range:array_indices_submitted route_destinations sandbox:sandbox+ software
    staging_list:stagein state_count user_list:User_List
"""


class version(Text):
    _derived_types = (str, _generic_attr)


class job_sort_formula(Text):
    def __init__(self, value: Any) -> None:
        if not isinstance(value, str):
            raise errors.BadAttributeValueError(f"job_sort_formula value '{value}' not a string")
        super().__init__(value)


class priority(_generic_attr):
    _derived_types = (_generic_attr, int)

    def __init__(self, value: Any) -> None:
        validate("Priority", str(value))
        super().__init__(value)


class pbs_bool(_generic_attr):
    _derived_types = (bool,)

    def __init__(self, value: Any) -> None:
        false, true = ([*text.split(), n] for n, text in enumerate(constants.TRUTHS))
        super().__init__(1 if value in true else 0 if value in false else -1)
        validate("Rerunable", str(self))

    def __int__(self) -> int:
        return self._value

    def __bool__(self) -> bool:
        return self._value == 1


class hold_types(Text):
    _attribute = "Hold_Types"

    def __add__(self, more: object) -> hold_types:
        return hold_types("".join(dict.fromkeys(f"{self}{more}")))

    def __sub__(self, less: object) -> hold_types:
        return hold_types("".join(h for h in dict.fromkeys(str(self)) if h not in str(less)) or "n")


class select(Text):
    _attribute = "select"

    def increment_chunks(self, increment_spec: Any) -> select:
        """Ask for more of each chunk, by a number or a percentage. The very first stays single."""
        if not isinstance(increment_spec, int | str | dict):
            raise ValueError("bad increment specs")
        grown = []
        for index, chunk in enumerate(str(self).split("+")):
            first, colon, rest = chunk.partition(":")
            count, rest = (int(first), colon + rest) if first.isdigit() else (1, f":{chunk}")
            step = increment_spec.get(index) if isinstance(increment_spec, dict) else increment_spec
            if (spare := count - (index == 0)) > 0:
                if step is None or increment_spec in (0, "0"):
                    raise ValueError("bad increment specs")
                if str(step).endswith("%"):
                    count += math.ceil(spare * (float(str(step)[:-1]) / 100 + 1)) - spare
                else:
                    count += int(step)
            grown.append(f"{count}{rest}")
        return select("+".join(grown))


class pbs_int(int):
    _derived_types = _NUMBERS


class pbs_float(float):
    _derived_types = _NUMBERS

    def __init__(self, value: Any) -> None:
        validate("", str(value))


class pbs_str(str):
    _derived_types = (str,)

    def __init__(self, value: Any) -> None:
        validate("any", value)


class duration(int):
    """Seconds that print as they were written."""

    _derived_types = (int,)

    def __new__(cls, value: object) -> duration:
        validate("walltime", text := str(value))
        return super().__new__(cls, duration_seconds(re.sub(r"(^|[:.])$", r"\g<1>0", text)))

    def __init__(self, value: object) -> None:
        self.duration_str = str(value)

    def __str__(self) -> str:
        return self.duration_str


class _size:
    __module__ = "builtins"


def _comparison(compare: Callable[[int, int], bool]) -> Callable[[size, object], bool]:
    """Sizes compare in whole kilobytes beyond ten. Other types get a nonsensical answer."""

    def method(self: size, other: object) -> bool:
        if not isinstance(other, int | size):
            digits = str(other).rstrip("bB")
            if compare is not operator.ne and digits.isdigit() and to_bytes(self) <= 10240:
                return compare(to_bytes(self) + 2**30, int(digits))
            return compare is operator.ne
        pair = [to_bytes(self), to_bytes(size(str(other)))]
        return compare(*(pair if max(pair) <= 10240 else (-(-each // 1024) for each in pair)))

    return method


class size(_size):
    _derived_types = (_size,)

    def __init__(self, value: object) -> None:
        if not isinstance(value, str | int | size):
            raise TypeError("Bad _size value")
        if isinstance(value, int) and value < 0:
            raise TypeError("_size instance cannot be negative")
        try:
            self._text = values.normal("size", str(int(value) if isinstance(value, int) else value))
        except ValueError:
            if re.match(r"\s|[-+]\d", str(value)):
                unmodelled(f"the size {value!r} in a hook")
            raise TypeError(f"{value}: bad value for _size") from None

    def __repr__(self) -> str:
        return self._text

    __lt__, __le__, __gt__, __ge__ = (
        _comparison(each) for each in (operator.lt, operator.le, operator.gt, operator.ge)
    )
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    def _plus(self, other: object, sign: int) -> size:
        other = size(str(other) if isinstance(other, int | size) else None)
        if "w" in f"{self}{other}":
            unmodelled("a hook's arithmetic on sizes in words")
        if size_to_kbytes(self) + sign * size_to_kbytes(other) < 0:
            raise ArithmeticError("expression evaluates to negative _size value")
        return size(values.add("size", self._text, str(other), sign))

    def __add__(self, other: object) -> size:
        return self._plus(other, 1)

    def __sub__(self, other: object) -> size:
        return self._plus(other, -1)


def to_bytes(sz: object) -> int:
    """A word is four bytes here."""
    return size_bytes(str(sz)) // (2 if "w" in str(sz).lower() else 1)


def size_to_kbytes(sz: object) -> int:
    return -(-to_bytes(sz) // 1024) if isinstance(sz, size) else 0


def _escaped(text: str) -> str:
    """Double each backslash that protects nothing."""
    return re.sub(r"""(?<!\\)\\(?![,'"\\])""", r"\\\\", text)


class pbs_env(dict):
    """Variables, whose values keep the backslashes that protect commas and quotes."""

    def __init__(self, value: Any) -> None:
        if isinstance(value, str):
            pairs = (item.partition("=") for item in re.findall(r"(?:\\[\\,]|[^,])+", value))
            value = {name: _escaped(text) for name, equals, text in pairs if equals}
        super().__init__(value)

    def __setitem__(self, name: str, value: object) -> None:
        if name in constants.FIXED_VARIABLES.split():
            raise errors.BadAttributeValueError(f"env variable '{name}' is readonly")
        super().__setitem__(name, _escaped(value) if isinstance(value, str) else value)

    def __str__(self) -> str:
        return ",".join(f"{k}={v}" for k, v in self.items() if v is not None).rstrip(",")


class _Code(int):
    """A number that stands for a vnode's state, sharing or type."""

    _derived_types = _NUMBERS
    _valid: Callable[[int], bool]

    def __init__(self, value: Any) -> None:
        self._check(value)

    @classmethod
    def _check(cls, value: Any) -> None:
        if run.checking and not cls._valid(int(value)):
            what = cls.__name__.replace("_", " ")
            raise errors.BadAttributeValueError(f"invalid {what} value '{value}'")


class vnode_state(_Code):
    @staticmethod
    def _valid(bits: int) -> bool:
        known = sum(constants.NODE_STATES.values())
        return not bits or (bool(bits & known) and not bits & ~known & ~0x204)

    def __add__(self, bits: int) -> int:
        self._check(operator.index(bits))
        return self | bits

    def __sub__(self, bits: int) -> int:
        self._check(operator.index(bits))
        return self & ~bits


class vnode_sharing(_Code):
    _valid = staticmethod(range(1, 8).__contains__)


class vnode_ntype(_Code):
    _valid = staticmethod(operator.not_)


def _coded(name: str, codes: dict[str, int], other: int) -> type:
    """Make a type whose values are numbers in hooks, and words elsewhere."""

    def new(cls: type[int], value: Any) -> int:
        return int.__new__(cls, codes.get(value, other) if isinstance(value, str) else value)

    return type(name, (int,), {"__new__": new, "_derived_types": (int,)})


#: The types that the module names, and then all of them.
EXPORTED: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *map(_text_type, _TEXT_TYPES.split()),
        *(version, job_sort_formula, priority, pbs_bool, hold_types, select, pbs_int, pbs_float),
        *(pbs_str, duration, size, pbs_env, vnode_state, vnode_sharing, vnode_ntype),
    )
}
ALL = EXPORTED | {
    "_generic_attr": _generic_attr,
    "job_state": _coded("job_state", constants.JOB_STATES, -1),
    "queue_type": _coded("queue_type", {"Execution": 1, "E": 1, "Route": 2}, -1),
    "server_state": _coded("server_state", {"Active": 3}, 0),
}
for _kind in ALL.values():
    _kind.__module__ = "pbs.v1._base_types"
