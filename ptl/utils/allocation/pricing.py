"""What a run costs. Rates and quantities are whole millionths, so no sum is inexact."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .records import FOREVER, MAX_AMOUNT, LedgerError, check_name, check_number

ONE = 10**6
DEFAULT_RATES = {"ncpus": ONE}
FEE = "fee"
QUEUE = "queue:"

_DECIMAL = re.compile(r"(\d{1,15})(?:\.(\d{0,6})0*)?", re.ASCII)
_SIZE = re.compile(r"(\d{1,20})([kmgtp]?)([bw])", re.ASCII | re.IGNORECASE)
_RESOURCE = re.compile(r"[A-Za-z][\w-]*", re.ASCII)


class Usage(NamedTuple):
    """One run of a job, as planned or as it turned out.

    ``resources`` holds numbers or sizes by their PBS names. ``run`` is PBS's ``run_count``;
    without it the ledger numbers the runs. ``start`` and ``end`` are seconds since the epoch.
    """

    job: str
    project: str
    seconds: int
    processors: int = 1
    user: str = ""
    queue: str | None = None
    resources: Mapping[str, object] | None = None
    run: int | None = None
    start: int | None = None
    end: int | None = None


def millionths(what: str, value: object) -> int:
    """Read a number that has at most six decimals."""
    text = str(value).strip()
    if isinstance(value, float) and float(f"{value:f}") == value:
        text = f"{value:f}"  # Not 1e-05.
    match = _DECIMAL.fullmatch("0" + text if text.startswith(".") and text != "." else text)
    if not match:
        raise LedgerError(f"{what} must be a number from 0, with up to 6 decimals, not {value!r}")
    return int(match[1]) * ONE + int((match[2] or "").ljust(6, "0"))


def decimal(value: int) -> str:
    """Write millionths as a number."""
    return f"{value // ONE}.{value % ONE:06}".rstrip("0").rstrip(".")


def quantity(name: str, value: object) -> int:
    """Read how much of a resource a job has: a number, or a size, which counts in megabytes."""
    size = _SIZE.fullmatch(str(value).strip())
    if not size:
        return millionths(f"the resource {name}", value)
    scale = 1024 ** " kmgtp".index(size[2].lower() or " ") * (8 if size[3] in "wW" else 1)
    return int(size[1]) * scale * ONE // 2**20


def rate_name(name: str) -> str:
    """Check the name of a rate, and return it as it is stored."""
    check_name("rate", name)
    if name.lower().startswith(QUEUE) and len(name) > len(QUEUE):
        return QUEUE + name[len(QUEUE) :]
    if not _RESOURCE.fullmatch(name) or name.lower() in ("walltime", "cput", "select", "place"):
        raise LedgerError(
            f"{name!r} cannot have a rate: name a resource that is a number or a size, "
            f"{QUEUE}NAME or {FEE}"
        )
    return "ncpus" if name.lower() == "processors" else name.lower()


def rated_resources(rates: Mapping[str, object]) -> list[str]:
    """Return the resources, other than ``ncpus``, that have a rate."""
    return [name for name in rates if name not in (FEE, "ncpus") and not name.startswith(QUEUE)]


def price(usage: Usage, rates: Mapping[str, int], phases: Sequence[Usage] | None = None) -> int:
    """Return (resources * rates * seconds) * the queue's factor + the fee, rounded half up.

    ``phases`` stand for the run's resources and seconds. A run that has none is free.
    """
    parts = [usage] if phases is None else phases
    factor = rates.get(f"{QUEUE}{usage.queue}", ONE) if usage.queue else ONE
    fee = rates.get(FEE, 0) if parts else 0
    exact = sum(_worth(part, rates) for part in parts) * factor + fee * ONE**2
    amount = (exact + ONE**3 // 2) // ONE**3
    if amount > MAX_AMOUNT:
        raise LedgerError(f"the job costs {amount} credits; the limit is {MAX_AMOUNT}")
    return amount


def _worth(usage: Usage, rates: Mapping[str, int]) -> int:
    check_number("duration", usage.seconds, most=FOREVER)
    check_number("processor count", usage.processors, most=10**9)
    held = {name.lower(): value for name, value in (usage.resources or {}).items()}
    if "ncpus" in held:
        raise LedgerError("give ncpus as the processor count, not as a resource")
    per_second = rates["ncpus"] * usage.processors * ONE + sum(
        rates[name] * quantity(name, held[name]) for name in rated_resources(rates) if name in held
    )
    return per_second * usage.seconds
