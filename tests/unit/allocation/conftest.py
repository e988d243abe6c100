"""Fixtures for the ledger's tests."""

import contextlib
import sqlite3

import pytest

from ptl.utils.pbs_allocation import Ledger


class Clock:
    now = 1_900_000_000

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def ledger(tmp_path, clock):
    with Ledger(tmp_path / "ledger.db", clock=clock) as opened:
        yield opened


@pytest.fixture
def dump():
    """Return a function that gives a ledger file's whole content."""

    def read(path):
        with contextlib.closing(sqlite3.connect(path)) as db:
            return list(db.iterdump())

    return read
