"""Suites type-check, under mypy and under pyright, and a suite's mistakes are found."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SUITES = ["examples", "tests/functional"]
#: The pages whose Python blocks make up suites.
PAGES = ["README.md", "doc/tutorial.md", "doc/api.md"]
#: Each would pass if PTL gave a checker ``Any``.
MISTAKES = [
    "self.server.sumbit(Job())",
    "self.server.expect(JOB, {}, ident='1')",
    "self.server.log_match('Job Run', allmatch='yes')",
    "self.moms.values()[0].submit",
    "self.moms['host'].server.sumbit",
    "self.servers['host'].sumbit",
    "self.comms['host'].submit",
    "self.scheds['default'].server.sumbit",
    "self.du.run_command",
    "Job(TEST_USER).set_sleep(5)",
    "print(ATTR_nothing)",
]
HEAD = "from ptl.utils.pbs_testsuite import *\nclass Wrong(PBSTestSuite):\n def test(self):\n"
CHECKERS = {
    "mypy": ["--config-file=", "--check-untyped-defs", "--follow-imports=silent"],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_only_the_mistakes_are_errors(tmp_path, checker):
    text = "".join((ROOT / page).read_text() for page in PAGES)
    manual, wrong = tmp_path / "manual.py", tmp_path / "wrong.py"
    manual.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)))
    wrong.write_text(HEAD + "".join(f"  {line}\n" for line in MISTAKES))
    # pyright's launcher would otherwise ask PyPI for a newer version.
    env = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1", "MYPY_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-m", checker, *CHECKERS[checker], *SUITES, manual, wrong]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)
    errors = set(re.findall(r"(\w+)\.py:(\d+)\S* (?:- )?error", done.stdout))
    lines = (HEAD.count("\n") + 1 + place for place in range(len(MISTAKES)))
    assert errors == {("wrong", str(line)) for line in lines}, done.stdout + done.stderr
