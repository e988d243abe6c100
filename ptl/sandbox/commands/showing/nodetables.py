"""The forms in which ``pbsnodes`` shows a vnode or a host."""

import itertools
import re

from ptl.sandbox.commands.showing import render
from ptl.sandbox.model import values
from ptl.sandbox.model.objects import Attrs, under

_COUNTED = ("ncpus", "nmics", "ngpus")
#: The summary's columns, without and with ``-j``.
_DSV_NAMES = (
    "vnode state OS hardware host queue mem ncpus nmics ngpus comment",
    "vnode state njobs run susp mem(f/t) ncpus(f/t) nmics(f/t) ngpus(f/t) jobs",
)
_JSON_NAMES = (
    "State,OS,hardware,host,queue,Memory,ncpus,nmics,ngpus,comment",
    "State,Total Jobs,Running Jobs,Suspended Jobs,mem f/t,ncpus f/t,nmics f/t,ngpus f/t,jobs",
)


def _rounded(number: int, power: int) -> str:
    while number > 999:
        number, power = (number + number % 1024) >> 10, power + 1
    return f"{number}{' kmgtp?'[power]}b"


def _memory(attrs: Attrs) -> tuple[str, str]:
    """Return a vnode's free and total memory, rounded step by step as PBS does."""
    if "resources_available.mem" not in attrs:
        return "0kb", "0kb"
    texts = (attrs.get(f"resources_{name}.mem", "0kb") for name in ("available", "assigned"))
    (total, power), (used, unit) = (
        (int(text.rstrip("kmgtpbw")), max(0, "bkmgt".find(text.lstrip("0123456789")[0])))
        for text in texts
    )
    for _ in range(unit, power):
        used = (used + used % 1024) >> 10
    return _rounded(total - (used << 10 * max(0, unit - power)), power), _rounded(total, power)


def _cells(name: str, attrs: Attrs, flags: Attrs) -> list[str]:
    """Return a vnode's row of the summary."""
    state = attrs["state"] if "L" in flags else attrs["state"].partition(",")[0]
    total = {n: int(attrs.get(f"resources_available.{n}", "0")) for n in _COUNTED}
    if "j" not in flags:
        keys = [*(f"resources_available.{n}" for n in ("OS", "hardware", "host")), "queue"]
        amounts = [_memory(attrs)[1], *map(str, total.values())]
        return [
            name,
            state,
            *(attrs.get(k, "--") for k in keys),
            *amounts,
            attrs.get("comment", "--"),
        ]
    ids = list(dict.fromkeys(slot.split("/")[0] for slot in values.items(attrs.get("jobs", ""))))
    ids = ids if flags.get("F") in ("json", "dsv") else [job_id.split(".")[0] for job_id in ids]
    free = (f"{n - int(attrs.get(f'resources_assigned.{k}', '0'))}/{n}" for k, n in total.items())
    counts = [str(len(ids)), str(len(ids)), "0"]
    return [name, state, *counts, "/".join(_memory(attrs)), *free, ",".join(ids) or "--"]


def _summary(name: str, attrs: Attrs, flags: Attrs) -> str:
    *cells, last = _cells(name, attrs, flags)
    if flags.get("F") == "dsv":
        pairs = zip(_DSV_NAMES["j" in flags].split(), [*cells, last], strict=True)
        return render.printable(flags.get("D", "|").join(map("=".join, pairs)))
    left = 2 if "j" in flags else 6
    texts = (
        f"{text if 'L' in flags else text[:width]:{'<' if column < left else '>'}{width}}"
        for column, (text, width) in enumerate(zip(cells, _widths(flags), strict=False))
    )
    return " ".join([*texts, render.printable(last)])


def _summary_members(name: str, attrs: Attrs, flags: Attrs) -> dict[str, object]:
    cells = _cells(name, attrs, flags)[1:]
    shown: dict[str, object] = {}
    for key, text in zip(_JSON_NAMES["j" in flags].split(","), cells, strict=True):
        shown[key] = int(text) if key in _COUNTED or key.endswith(" Jobs") else text
    return shown | ({"jobs": values.items(cells[-1].strip("-"))} if "j" in flags else {})


def _widths(flags: Attrs) -> list[int]:
    return (
        [15, 15, 6, 5, 6, 12, 7, 7, 7, 7] if "j" in flags else [15, 15, 8, 8, 15, 10, 8, 7, 7, 7, 9]
    )


def heading(flags: Attrs) -> list[str]:
    start = f"{'vnode':16}{'state':16}"
    if "j" in flags:
        lines = [f"{'mem       ncpus   nmics   ngpus':>87}"]
        lines.append(f"{start}njobs   run   susp      f/t        f/t     f/t     f/t   jobs")
    else:
        lines = [
            f"{start}OS       hardware {'host':16}queue        mem     "
            "ncpus   nmics   ngpus  comment"
        ]
    return [*lines, " ".join("-" * width for width in _widths(flags))]


def members(name: str, attrs: Attrs, flags: Attrs) -> dict[str, object]:
    if "S" in flags:
        return _summary_members(name, attrs, flags)
    shown = render.members("node", attrs)
    used = under(attrs, "resources_assigned")
    shown["resources_assigned"] = {
        name: render.guess(text) for name, text in used.items() if not re.fullmatch(r"0\D*", text)
    }
    if "jobs" in attrs:
        ids = (slot.partition("/")[0] for slot in values.items(attrs["jobs"]))
        shown["jobs"] = [job_id for job_id, _ in itertools.groupby(ids)]
    return shown


def shown_as_text(name: str, attrs: Attrs, flags: Attrs) -> str:
    if "S" in flags:
        return _summary(name, attrs, flags)
    if flags.get("F") == "dsv":
        pairs = (f"{k}={v.replace(' ', '') if k == 'jobs' else v}" for k, v in attrs.items())
        return render.printable(flags.get("D", "|").join([f"Name={name}", *pairs]))
    lines = (f"     {key} = {value}" for key, value in render.entries(attrs))
    return render.printable("\n".join([name, *lines, ""]))
