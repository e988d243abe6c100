"""The scheduler's ``holidays`` file: the year, each day's prime time, and the holidays."""

import datetime
from typing import Any

WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAYS = ("weekday", *WEEK)


def entries(text: str) -> list[str]:
    """Return the lines of one of the scheduler's files that are neither blank nor comments."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").split("\n"))
    return [line for line in lines if line and line[0] not in "#*"]


class Holidays:
    """The content of a holidays file. ``str`` gives the file."""

    def __init__(self, text: str = "") -> None:
        self.year: str | None = None
        #: The starts of prime and non-prime time, by day, in the order of the file.
        self.days: dict[str, tuple[str, str]] = {}
        #: Days that keep their times and their place, but are left out of the file.
        self.hidden: set[str] = set()
        #: Each holiday's line, by its day of the year.
        self.holidays: dict[int, str] = {}
        for line in entries(text):
            first, *rest = line.split() + [""] * 2
            if first.upper() == "YEAR":
                self.year = rest[0]
            elif first.lower() in DAYS:
                self.days.pop(first.lower(), None)  # The later of two lines is the one that counts.
                self.set_day(first, rest[0], rest[1])
            elif first.isdigit():
                self.holidays[int(first)] = line

    @staticmethod
    def day_name(day: str) -> str:
        """Return a day's name as the file has it."""
        if str(day).lower() not in DAYS:
            raise ValueError(f"{day!r} is not one of {', '.join(DAYS)}")
        return day.lower()

    def set_day(self, day: str, prime: object, nonprime: object) -> int:
        """Give a day its times, and return its position."""
        day = self.day_name(day)
        self.days[day] = (str(prime), str(nonprime))
        self.hidden.discard(day)
        return list(self.days).index(day)

    def describe(self, day: str) -> dict[str, Any]:
        """Return a day's ``id``, ``p``, ``np``, ``valid`` and ``position``; None where unset."""
        day = self.day_name(day)
        if day not in self.days:
            return {"id": day} | dict.fromkeys(("p", "np", "valid", "position"))
        prime, nonprime = self.days[day]
        place = {"valid": day not in self.hidden, "position": list(self.days).index(day)}
        return {"id": day, "p": prime, "np": nonprime, **place}

    def move_day(self, day: str, position: int) -> int:
        """Move a day that has times to a position among the days, and return that."""
        day = self.day_name(day)
        if day not in self.days:
            raise ValueError(f"{day} is not in the holidays file")
        order = [other for other in self.days if other != day]
        order.insert(position, day)
        self.days = {name: self.days[name] for name in order}
        return order.index(day)

    def add_holiday(self, date: datetime.date | str) -> None:
        """Add a date, or a line such as ``359 Dec 25 Christmas``."""
        if isinstance(date, datetime.date):
            date = f"{date.timetuple().tm_yday}\t{date:%b} {date.day}"
        first = [*str(date).split(), ""][0]
        if not first.isdigit() or "\n" in date:
            raise ValueError(f"{date!r} is neither a date nor a line such as '359 Dec 25'")
        self.holidays[int(first)] = date.strip()

    def __str__(self) -> str:
        year = [] if self.year is None else [f"YEAR\t{self.year}"]
        days = ["\t".join([day, *self.days[day]]) for day in self.days if day not in self.hidden]
        return "".join(f"{line}\n" for line in [*year, *days, *self.holidays.values()])
