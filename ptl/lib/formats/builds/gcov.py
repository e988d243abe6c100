"""GCC's coverage files: the counts in a ``.gcda``, and the sources that a ``.gcno`` names."""

import operator
import os
import re
import struct
from dataclasses import dataclass, field

_MAGIC, _FUNCTION, _ARCS = 0x67636461, 0x01000000, 0x01A10000
_RECORD = struct.Struct("=Ii")
#: From this GCC on, the header has a checksum, and lengths are in bytes and not in words.
_BYTE_LENGTHS = 12
#: No function has more arcs; a damaged file must not ask for gigabytes of zeros.
_MOST_ARCS = 2**20
_SOURCE = re.compile(rb"(?<=\0)[^\0]+\.(?:c|cc|cpp|cxx|C|h|hh|hpp|l|y)(?=\0)")


def counter_files(program: bytes) -> list[str]:
    """Return the ``.gcda`` files that a compiled program writes."""
    ends = (found.end() - 1 for found in re.finditer(rb"\.gcda\0", program))
    texts = (program[program.rfind(b"\0", 0, end) + 1 : end] for end in ends)
    return [os.fsdecode(text) for text in texts if text.startswith(b"/") and b"\n" not in text]


def sources(notes: bytes) -> set[str]:
    """Return the source files in a ``.gcno``, as the compiler was given them."""
    return set(map(os.fsdecode, _SOURCE.findall(notes)))


@dataclass
class Counts:
    """One object file's counts."""

    #: The header, which tells one compilation from another; and what else is of no function.
    header: bytes
    summary: bytes = b""
    #: How often each arc was taken, by the record that names its function.
    functions: dict[bytes, list[int]] = field(default_factory=dict)

    @property
    def reached(self) -> bool:
        """Whether any of its code has run."""
        return any(map(any, self.functions.values()))

    def add(self, other: "Counts") -> None:
        """Add the counts of other runs. Raises ``ValueError`` for another compilation's."""
        if other.header != self.header:
            raise ValueError("it is of another compilation")
        for function, arcs in other.functions.items():
            ours = self.functions.get(function, [0] * len(arcs))
            self.functions[function] = list(map(operator.add, ours, arcs))


def _unit(header: bytes) -> int:
    """Return the bytes that a length counts in. A version is like ``B22*`` or, once, ``408*``."""
    first, second = struct.unpack_from("=I", header, 4)[0].to_bytes(4, "big")[:2]
    major = (first - ord("A")) * 10 + second - ord("0") if first >= ord("A") else 0
    return 1 if major >= _BYTE_LENGTHS else 4


def parse_counts(data: bytes) -> Counts:
    """Read a ``.gcda`` of this machine's. Raises ``ValueError``."""
    if len(data) < 12 or struct.unpack_from("=I", data)[0] != _MAGIC:
        raise ValueError("it is not a file of counts")
    unit = _unit(data)
    at = 16 if unit == 1 else 12
    counts, function = Counts(data[:at]), b""
    while data[at : at + 4] != bytes(4) and at != len(data):
        if at + _RECORD.size > len(data):
            raise ValueError("it is cut short")
        tag, length = _RECORD.unpack_from(data, at)
        # A negative length stands for that many zeros.
        body, end, size = at + _RECORD.size, at + _RECORD.size + max(length, 0) * unit, abs(length)
        if end > len(data) or size * unit > 8 * _MOST_ARCS:
            raise ValueError("it is cut short")
        if tag == _FUNCTION:
            function = data[at:end]
        elif tag == _ARCS:
            halves = struct.unpack_from(f"={(end - body) // 8 * 2}I", data, body)
            arcs = [low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True)]
            counts.functions[function] = arcs or [0] * (size * unit // 8)
        elif not function:
            counts.summary += data[at:end]
        at = end
    return counts


def format_counts(counts: Counts) -> bytes:
    """Return a ``.gcda``."""
    parts, unit = [counts.header, counts.summary], _unit(counts.header)
    for function, arcs in counts.functions.items():
        halves = [half & 0xFFFFFFFF for arc in arcs for half in (arc, arc >> 32)]
        parts += [function, _RECORD.pack(_ARCS, 8 * len(arcs) // unit)]
        parts.append(struct.pack(f"={len(halves)}I", *halves))
    return b"".join([*parts, bytes(4)])
