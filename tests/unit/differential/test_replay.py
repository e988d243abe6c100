"""The sandbox shows what OpenPBS 23.06.06 showed for each recorded case, or says that it can't."""

import json

import pytest
from differential import recording
from differential.comparing import SKIPPED, Tally, differences
from differential.observers import Observer


@pytest.mark.parametrize("name", sorted(path.stem for path in recording.FOLDER.glob("*.jsonl")))
def test_replay(name):
    topic, tally, report = recording.topic(name), Tally(), []
    with Observer("sandbox", topic) as sandbox:
        for case, real in recording.read(name):
            if found := tally.add(real, sandbox.observe(case)):
                report += [f"case {json.dumps(case)}", *found]
    if report:
        pytest.fail("\n".join(report), pytrace=False)
    assert tally.compared / tally.probes >= getattr(topic, "LEAST_COMPARED", 0.5), str(tally)


@pytest.mark.parametrize(
    "real, model, agree",
    [
        ({"a": 1, "b": [2, 3]}, {"b": [2, 3], "a": 1}, True),
        ({"a": 1, "b": 2}, {"a": SKIPPED, "b": 2}, True),
        ([1, 2, 3], [1, SKIPPED], True),
        ([1, 2, 3], [0, SKIPPED], False),
        ([1, 2, 3], [1, 2], False),
        ([1], [1, 2, SKIPPED], False),
        ({"a": 1}, {}, False),
        ({"a": 1, SKIPPED: 1}, {SKIPPED: 1}, True),
        ({SKIPPED: 1}, {"a": 1, SKIPPED: 1}, False),
        ({}, {"a": 1}, False),
        ([1], [True], False),
        ("a\n", "a", False),
    ],
)
def test_only_what_is_skipped_may_differ(real, model, agree):
    assert (not list(differences(real, model))) is agree
