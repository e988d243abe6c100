"""The manual: its links, its reference, and the examples on its first pages."""

import json
import re
import subprocess
import sys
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


def test_the_examples_pass(tmp_path):
    text = "".join((ROOT / name).read_text() for name in ("README.md", "doc/api.md"))
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (tmp_path / "pbs_manual.py").write_text("\n\n".join(blocks))
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox", "--strict"]
    subprocess.run([*command, "-f", "pbs_manual.py"], cwd=tmp_path, check=True)
    summary = json.loads((tmp_path / "ptl_test_results.json").read_text())["test_summary"]
    assert summary["1"]["result_summary"]["succeeded"] == len(blocks)
