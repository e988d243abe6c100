"""What the sandbox takes for granted about PBS's logs is borne out by the recording."""

import re

import pytest
from differential import recording

from ptl.lib.hosts.partial import Coverage
from ptl.sandbox.written import hook_text, kinds
from ptl.sandbox.written.pbs_words import PBS_WORDS


def recorded(folder, part):
    seen = (answer["seen"] for _, answer in recording.read("logs"))
    return [line for logs in seen for log in logs if folder in log for line in logs[log][part]]


@pytest.mark.parametrize("folder", kinds.SIGNS)
def test_each_kind_that_decides_a_verdict_is_compared(folder):
    text, levels = "\n".join(recorded(folder, "known")), kinds.SIGNS[folder]
    signs = [sign for level in levels if level >= Coverage.ALWAYS for sign in levels[level]]
    assert [sign for sign in signs if not re.search(sign, text)] == []


def test_no_word_of_pbs_is_taken_for_a_hooks():
    lines = [line for line in recorded("logs", "others") if re.match(r"\w{4};", line)]
    # The stories' hook is not PBS's, and the letters of a hexadecimal number are no word.
    text = re.sub(r"okapi|qmgr_hookN|(?i:\b(0x)?(?=[a-f]*\d)[\da-f]+\b)", "", " ".join(lines))
    assert {word for word in hook_text.words(text) if f" {word}" not in PBS_WORDS} == set()
