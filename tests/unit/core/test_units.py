"""Sizes and durations."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.core.units import duration_seconds, format_duration, size_bytes


@pytest.mark.parametrize(("text", "size"), [("2048KB", 2097152), ("2mb", 2097152), ("64", 64)])
def test_sizes(text, size):
    assert size_bytes(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"), [("130:05:09", 468309), ("1234:00:00", 4442400), ("75", 75)]
)
def test_durations(text, seconds):
    assert duration_seconds(text) == seconds


@given(st.integers(0, 10**9))
def test_a_duration_survives_formatting(seconds):
    assert duration_seconds(format_duration(seconds)) == seconds


@pytest.mark.parametrize("parse", [size_bytes, duration_seconds])
def test_other_text_is_refused_by_name(parse):
    with pytest.raises(ValueError, match="'lots' is not a"):
        parse("lots")
