"""Dates and times as people type them."""

import re
import warnings
from datetime import date, datetime, time, timedelta

from dateutil import parser
from dateutil.relativedelta import relativedelta

from ptl.utils.analysis.reading.sources import AnalysisError

_LOG_STAMP = re.compile(r"(0\d|1[0-2])/\d\d/\d{4} \d\d:\d\d:\d\d(\.\d+)?")
_AGO = re.compile(r"(\d{1,6}) ?(second|minute|hour|day|week|month|year)s? ago")
_DAYS_BACK = {"today": 0, "yesterday": 1}
_YEAR_FIRST = re.compile(r"(?<!\d)\d{4}([-/.]\d\d?[-/.]\d|\d{4}(?!\d))")
_ADVICE = "write it as 2024-05-06 10:30:00"


def parse_when(text: str, *, end: bool = False, now: datetime | None = None) -> float:
    """Return the epoch time at which what ``text`` names begins, or with ``end``, ends.

    Raise ``AnalysisError`` if it names no time, or could name two.
    """
    now = now or datetime.now()
    words = " ".join(text.split())
    if re.fullmatch(r"@?[0-9]{9,10}(\.[0-9]+)?", words):
        return float(words.lstrip("@"))
    try:
        if words.lower() == "now":
            return now.timestamp()
        if ago := _AGO.fullmatch(words.lower()):
            return (now - relativedelta(**{ago[2] + "s": int(ago[1])})).timestamp()  # type: ignore[arg-type]
        for word, days in _DAYS_BACK.items():
            words = re.sub(word, str(now.date() - timedelta(days)), words, flags=re.IGNORECASE)
        with warnings.catch_warnings():
            warnings.simplefilter("error", parser.UnknownTimezoneWarning)
            return _only_reading(words, end, now.date())
    except parser.UnknownTimezoneWarning:
        raise AnalysisError(f"{text!r}: give the time zone as an offset, such as -0500") from None
    except (ValueError, OverflowError):
        raise AnalysisError(f"{text!r} is not a date or time; {_ADVICE}") from None


def _only_reading(text: str, end: bool, today: date) -> float:
    orders = [(False, False), (True, False), (False, True)]
    if _LOG_STAMP.fullmatch(text) or _YEAR_FIRST.search(text):
        del orders[1:]
    readings = sorted({_reading(text, end, today, *order) for order in orders})
    if len(readings) > 1:
        days = " or ".join(f"{moment.day} {moment:%B %Y}" for moment in readings)
        raise AnalysisError(f"{text!r} is ambiguous: it could be {days}; {_ADVICE}")
    moment = readings[0]
    if not moment.tzinfo and moment.timestamp() != moment.replace(fold=1).timestamp():
        raise AnalysisError(f"{text!r} is ambiguous, as the clocks change then; add a UTC offset")
    return moment.timestamp()


def _reading(text: str, end: bool, today: date, day_first: bool, year_first: bool) -> datetime:
    # A part that was typed is the same whatever the default.
    first, second = (
        parser.parse(text, default=default, dayfirst=day_first, yearfirst=year_first)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 9, 1))
    )
    has = {
        part
        for part in ("year", "month", "day", "hour")
        if getattr(first, part) == getattr(second, part)
    }
    if has == {"hour"} and first.date() == date(2000, 1, 1) and second.day == 9:
        moment = datetime.combine(today, first.timetz())
    elif "month" in has and ("day" in has or has == {"year", "month"}):
        moment = first if "year" in has else first.replace(year=today.year)
        if "year" not in has and moment.date() > today:
            moment = moment.replace(year=today.year - 1)
    else:
        raise ValueError(text)
    if not end:
        return moment
    if "hour" in has:
        return moment if moment.microsecond else moment.replace(microsecond=999999)
    last_day = moment if "day" in has else moment + relativedelta(day=31)
    return datetime.combine(last_day, time.max, moment.tzinfo)
