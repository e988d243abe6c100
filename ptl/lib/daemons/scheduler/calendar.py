"""A scheduler's prime time, holidays and dedicated time."""

import contextlib
import datetime
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from ptl.lib.cluster.process.scheduler import SchedulerDaemon
from ptl.lib.daemons.scheduler.files import Files
from ptl.lib.formats.config.holidays import Holidays, entries
from ptl.lib.objects.base import PBSObject

logger = logging.getLogger(__name__)

_INFO = logging.INFO
_MINUTE = "%m/%d/%Y %H:%M"


class Calendar:
    """Reads and changes ``holidays`` and ``dedicated_time``.

    The ``holidays_`` methods act on ``obj``, by default ``holidays_obj``, and log at ``level``.
    With ``apply`` they write it to the file, which the scheduler then reads.
    """

    def __init__(self, daemon: SchedulerDaemon, files: Files) -> None:
        self._daemon = daemon
        self._files = files
        self._dedicated_path: str | None = None

    def _write(self, path: str, text: str, hup: bool) -> bool:
        self._files.write(path, text)
        if hup:
            self._daemon.reread()
        return True

    @property
    def holidays_file(self) -> str:
        """The path of ``holidays``."""
        return f"{self._daemon.priv_dir}/holidays"

    @property
    def holidays_obj(self) -> Holidays:
        """The content of ``holidays``, with any changes that are not applied yet."""
        holidays: Holidays = self._files.holding(self.holidays_file, Holidays)
        return holidays

    @contextlib.contextmanager
    def _holidays(
        self, action: str, obj: Holidays | None, level: int, apply: bool = False
    ) -> Iterator[Holidays]:
        logger.log(level, "%r: holidays: %s", self._daemon, action)
        holidays = obj or self.holidays_obj
        yield holidays
        if apply:
            self.holidays_write_file(obj=holidays, level=logging.DEBUG)

    def holidays_parse_file(
        self, path: str | None = None, obj: Holidays | None = None, level: int = _INFO
    ) -> list[str]:
        """Read the scheduler's file, or the one at ``path``; return its lines but for comments."""
        text = self._files.read(path or self.holidays_file)
        with self._holidays("reading", obj, level) as holidays:
            vars(holidays).update(vars(Holidays(text)))
        return entries(text)

    def holidays_write_file(
        self,
        content: str | Iterable[str] | None = None,
        out_path: str | None = None,
        hup: bool = True,
        obj: Holidays | None = None,
        level: int = _INFO,
    ) -> bool:
        """Write ``content``, by default ``obj``, to the scheduler's file or to ``out_path``."""
        with self._holidays("writing", obj, level) as holidays:
            if content is not None:
                content = content if isinstance(content, str) else "\n".join(content)
                vars(holidays).update(vars(Holidays(content)))
        text = str(holidays) if content is None else content.removesuffix("\n") + "\n"
        return self._write(out_path or self.holidays_file, text, hup)

    def holidays_revert_to_default(self, level: int = _INFO) -> bool:
        """Put back the holidays file that PBS comes with."""
        return self.holidays_write_file(
            self._files.read(self._daemon.program("etc/pbs_holidays")), level=level
        )

    def holidays_set_day(
        self,
        day_id: str,
        prime: object = "",
        nonprime: object = "",
        apply: bool = True,
        obj: Holidays | None = None,
        level: int = _INFO,
    ) -> int:
        """Set when prime and non-prime time begin (``HHMM``, all, none); return the position."""
        with self._holidays(f"setting {day_id}", obj, level, apply) as holidays:
            return holidays.set_day(day_id, prime, nonprime)

    def holidays_get_day(self, day_id: str, obj: Holidays | None = None, level: int = _INFO) -> Any:
        """Return a day's ``id``, ``p``, ``np``, ``valid`` and ``position``; for "all", a list."""
        with self._holidays(f"getting {day_id}", obj, level) as holidays:
            if day_id == "all":
                return [holidays.describe(day) for day in holidays.days]
            return holidays.describe(day_id)

    def holidays_reposition_day(
        self,
        day_id: str,
        new_pos: int,
        apply: bool = True,
        obj: Holidays | None = None,
        level: int = _INFO,
    ) -> int:
        """Move a day's line; return its new position."""
        with self._holidays(f"moving {day_id}", obj, level, apply) as holidays:
            return holidays.move_day(day_id, new_pos)

    def holidays_unset_day(
        self, day_id: str, apply: bool = True, obj: Holidays | None = None, level: int = _INFO
    ) -> None:
        """Leave a day's line with no times."""
        self.holidays_set_day(day_id, "", "", apply, obj, level)

    def holidays_invalidate_day(
        self, day_id: str, apply: bool = True, obj: Holidays | None = None, level: int = _INFO
    ) -> None:
        """Leave a day out of the file, but remember its times and its position."""
        with self._holidays(f"leaving out {day_id}", obj, level, apply) as holidays:
            holidays.hidden.add(holidays.day_name(day_id))

    def holidays_validate_day(
        self, day_id: str, apply: bool = True, obj: Holidays | None = None, level: int = _INFO
    ) -> None:
        """Undo ``holidays_invalidate_day``."""
        with self._holidays(f"putting back {day_id}", obj, level, apply) as holidays:
            holidays.hidden.discard(holidays.day_name(day_id))

    def holidays_delete_entry(
        self,
        entry_type: str,
        idx: str | int | None = None,
        apply: bool = True,
        obj: Holidays | None = None,
        level: int = _INFO,
    ) -> bool:
        """Delete the year ("y"), the day ("d") or the holiday ("h") ``idx``, or all ("a")."""
        if entry_type not in ("y", "d", "h", "a") or (entry_type in "dh" and idx is None):
            return False
        with self._holidays(f"deleting {entry_type} {idx or ''}", obj, level, apply) as holidays:
            if entry_type == "y":
                holidays.year = None
            elif entry_type == "d":
                holidays.days.pop(holidays.day_name(str(idx)), None)
            elif entry_type == "h":
                holidays.holidays.pop(int(str(idx)), None)
            else:
                vars(holidays).update(vars(Holidays()))
        return True

    def holidays_set_year(
        self,
        new_year: str | int = "",
        apply: bool = True,
        obj: Holidays | None = None,
        level: int = _INFO,
    ) -> None:
        """Set the year."""
        with self._holidays(f"setting the year {new_year}", obj, level, apply) as holidays:
            holidays.year = str(new_year)

    def holidays_unset_year(
        self, apply: bool = True, obj: Holidays | None = None, level: int = _INFO
    ) -> None:
        """Leave the year's line with no value."""
        self.holidays_set_year("", apply, obj, level)

    def holidays_get_year(self, obj: Holidays | None = None, level: int = _INFO) -> dict[str, Any]:
        """Return the year's ``id``, its ``value``, and whether the file has it (``valid``)."""
        with self._holidays("getting the year", obj, level) as holidays:
            return {"id": "YEAR", "value": holidays.year, "valid": holidays.year is not None}

    def holidays_add_holiday(
        self,
        date: datetime.date | str,
        apply: bool = True,
        obj: Holidays | None = None,
        level: int = _INFO,
    ) -> None:
        """Add a date, or a line such as ``359 Dec 25 Christmas``."""
        with self._holidays(f"adding {date}", obj, level, apply) as holidays:
            holidays.add_holiday(date)

    def holidays_get_holidays(self, obj: Holidays | None = None, level: int = _INFO) -> list[str]:
        """Return the holidays' lines."""
        with self._holidays("listing", obj, level) as holidays:
            return list(holidays.holidays.values())

    # Dedicated time.

    @property
    def dedicated_time_file(self) -> str:
        """The path of ``dedicated_time``."""
        return self._dedicated_path or f"{self._daemon.priv_dir}/dedicated_time"

    def set_dedicated_time_file(self, filename: str) -> None:
        """Read and write dedicated times at this path, until the next reset."""
        self._dedicated_path = filename

    @property
    def dedicated_time_as_str(self) -> list[str]:
        """The lines of ``dedicated_time``."""
        return entries(self._files.read(self.dedicated_time_file))

    @property
    def dedicated_time(self) -> list[dict[str, int | None]]:
        """Each dedicated time's ``from`` and ``to``, as epoch times."""
        return self.parse_dedicated_time()

    def parse_dedicated_time(self, file: str | None = None) -> list[dict[str, int | None]]:
        """Return ``from`` and ``to`` for each line of the scheduler's file, or of this one."""
        lines = entries(self._files.read(file or self.dedicated_time_file))
        return [
            {"from": start, "to": end} for start, end in map(PBSObject.utils.convert_dedtime, lines)
        ]

    def add_dedicated_time(
        self,
        as_str: str | None = None,
        start: float | None = None,
        end: float | None = None,
        hup: bool = True,
    ) -> bool:
        """Add ``"MM/DD/YYYY HH:MM MM/DD/YYYY HH:MM"``, or two epoch times cut to the minute."""
        if as_str is None:
            if start is None or end is None:
                raise ValueError("add_dedicated_time needs as_str, or both start and end")
            as_str = " ".join(
                PBSObject.utils.convert_seconds_to_datetime(t, _MINUTE) for t in (start, end)
            )
        logger.info("%r: adding dedicated time %s", self._daemon, as_str)
        lines = self._files.read(self.dedicated_time_file).splitlines()
        return self._write(self.dedicated_time_file, "\n".join([*lines, as_str, ""]), hup)

    def clear_dedicated_time(self, hup: bool = True) -> bool:
        """Remove every dedicated time."""
        return self._write(self.dedicated_time_file, "", hup)
