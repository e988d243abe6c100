"""Reads the server's accounting log: all of it from some time on, or only what is new."""

import json
from collections.abc import Callable, Iterator

from ptl.lib.formats.accounting import Record, parse_fields, parse_records
from ptl.lib.formats.logs import day_name
from ptl.utils.allocation import notes
from ptl.utils.allocation.binding.charging import charge_runs
from ptl.utils.allocation.binding.repairs import Repairs
from ptl.utils.allocation.binding.server import Server
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.analysis.lives.follow import Lives

#: The records that a later run's charge can't depend on.
_IDLE = "QLBYUKky"
_STRAY = 16


def lines_since(server: Server, since: int) -> Iterator[str]:
    """Yield the log from the day on which the first run began that was not over at ``since``."""
    day = first = day_name(since)
    for lines, _, _ in server.accounting(day):
        for record in parse_records(line for line in lines if ";E;" in line or ";R;" in line):
            if record.time >= since and (start := record.number("start")):
                first = min(first, day_name(start))
    for lines, _, _ in server.accounting(first):
        yield from lines


def unreadable_into(repairs: Repairs) -> Callable[[str], None]:
    """Return what notes, as one problem, the lines that are no records."""
    first: list[str] = []
    count = place = 0

    def note(line: str) -> None:
        nonlocal count, place
        # PBS writes stray bytes, line breaks among them, when it suspends a job with no usage yet.
        if len(line) < _STRAY and not (line.isascii() and line.isprintable()):
            return
        if not first:
            first.append(line[:80])
            place = len(repairs.problems)
        count += 1
        problem = f"{count} lines are not accounting records; the first is {first[0]!r}"
        repairs.problems[place : place + 1] = [problem]

    return note


def charge_news(ledger: Ledger, server: Server, repairs: Repairs) -> None:
    """Charge the runs that have ended since the last call.

    The ledger keeps its place in the log, and the records of the jobs that had started but not
    left by then. A call that is killed is simply done again.
    """
    with ledger.transaction(write=False) as db:
        since, cursor = notes.get(db, notes.BOUND), notes.get(db, notes.CURSOR)
    for lines, day, offset in server.accounting(*cursor):
        news = [r for r in parse_records(lines, unreadable_into(repairs)) if r.type not in _IDLE]
        names = [(name,) for name in {record.id for record in news}]
        with ledger.transaction(write=False) as db:
            query = "SELECT id, record FROM records WHERE job = ?"
            kept = sorted(row for name in names for row in db.execute(query, name))
        lives = Lives()
        records = [*(_loaded(text) for _, text in kept), *news]
        left = [job for record in records for job in lives.take(record)]
        unfinished = lives.finish()
        charge_runs(ledger, [*left, *unfinished], since, repairs)
        started = {job.id for job in unfinished if job.runs}
        with ledger.transaction() as db:
            over = [name for name in names if name[0] not in started]
            db.executemany("DELETE FROM records WHERE job = ?", over)
            db.executemany(
                "INSERT INTO records VALUES (NULL, ?, ?)",
                [
                    (r.id, json.dumps([r.time, r.type, r.id, r.message]))
                    for r in news
                    if r.id in started
                ],
            )
            notes.put(db, notes.CURSOR, [day, offset])


def _loaded(text: str) -> Record:
    when, kind, job, message = json.loads(text)
    return Record(when, kind, job, message, *parse_fields(message))
