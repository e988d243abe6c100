"""Comparing what PBS showed with what the sandbox did."""

import collections
import difflib
from dataclasses import dataclass, field

#: Stands, in what the sandbox showed, for a part that it says it can't tell.
SKIPPED = "(not modelled)"


def differences(real, model, path=""):
    """Yield each place where the two differ. A list that ends in ``SKIPPED`` may stop there.

    A dict that has it for a key may lack other keys.
    """
    if model == SKIPPED or repr(real) == repr(model):
        return
    if isinstance(real, dict) and isinstance(model, dict):
        for key in model if SKIPPED in model else {**real, **model}:
            pair = (each.get(key, "(absent)") for each in (real, model))
            yield from differences(*pair, f"{path}/{key}")
    elif isinstance(real, list) and isinstance(model, list) and _in_step(real, model):
        for index, pair in enumerate(zip(real, model, strict=False)):
            yield from differences(*pair, f"{path}/{index}")
    else:
        rows = list(difflib.unified_diff(_lines(real), _lines(model), n=0, lineterm=""))[2:]
        names = {"-": "    PBS      ", "+": "    sandbox  "}
        yield "\n".join([f"  {path}", *(names[row[0]] + row[1:] for row in rows if row[0] != "@")])


def _in_step(real, model):
    return len(real) == len(model) or (len(real) > len(model) and model[-1:] == [SKIPPED])


def _lines(value):
    parts = value.split("\n") if isinstance(value, str) else value
    return list(map(repr, parts)) if isinstance(parts, list) and parts else [repr(value)]


def _holds_skip(seen):
    parts = seen.values() if isinstance(seen, dict) else seen if isinstance(seen, list) else ()
    return seen == SKIPPED or any(map(_holds_skip, parts))


@dataclass
class Tally:
    """Counts cases, and their probes: the items of what was seen."""

    cases: int = 0
    whole: int = 0
    wrong: int = 0
    probes: int = 0
    compared: int = 0
    gaps: collections.Counter = field(default_factory=collections.Counter)

    def add(self, real, model):
        """Count a case from both sides' answers, and return its disagreements."""
        found = [f"  fault: {fault}" for fault in real["faults"] + model["faults"]]
        found = found or list(differences(real["seen"], model["seen"]))
        items = model["seen"].values() if isinstance(model["seen"], dict) else model["seen"]
        self.cases += 1
        self.whole += not _holds_skip(model["seen"])
        self.wrong += bool(found)
        self.probes += len(real["seen"] or ())
        self.compared += 0 if items == SKIPPED else sum(not _holds_skip(i) for i in items or ())
        self.gaps.update(set(model["gaps"]))
        return found

    def __str__(self):
        rows = [f"{count:6}  {gap}" for gap, count in self.gaps.most_common(15)]
        rows.append(
            f"{self.cases} cases: {self.wrong} disagree, {self.whole} were compared whole; "
            f"{self.compared} of {self.probes} probes compared, the rest not modelled"
        )
        return "\n".join(rows)
