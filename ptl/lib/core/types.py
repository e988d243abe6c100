"""PBS's attribute values as Python objects."""

from __future__ import annotations

import contextlib
import itertools
import operator
import random
import re
import string
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

from ptl.lib.core import chunks
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.units import duration_seconds, size_bytes

__all__ = [
    "PbsAttribute",
    "PbsBatchObject",
    "PbsBatchStatus",
    "PbsTypeArray",
    "PbsTypeAttribute",
    "PbsTypeChunk",
    "PbsTypeDuration",
    "PbsTypeExecHost",
    "PbsTypeExecVnode",
    "PbsTypeFGCLimit",
    "PbsTypeJobId",
    "PbsTypeLicenseCount",
    "PbsTypeList",
    "PbsTypeSelect",
    "PbsTypeSize",
    "PbsTypeVariableList",
]

_SIZE_UNITS = ("b", "kb", "mb", "gb", "tb", "pb")
_KB = 1024
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_ESCAPES = {ord(mark): f"\\{mark}" for mark in ",\\'\""}

Q = TypeVar("Q", bound="_Quantity")


def _resources(pairs: chunks.Pairs) -> dict[str, str]:
    for name, value in pairs:
        if not value:
            raise ValueError(f"{name!r} in a chunk is not of the form resource=value")
    return dict(pairs)


def join_variables(variables: Mapping[str, object]) -> str:
    """Return the ``Variable_List`` that holds these variables."""
    return ",".join(f"{name}={value}".translate(_ESCAPES) for name, value in variables.items())


def _comparison(compare: Callable[[int, int], bool]) -> Callable[[_Quantity, Any], bool]:
    def method(self: _Quantity, other: Any) -> bool:
        try:
            return compare(self.amount, self._measure(other))
        except (TypeError, ValueError):
            return NotImplemented

    return method


class _Quantity(str):
    """Text that compares and adds by the amount it stands for."""

    #: The size in bytes, or the duration in seconds.
    amount: int
    _read: ClassVar[staticmethod[[str], int]]
    #: How many of the smallest unit a bare number stands for, and that unit's suffix.
    _scale = 1
    _suffix = ""

    def _measure(self, other: Any) -> int:
        if isinstance(other, type(self)):
            return other.amount
        if isinstance(other, int | float):
            return int(other * self._scale)
        if isinstance(other, str):
            return self._read(other)
        raise TypeError(f"cannot combine {type(self).__name__} with {other!r}")

    def _of(self: Q, amount: float) -> Q:
        result = str.__new__(type(self), f"{int(amount)}{self._suffix}")
        result.amount = int(amount)
        return result

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __hash__(self) -> int:
        return hash(self.amount)

    def __add__(self: Q, other: Any) -> Q:
        return self._of(self.amount + self._measure(other))

    def __sub__(self: Q, other: Any) -> Q:
        return self._of(self.amount - self._measure(other))

    def __mul__(self: Q, factor: Any) -> Q:
        return self._of(self.amount * self._number(factor))

    def __floordiv__(self: Q, divisor: Any) -> Q:
        return self._of(self.amount // self._number(divisor))

    __rmul__ = __mul__

    def _number(self, other: Any) -> float:
        return other.amount // self._scale if isinstance(other, type(self)) else other

    def __repr__(self) -> str:
        return str(self)


class PbsTypeSize(_Quantity):
    """A size such as ``2gb``. In comparisons and sums, a Python number counts as kilobytes."""

    _read = staticmethod(size_bytes)
    _scale = _KB
    _suffix = "b"
    #: The unit of ``value``.
    unit = "kb"

    def __init__(self, value: str | int | None = None) -> None:
        self.amount = self._measure(value if isinstance(value, str) else str(value or 0))

    @property
    def bytes(self) -> int:
        """The exact size."""
        return self.amount

    @property
    def value(self) -> int:
        """The size in whole kilobytes."""
        return self.amount // _KB

    def encode(  # type: ignore[override]
        self, value: float | None = None, valtype: str = "kb", precision: int = 1
    ) -> str:
        """Write ``value`` ``valtype`` (by default this size) in the largest unit that fits."""
        amount = self.amount if value is None else value * size_bytes(f"1{valtype}")
        power = sum(abs(amount) >= _KB**power for power in range(1, len(_SIZE_UNITS)))
        return f"{amount / _KB**power:.{precision}f}{_SIZE_UNITS[power]}"

    def __str__(self) -> str:
        return self.encode()


class PbsTypeDuration(_Quantity):
    """A duration, ``[[hours:]minutes:]seconds``."""

    _read = staticmethod(duration_seconds)

    def __init__(self, val: str | float) -> None:
        self.amount = self._measure(val)

    @property
    def duration(self) -> int:
        """The number of seconds."""
        return self.amount

    def __int__(self) -> int:
        return self.amount

    def __str__(self) -> str:
        minutes, seconds = divmod(abs(self.amount), 60)
        return f"{'-' if self.amount < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


class PbsTypeArray(list[str]):
    """A string array, such as ``a,b``."""

    def __init__(self, value: str | None = None, sep: str = ",") -> None:
        super().__init__(value.split(sep) if value else [])
        self.separator = sep

    def __str__(self) -> str:
        return self.separator.join(self)


class PbsTypeList(dict[str, str]):
    """Pairs such as ``a=1,b=2``."""

    def __init__(self, value: str | None = None, sep: str = ",", kvsep: str = "=") -> None:
        pairs = (pair.partition(kvsep) for pair in (value or "").split(sep) if pair)
        super().__init__((key, item) for key, _, item in pairs)
        self.separator = sep
        self.kvsep = kvsep

    def __str__(self) -> str:
        return self.separator.join(f"{key}{self.kvsep}{item}" for key, item in self.items())


class PbsTypeLicenseCount(PbsTypeList):
    """The server's ``license_count``: ``Avail_Global:10 Used:2``."""

    def __init__(self, value: str | None = None) -> None:
        super().__init__(value, sep=" ", kvsep=":")


class PbsTypeVariableList(PbsTypeList):
    """A job's ``Variable_List``, in which a backslash protects a comma, a quote or itself."""

    def __init__(self, value: str | None = None) -> None:
        super().__init__()
        name = None
        for escaped in re.findall(r"(?:[^,\\]+|\\.?)+", value or "", re.DOTALL):
            piece = re.sub(r"""\\([,'"\\])""", r"\1", escaped) if "\\" in escaped else escaped
            if "=" in piece or name is None:
                name, _, text = piece.partition("=")
                self[name] = text
            else:  # Older servers print a value's commas bare.
                self[name] += f",{piece}"

    def __str__(self) -> str:
        return join_variables(self)


class PbsTypeSelect(list[dict[str, str]]):
    """A ``select``, as one dictionary of resources for each chunk that it asks for.

    ``resources`` holds the totals of numbers and of sizes (in kilobytes), and the last value of
    any other resource.
    """

    def __init__(self, s: str | None = None) -> None:
        super().__init__()
        self.resources: dict[str, Any] = {}
        self._text = s or ""
        for count, pairs in chunks.parse_select(self._text):
            self.extend(dict(pairs) for _ in range(count))
            for name, text in _resources(pairs).items():
                value, total = PbsAttribute.decode_value(text), self.resources.get(name, 0)
                summable = not isinstance(value, str) and not isinstance(total, str)
                self.resources[name] = total + value * count if summable else text

    @property
    def num_chunks(self) -> int:
        """How many chunks are asked for."""
        return len(self)

    def __add__(self, chunk: Any) -> PbsTypeSelect:  # type: ignore[override]
        return PbsTypeSelect("+".join(filter(None, (self._text, str(chunk)))))

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__


class PbsTypeChunk:
    """One chunk of an ``exec_vnode``. One that spans vnodes lists its parts in ``vchunk``."""

    def __init__(
        self,
        vnode: str | None = None,
        resources: Mapping[str, Any] | None = None,
        chunkstr: str | None = None,
    ) -> None:
        self.vnode = vnode
        self.resources = dict(resources or {})
        self.vchunk: list[PbsTypeChunk] = []
        for name, pairs in itertools.chain(*chunks.parse_exec_vnode(chunkstr or "")):
            self.add(name, _resources(pairs))

    def add(self, vnode: str, resources: Mapping[str, Any]) -> PbsTypeChunk:
        """Add a vnode's share to the chunk."""
        if self.vnode is None and not self.vchunk:
            self.vnode, self.resources = vnode, dict(resources)
        else:
            first = self.vchunk or [PbsTypeChunk(self.vnode, self.resources)]
            self.vchunk = [*first, PbsTypeChunk(vnode, resources)]
            self.vnode, self.resources = None, {}
        return self

    @property
    def parts(self) -> list[PbsTypeChunk]:
        """The chunk's share of each of its vnodes."""
        return self.vchunk or [self]

    def __str__(self) -> str:
        shares = (chunks.format_chunk(part.vnode or "", part.resources) for part in self.parts)
        return f"({'+'.join(shares)})"

    __repr__ = __str__


class PbsTypeExecVnode(list[PbsTypeChunk]):
    """An ``exec_vnode`` or ``resv_nodes``, as its chunks."""

    def __init__(self, s: str | None = None) -> None:
        super().__init__()
        for shares in chunks.parse_exec_vnode(s or ""):
            self.append(PbsTypeChunk())
            for name, pairs in shares:
                self[-1].add(name, _resources(pairs))

    @property
    def num_chunks(self) -> int:
        """How many chunks there are."""
        return len(self)

    @property
    def vnodes(self) -> list[str]:
        """The names of the vnodes, each once, in order."""
        names = (part.vnode for chunk in self for part in chunk.parts)
        return list(dict.fromkeys(name for name in names if name))

    def resource(self, name: str | None = None) -> Any:
        """Return the total of a resource over all vnodes; a size is in kilobytes."""
        if name is None:
            return None
        shares = (part.resources.get(name, 0) for chunk in self for part in chunk.parts)
        return sum(map(PbsAttribute.decode_value, shares))

    def __str__(self) -> str:
        return "+".join(map(str, self))


class PbsTypeExecHost(str):
    """An ``exec_host``. ``hosts`` has ``{host: {"task": ..., "ncpus": ...}}`` for each entry."""

    _ENTRY = re.compile(r"([^/]+)(?:/(\d+(?:[-,]\d+)*))?(?:\*(\d+))?")

    def __new__(cls, s: str | None = None) -> PbsTypeExecHost:
        return super().__new__(cls, s or "")

    def __init__(self, s: str | None = None) -> None:
        self.hosts = [self._entry(entry) for entry in self.split("+") if entry]

    def _entry(self, text: str) -> dict[str, dict[str, Any]]:
        match = self._ENTRY.fullmatch(text)
        if not match:
            raise ValueError(f"{text!r} is not an exec_host entry, such as node1/0*4")
        host, task, ncpus = match.groups()
        # Torque lists the cores themselves: n1/0-2,5.
        spans = [span.split("-") for span in (task or "0").split(",")]
        cores = sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
        return {host: {"task": task or "0", "ncpus": ncpus or cores}}

    @property
    def num_hosts(self) -> int:
        """How many different hosts there are."""
        return len({host for entry in self.hosts for host in entry})

    @property
    def num_cpus(self) -> int:
        """How many cores there are on all hosts."""
        return sum(int(share["ncpus"]) for entry in self.hosts for share in entry.values())


class PbsTypeJobId(str):
    """A job's id: ``31.server``, the array ``31[].server`` or its subjob ``31[4].server``."""

    _PATTERN = re.compile(r"(\d+)(?:\[([\d,:-]*)\])?(?:\.([^@]+))?(?:@.+)?")

    def __init__(self, value: str | None = None) -> None:
        match = self._PATTERN.fullmatch(self)
        if not match:
            raise ValueError(f"{value!r} is not a job id, such as 31.server or 31[4].server")
        number, index, server = match.groups()
        self.value = str(self)
        self.id = int(number)
        self.is_array = index == ""
        self.is_subjob = bool(index)
        #: What stands between a subjob's brackets.
        self.array_index: str | None = index or None
        self.server_name: str | None = server
        self.server_shortname = short_name(server) if server else None


class PbsTypeFGCLimit:
    """One limit, from an attribute such as ``max_run_res.ncpus`` and a value ``[u:bob=3]``."""

    _PATTERN = re.compile(r"\s*\[\s*([ugpo])\s*:\s*(.+?)\s*=\s*([^]\s]+)\s*\]\s*")

    def __init__(self, attr: str, val: str) -> None:
        match = self._PATTERN.fullmatch(val)
        if not match:
            raise ValueError(f"{val!r} is not a limit, such as [u:bob=3]")
        self.attr = attr
        self.val = val
        self.limit_type, _, self.resource_name = attr.partition(".")
        self.entity_type, self.entity_name, self.amount = match.groups()
        self.lim_value = PbsAttribute.decode_value(self.amount)

    def __str__(self) -> str:
        return f"{self.attr} = {self.val}"


class PbsAttribute:
    """An attribute's name and value."""

    def __init__(self, name: str | None = None, value: Any = None) -> None:
        self.set_name(name)
        self.set_value(value)

    def set_name(self, name: str | None) -> None:
        """Name the attribute; ``Resource_List.ncpus`` makes it a resource."""
        kind, dot, resource = (name or "").partition(".")
        self.name = name
        self.is_resource = bool(dot)
        self.resource_type = kind if dot else None
        self.resource_name = resource or None

    def set_value(self, value: Any) -> None:
        """Give the attribute a value; a whole number makes it consumable."""
        self.value = value
        self.is_consumable = str(value).isdigit()

    def obfuscate_name(self, a: str | None = None) -> None:
        """Replace the name by ``a``, or by as many random letters. Of a resource, only its own."""
        own = self.resource_name or self.name or ""
        start = f"{self.resource_type}." if self.is_resource else ""
        self.set_name(start + (self.random_str(len(own)) if a is None else a))

    def obfuscate_value(self, v: Any = None) -> None:
        """Replace the value by ``v``; or, unless it is an amount, by as many random letters."""
        if v is not None:
            self.set_value(v)
        elif isinstance(self.decode_value(self.value), str):
            self.set_value(self.random_str(len(self.value)))

    @staticmethod
    def isfloat(value: Any) -> bool:
        """Tell whether this is a number, or the text of one."""
        return bool(_NUMBER.fullmatch(str(value)))

    @staticmethod
    def decode_value(value: Any) -> Any:
        """Return a number as such, a size as kilobytes, a duration as seconds, all else as is."""
        if not isinstance(value, str):
            return value
        if isinstance(value, PbsTypeSize):
            return value.value
        if _NUMBER.fullmatch(value):
            return int(value) if value.lstrip("+-").isdigit() else float(value)
        with contextlib.suppress(ValueError):
            return duration_seconds(value) if ":" in value else size_bytes(value) // _KB
        return value

    @staticmethod
    def random_str(length: int = 1, prefix: str = "") -> str:
        """Return ``prefix`` and ``length`` random letters."""
        return prefix + "".join(random.choices(string.ascii_letters, k=length))


class PbsTypeAttribute(dict[str, Any]):
    """A status whose values are read with ``[]`` as ``PbsAttribute.decode_value`` gives them."""

    def __getitem__(self, name: str) -> Any:
        return PbsAttribute.decode_value(super().__getitem__(name))


class PbsBatchObject(list[PbsAttribute]):
    """One object's status, as a list of attributes."""

    def __init__(self, bs: Mapping[str, Any]) -> None:
        self.set_batch_status(bs)

    def set_batch_status(self, bs: Mapping[str, Any]) -> None:
        """Hold this status, and take its ``id`` as ``name``."""
        self.name = bs.get("id")
        self[:] = [PbsAttribute(name, value) for name, value in bs.items()]


class PbsBatchStatus(list[PbsBatchObject]):
    """What ``status`` returns, as a list of ``PbsBatchObject``."""

    def __init__(self, bs: Iterable[Mapping[str, Any]]) -> None:
        super().__init__(map(PbsBatchObject, bs))

    def __str__(self) -> str:
        return "\n".join("".join(f"{a.name}={a.value}\n" for a in each) for each in self)
