"""What the ledger returns and raises, and the checks on what it is given."""

from __future__ import annotations

from typing import NamedTuple

#: The most credits in one operation. A thousand of these fit in an allocation.
MAX_AMOUNT = 10**15
#: The end of an allocation that never expires: the last second of the year 9999.
FOREVER = 253_402_300_799
MAX_NAME = 1024


class LedgerError(Exception):
    """The ledger refused an operation, and is unchanged."""


class InsufficientFunds(LedgerError):
    """The project has no account, or too few credits available."""


class NotAMember(LedgerError):
    """The project has members, and the user is not one of them."""


class Unavailable(LedgerError):
    """The file could not be opened, locked or written."""


class Account(NamedTuple):
    """A project's credits. ``inactive`` is in expired and future allocations; the rest is not."""

    id: int
    project: str
    amount: int
    reserved: int
    balance: int
    credit_limit: int
    available: int
    inactive: int


class Hold(NamedTuple):
    """Credits set aside for one run of a job. It counts until ``end``."""

    id: int
    job: str
    run: int
    project: str
    user: str
    amount: int
    start: int
    end: int


class Charge(NamedTuple):
    """What a run has cost. ``repeated`` says that it had been charged before this call."""

    job: str
    run: int
    amount: int
    repeated: bool
    released: int


class Entry(NamedTuple):
    """A line of a statement. Debits are negative. A summary's lines have no time or job."""

    time: int | None
    action: str
    project: str
    user: str | None
    job: str | None
    run: int | None
    amount: int


class Statement(NamedTuple):
    """The credits and debits of a period, between the accounts' totals at its two ends."""

    beginning: int
    credits: int
    debits: int
    ending: int
    entries: list[Entry]


def check_name(what: str, value: str) -> None:
    """Refuse a name that is empty, too long, or not one printable line."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME:
        raise LedgerError(f"the {what} must be a name of 1 to {MAX_NAME} characters")
    if not value.isprintable() or value != value.strip():
        raise LedgerError(f"the {what} {value!r} has a control character, or a blank at one end")


def check_number(what: str, value: int, least: int = 0, most: int = MAX_AMOUNT) -> None:
    """Refuse anything but a whole number in the range."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise LedgerError(
            f"the {what} must be a whole number from {least} to {most}, not {value!r}"
        )


def check_optional(what: str, value: int | None, least: int = 1, most: int = MAX_AMOUNT) -> None:
    """Like ``check_number``, but None passes."""
    if value is not None:
        check_number(what, value, least, most)


def check_period(start: int | None, end: int | None, *, empty: bool = False) -> None:
    """Refuse times that are not seconds since the epoch, or are in the wrong order."""
    check_optional("start time", start, 0, FOREVER)
    check_optional("end time", end, 0, FOREVER)
    if start is not None and end is not None and end < start + (not empty):
        raise LedgerError("the end time must be after the start time")
