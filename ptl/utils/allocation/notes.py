"""What the hooks and the sweep leave for one another in the ledger's file. None of it is money."""

from __future__ import annotations

import json
from sqlite3 import Connection
from typing import Any

from .pricing import Usage
from .records import Hold

#: When hooks were first installed, if they still are.
BOUND = "bound"
#: The accounting file that the sweep has come to, and the offset in it.
CURSOR = "cursor"
#: Since when a hook has been waiting for the sweep to hold an array, and to start a new cycle.
CUT_SHORT = "cut short"


def get(db: Connection, name: str) -> Any:
    """Return a note, or None."""
    row = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else None


def put(db: Connection, name: str, value: object) -> None:
    """Write a note."""
    db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))


def keep_plan(db: Connection, hold: Hold, usage: Usage) -> None:
    """Keep what a hold was made for, which may be more than its job asks for."""
    db.execute("REPLACE INTO plans VALUES (?, ?, ?)", (hold.job, hold.id, json.dumps(usage)))


def plan(db: Connection, job: str) -> Usage | None:
    """Return what a job's hold was made for, if that was kept."""
    row = db.execute(
        "SELECT usage FROM plans JOIN holds ON id = hold WHERE plans.job = ?", (job,)
    ).fetchone()
    return Usage(*json.loads(row[0])) if row else None


def keep_need(db: Connection, job: str, asked: int, needed: int) -> None:
    """Note that a job whose request costs ``asked`` was placed where it would cost ``needed``."""
    db.execute("REPLACE INTO needs VALUES (?, ?, ?)", (job, asked, needed))


def watch(db: Connection, project: str, cost: int, *, held: bool) -> None:
    """Note a waiting job's cost, so that the hooks can tell when the funds pass it."""
    cheapest, dearest = before = watched(db, project)
    if held:
        cheapest = cost if cheapest is None else min(cheapest, cost)
    else:
        dearest = cost if dearest is None else max(dearest, cost)
    if (cheapest, dearest) != before:
        db.execute("REPLACE INTO watches VALUES (?, ?, ?)", (project, cheapest, dearest))


def watched(db: Connection, project: str) -> tuple[int | None, int | None]:
    """Return the costs of a project's cheapest held job, and of its dearest that isn't held."""
    query = "SELECT cheapest, dearest FROM watches WHERE project = ?"
    return db.execute(query, (project,)).fetchone() or (None, None)
