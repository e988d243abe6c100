"""Recordings: a line for each of a topic's cases, with what real PBS showed."""

import importlib
import json
from pathlib import Path

FOLDER = Path(__file__).with_name("recordings")


def topic(name):
    return importlib.import_module(f"differential.topics.{name}")


def write(name, pairs):
    lines = (
        json.dumps({"case": case, "seen": seen}, separators=(",", ":")) for case, seen in pairs
    )
    (FOLDER / f"{name}.jsonl").write_text("".join(f"{line}\n" for line in lines))


def read(name):
    """Yield each case, and PBS's answer as an ``Observer`` gave it."""
    for row in map(json.loads, (FOLDER / f"{name}.jsonl").read_text().splitlines()):
        yield row["case"], {"seen": row["seen"], "faults": []}
