"""The value types of the ``pbs`` module. Their names are PBS's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ptl.lib.core.chunks import Pairs, parse_exec_vnode
from ptl.lib.core.types import PbsTypeVariableList, join_variables
from ptl.lib.core.units import duration_seconds, format_duration
from ptl.sandbox.model import values


class BadAttributeValueError(Exception):
    pass


class UnsetAttributeNameError(AttributeError):
    pass


class BadResourceValueError(Exception):
    pass


class UnsetResourceNameError(Exception):
    pass


class EventIncompatibleError(AttributeError):
    pass


class Text:
    """A value that prints as its text and, as in PBS, equals no string."""

    def __init__(self, value: object) -> None:
        self._text = str(value)

    def __repr__(self) -> str:
        return self._text


_TEXT_NAMES = """
    acl args checkpoint depend email_list exec_host group_list hold_types job_sort_formula
    join_path keep_files license_count mail_points name node_group_key path path_list place
    project range route_destinations sandbox select software staging_list state_count user_list
    version
"""
TEXT_TYPES: dict[str, type] = {name: type(name, (Text,), {}) for name in _TEXT_NAMES.split()}


class priority(Text):
    def __int__(self) -> int:
        return int(self._text)


class pbs_int(int):
    pass


class pbs_float(float):
    pass


class pbs_str(str):
    pass


class pbs_bool(int):
    def __new__(cls, value: object) -> pbs_bool:
        return super().__new__(cls, values.normal("boolean", str(value)) == "True")


class duration(int):
    def __new__(cls, value: object) -> duration:
        return super().__new__(cls, duration_seconds(str(value)))

    def __init__(self, value: object) -> None:
        self.duration_str = format_duration(self)


@functools.total_ordering
class size:
    def __init__(self, value: object) -> None:
        self._text = values.normal("size", str(value))
        self._bytes = values.amount("size", self._text)

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._bytes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, size | int) and self._bytes == size(other)._bytes

    def __lt__(self, other: size | int) -> bool:
        return self._bytes < size(other)._bytes

    def __add__(self, other: size | int) -> size:
        return size(values.add("size", self._text, str(size(other))))

    def __sub__(self, other: size | int) -> size:
        if self < other:
            raise ArithmeticError("expression evaluates to negative _size value")
        return size(values.add("size", self._text, str(size(other)), -1))


def size_to_kbytes(value: size) -> int:
    return -(-int(values.amount("size", str(value))) // 1024)


class pbs_env(dict):
    def __init__(self, text: str = "") -> None:
        super().__init__(PbsTypeVariableList(text))

    def __str__(self) -> str:
        return join_variables({k: str(v) for k, v in self.items() if v is not None})


class vchunk:
    def __init__(self, vnode: str, resources: Pairs) -> None:
        self.vnode_name = vnode
        self.chunk_resources = {name: _number(value) for name, value in resources}


def _number(text: str) -> Any:
    return size(text) if text.endswith("b") else float(text) if "." in text else int(text)


class exec_vnode(Text):
    @property
    def chunks(self) -> list[vchunk]:
        return [vchunk(*share) for chunk in parse_exec_vnode(self._text) for share in chunk]


def coded(name: str, codes: dict[str, int]) -> Callable[[str], int]:
    """Return the reader of a type whose values are numbers in hooks and words elsewhere."""
    kind = type(name, (int,), {})
    return lambda text: kind(sum(codes[word] for word in text.split(",")))


for _type in (pbs_int, pbs_float, pbs_str, pbs_bool, duration, size, *TEXT_TYPES.values()):
    _type.__module__ = "pbs.v1._base_types"

BY_KIND: dict[str, Callable[[str], Any]] = {
    "long": pbs_int,
    "time": pbs_int,
    "float": pbs_float,
    "boolean": pbs_bool,
    "size": size,
    "duration": duration,
}
