"""The sandbox prints what OpenPBS 23.06.06 printed for the same commands."""

import difflib
import re
import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
transcript = runpy.run_path(str(HERE / "transcript.py"))

#: What differs from one run to the next on PBS itself: clocks, process ids, memory and paths.
MASKS = {
    r"\w{3} \w{3} [ \d]\d (at \d\d:\d\d|\d\d:\d\d:\d\d 202\d)": "DATE",
    r"\b1[7-9]\d{8}(\d{6})?\b": "EPOCH",
    r"\n\|    session_id = \d+": "",
    r"(session=|pid = )\d+": r"\1PID",
    r"(?<=STDIN ) +\d+(?= +1 +2 )": " PID",
    r"(resources_used\.v?mem ?= ?| mem=(?=\d+kb$))\d+kb": r"\1SIZE",
    r"(resources_used\.(walltime|cput|cpupercent) ?= ?)[\d:]+": r"\1TIME",
    r"\S+/qmgr_hook\w+": "TEMPORARY",
    r"(?<=out over )[\d:]+": "TIME",
    r"24681188kb|16777216kb": "MEMORY",
    r"\b(24|16)gb": "MEMORY",
    r'(\t{4}"(v?mem|walltime|cput|cpupercent)":\t)("\d+kb"|"[\d:]+"|\d+)': r"\1USED",
    r'(PBS_O_PATH(=|":\t"))[^,"]*': r"\1PATH",
}


def comparable(lines, root=None):
    text = "\n".join(lines)
    # Paths are longer in the sandbox, so the values that hold them are wrapped elsewhere.
    text = re.sub(
        r"^\|    (Variable_List|\w+_Path|jobdir) = .*(\n\|\t.*)*",
        lambda match: match[0].replace("\n|\t", ""),
        text,
        flags=re.MULTILINE,
    )
    if root:
        text = text.replace(f"{root}/hosts/headnode/pbs", "/var/spool/pbs").replace(root, "")
    for pattern, mask in MASKS.items():
        text = re.sub(pattern, mask, text, flags=re.MULTILINE)
    return text.splitlines()


@pytest.mark.parametrize("path", sorted(HERE.glob("transcripts/*.txt")), ids=lambda path: path.stem)
def test_replay(lab, path):
    steps = transcript["read"](path)
    assert any(step.printed for step in steps), "it has not been recorded"
    differences = []
    for step in steps:
        done = lab.shell(step.argv(), step.user)
        found = transcript["printed"](done.returncode, done.stdout, done.stderr)
        pair = comparable(step.printed), comparable(found, lab.layout.root)
        if diff := list(difflib.unified_diff(*pair, n=0, lineterm="")):
            differences += [f"{step.user}$ {step.command.splitlines()[0]}", *diff[2:]]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)
    assert Path(lab.layout.unmodelled).read_text() == ""
