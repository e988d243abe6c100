"""The manual: its links, its reference, and the examples on its first pages."""

import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("doc/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_each_page_once_by_kind():
    table = (ROOT / "README.md").read_text().partition("## The manual")[2]
    assert sorted(ROOT / path for path in re.findall(r"\]\((.*?)\)", table)) == PAGES[1:]
    kinds = re.findall(r"^\| (\S+) \| \[", table, re.MULTILINE)
    assert kinds == ["Tutorial", "How-to", "Reference", "Design"]


def test_the_reference_is_up_to_date():
    made = subprocess.check_output([sys.executable, ROOT / "doc/make_reference.py"], text=True)
    assert made == (ROOT / "doc/reference.md").read_text()


def test_the_reference_leaves_nothing_out():
    text = (ROOT / "doc/reference.md").read_text()
    facades = [*ROOT.glob("ptl/[lu]*/pbs_*.py"), *ROOT.glob("ptl/utils/plugins/ptl_*.py")]
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in facades]
    exports = {name: getattr(m, name) for m in map(import_module, modules) for name in m.__all__}
    assert exports.keys() <= set(re.findall(r"(?:`|### )(\w+)", text))

    # A class's members, and the fields that only an instance shows, are under it or under a base.
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^##|\Z)", text, re.DOTALL | re.MULTILINE))
    sections = dict(re.findall(r"^\| `(\w+)` \|(.*)", text, re.MULTILINE)) | sections
    released = json.loads((ROOT / "tests/unit/api/released.json").read_text())
    missing = []
    for name, kind in exports.items():
        ours = [base for base in getattr(kind, "__mro__", ()) if base.__module__.startswith("ptl.")]
        members = {member for base in ours for member in vars(base)}
        members |= {key.partition(".")[2] for key in released if key.startswith(f"{name}.")}
        listed = re.findall(r"`(\w+)", "".join(sections.get(base.__name__, "") for base in ours))
        missing += [f"{name}.{member}" for member in members - set(listed) if member[0] != "_"]
    assert not missing


def test_the_reference_says_what_each_thing_is():
    assert not re.findall(r".*\|  \|$", (ROOT / "doc/reference.md").read_text(), re.MULTILINE)


def test_the_examples_pass(tmp_path):
    text = "".join((ROOT / name).read_text() for name in ("README.md", "doc/api.md"))
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (tmp_path / "pbs_manual.py").write_text("\n\n".join(blocks))
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox", "--strict"]
    subprocess.run([*command, "-f", "pbs_manual.py"], cwd=tmp_path, check=True)
    summary = json.loads((tmp_path / "ptl_test_results.json").read_text())["test_summary"]
    assert summary["1"]["result_summary"]["succeeded"] == len(blocks)
