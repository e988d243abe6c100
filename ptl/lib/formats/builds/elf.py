"""What a program's ELF file says to the dynamic loader."""

import contextlib
import struct
from typing import NamedTuple

_DYNAMIC_SECTION = 6
_RPATH, _RUNPATH = 15, 29
#: By the file's class: where the sections' table is, a row of it, and a dynamic entry.
_LAYOUTS = {1: ("32xI10xHH", "4xI8xIII", "II"), 2: ("40xQ10xHH", "4xI16xQQI", "QQ")}


class Linking(NamedTuple):
    """Both are empty for a static program, or what is no program."""

    #: The folders in which it looks for libraries first.
    library_path: list[str]
    #: Its libraries, and the symbols that it needs or offers, each ended by a zero byte.
    names: bytes


def linking(program: bytes) -> Linking:
    """Read the content of a program's or library's file."""
    with contextlib.suppress(LookupError, OverflowError, struct.error):
        order = "<" if program[5] == 1 else ">"
        header, row, entry = (struct.Struct(order + each) for each in _LAYOUTS[program[4]])
        table, width, count = header.unpack_from(program) if program[:4] == b"\x7fELF" else (0,) * 3
        sections = [row.unpack_from(program, table + width * index) for index in range(count)]
        for kind, offset, size, link in sections:
            if kind == _DYNAMIC_SECTION:
                _, start, length, _ = sections[link]
                names = program[start : start + length]
                paths = [
                    names[value:].partition(b"\0")[0].decode(errors="surrogateescape")
                    for tag, value in entry.iter_unpack(program[offset : offset + size])
                    if tag in (_RPATH, _RUNPATH)
                ]
                return Linking([folder for path in paths for folder in path.split(":")], names)
    return Linking([], b"")
