"""What was released keeps working: names, signatures, defaults, values, fields and flags.

``released.json`` is ``pbs_surface.py``'s account of the first release, less what a class inherits
unchanged. Additions pass, so it is never made again: a failure here is mended in PTL.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
#: What else can do all that a kind does.
AS_GOOD = {
    "method": {"class method"},
    "read-only": {"property", "field", "class field"},
    "property": {"field", "class field"},
    "field": {"property", "class field"},
    "class field": {"property"},
}


def released():
    record = json.loads((HERE / "released.json").read_text())
    whole = dict(record)
    for name, (kind, *bases) in record.items():
        for base in bases if kind == "class" else ():
            for key, details in record.items():
                if key.startswith(f"{base}."):
                    whole.setdefault(name + key.removeprefix(base), details)
    return whole


def by_position(words):
    stars = (place for place, word in enumerate(words) if word.startswith("*"))
    return [word.partition("=")[0] for word in words[: next(stars, None)]]


def takes_every_call(old, new):
    """Return whether each call that fits the old parameters means the same with the new."""
    was, now = (dict(word.partition("=")[::2] for word in words) for words in (old, new))
    was.pop("*", None)
    before, after = by_position(old), by_position(new)
    return (
        (after if "*args" in was else after[: len(before)]) == before
        and all(name in now and default in ("", now[name]) for name, default in was.items())
        and all(default or name.startswith("*") for name, default in now.items() if name not in was)
    )


def still_serves(old, new):
    (kind, *was), (new_kind, *now) = old, new
    if new_kind != kind and new_kind not in AS_GOOD.get(kind, ()):
        return False
    if kind in ("function", "method", "class method"):
        return takes_every_call(was, now)
    return set(was) <= set(now)


def test_all_that_was_released_is_still_there(tmp_path):
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox"]
    subprocess.run([*command, "-f", HERE / "pbs_surface.py"], cwd=tmp_path, check=True)
    surface = json.loads((tmp_path / "surface.json").read_text())
    broken = []
    for name, old in released().items():
        new = surface.get(name, ["missing"])
        if not still_serves(old, new):
            lost, gained = [w for w in old if w not in new], [w for w in new if w not in old]
            broken.append(f"{name}: {lost or old} became {gained or new}")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("old", "new", "serves"),
    [
        ("method a b=1", "method a b=1 c=2", True),
        ("method a b=1", "method a=0 b=1 * c=2 **kwargs", True),
        ("method a * b=1", "method a c=2 b=1", True),
        ("method a b=1", "method a b=2", False),
        ("method a b=1", "method a b", False),
        ("method a b=1", "method a c=2 b=1", False),
        ("method a b=1", "method a * b=1", False),
        ("method a b=1", "method z b=1", False),
        ("method a", "method a b", False),
        ("method a", "method a * b", False),
        ("method a *args", "method a b=1 *args", False),
        ("method a **kwargs", "method a", False),
        ("method a", "field", False),
        ("read-only", "field", True),
        ("field", "property", True),
        ("field", "read-only", False),
        ("value 1", "value 2", False),
        ("exports A B", "exports A B C", True),
        ("exports A B", "exports A", False),
    ],
)
def test_only_growth_is_allowed(old, new, serves):
    assert still_serves(old.split(), new.split()) is serves
