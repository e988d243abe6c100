"""Packs the ledger's modules into one hook script."""

import ast
import hashlib
import os
import sys
from importlib import resources
from pathlib import Path
from string import Template

from ptl.lib.cluster.current import get_host

#: In the order in which they import one another.
_MODULES = (
    *("records", "pricing", "schema", "store", "books", "ledger"),
    *("notes", "requests", "hook"),
)
_FUTURE = "from __future__ import annotations"
_SWEEP = (
    "import sys; root = sys.argv.pop(1); root in sys.path or sys.path.insert(0, root); "
    "from ptl.utils.allocation.binding.sweep import main; main(*sys.argv[1:])"
)


def hook_script(path: str | os.PathLike[str]) -> str:
    """Return the hook for the ledger at ``path``: one file, for Python 3.6 or later."""
    return script(path, get_host().conf_file)


def script(path: str | os.PathLike[str], conf_file: str, proof: str | None = None) -> str:
    """Return the hook; or given a folder as ``proof``, one that only tests whether it can run."""
    package = resources.files("ptl.utils.allocation")
    sources = [(name, _plain((package / f"{name}.py").read_bytes())) for name in _MODULES]
    ledger, root = os.path.abspath(path), str(Path(__file__).parents[4])
    # -I, since the server's environment is set up for the server's Python.
    sweep = [sys.executable, "-I", "-B", "-c", _SWEEP, root, ledger, conf_file]
    values = {"ledger": ascii(ledger), "sweep": ascii(sweep), "sources": ascii(sources)}
    edition = hashlib.sha256(repr(values).encode()).hexdigest()[:16]
    template = Template((package / "templates" / "hook.py.txt").read_text("utf-8"))
    return template.substitute(values, edition=edition, proof=ascii(proof))


def _plain(source: bytes) -> str:
    """Put ``object`` for every annotation, which Python 3.6 would evaluate."""
    lines = source.splitlines(keepends=True)
    found = [
        annotation
        for node in ast.walk(ast.parse(source))
        if (annotation := getattr(node, "annotation", None) or getattr(node, "returns", None))
    ]
    for each in sorted(found, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        first, last = each.lineno - 1, each.end_lineno - 1
        text = lines[first][: each.col_offset] + b"object" + lines[last][each.end_col_offset :]
        lines[first : last + 1] = [text]
    return b"".join(lines).decode().replace(_FUTURE, "")
