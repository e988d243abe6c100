"""``--db-type html``: one page that needs no other file and no network."""

import base64
import hashlib
from pathlib import Path

import jinja2

from ptl.utils.runner.reports import common
from ptl.utils.runner.results.model import Run

_TEMPLATES = Path(__file__).with_name("templates")


def write(run: Run, path: Path) -> None:
    """Write the page, failures first. Its content policy lets no script run but its own."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_TEMPLATES / "report.js").read_text(encoding="utf-8")
    page = environment.get_template("report.html").render(
        run=run,
        results=sorted(
            run.results, key=lambda result: (not result.status.failed, not result.flaky)
        ),
        common=common,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    common.replace(path, page)
