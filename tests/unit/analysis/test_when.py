"""Dates as people type them."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.analysis.reading.sources import AnalysisError
from ptl.utils.analysis.reading.when import parse_when

NOW = datetime(2024, 5, 20, 12)


def read(text, **options):
    return str(datetime.fromtimestamp(parse_when(text, now=NOW, **options)))


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("05/06/2024 10:00:07", "2024-05-06 10:00:07"),
        ("2024-05-06", "2024-05-06 00:00:00"),
        ("2024/5/6 9pm", "2024-05-06 21:00:00"),
        ("20240506", "2024-05-06 00:00:00"),
        ("2024-05-06T10:00:07+02:00", "2024-05-06 08:00:07"),
        (" 6 MAY  2024, 10:30 UTC", "2024-05-06 10:30:00"),
        ("Mon May  6 10:00:07 2024", "2024-05-06 10:00:07"),
        ("13/05/2024", "2024-05-13 00:00:00"),
        ("5/13/2024 1:00", "2024-05-13 01:00:00"),
        ("05.05.2024", "2024-05-05 00:00:00"),
        ("May 6", "2024-05-06 00:00:00"),
        ("Dec 25", "2023-12-25 00:00:00"),
        ("10:30", "2024-05-20 10:30:00"),
        ("Yesterday 18:00", "2024-05-19 18:00:00"),
        ("2 hours ago", "2024-05-20 10:00:00"),
        ("1 month ago", "2024-04-20 12:00:00"),
        ("1714989607", "2024-05-06 10:00:07"),
    ],
)
def test_beginnings(text, meant):
    assert read(text) == meant


def test_an_end_takes_in_what_it_names():
    assert read("2024-05-06", end=True) == "2024-05-06 23:59:59.999999"
    assert read("Feb 2024", end=True) == "2024-02-29 23:59:59.999999"
    assert read("2024-05-06 10:00:07", end=True) == "2024-05-06 10:00:07.999999"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("05/06/2024", "ambiguous"),
        ("5/6/24 10:00", "ambiguous"),
        ("06.05.2024", "ambiguous"),
        ("2024-11-03 01:30", "clocks change"),
        ("2024-05-06 10:00 IST", "as an offset"),
        *((text, "not a date") for text in ("", "5", "soon", "Monday", "2024-02-30", "2024-13-05")),
    ],
)
def test_refusals(text, cause, zone):
    zone("EST5EDT,M3.2.0,M11.1.0")
    with pytest.raises(AnalysisError, match=cause):
        read(text)


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%m/%d/%Y %H:%M:%S", "%Y-%m-%d %H:%M:%S", "%d %b %Y %I:%M:%S %p"]),
)
def test_round_trip(moment, form):
    assert read(moment.strftime(form)) == str(moment.replace(microsecond=0))
