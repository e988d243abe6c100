"""What PTL does to PBS unasked is named, documented and on record."""

import logging
import re
from pathlib import Path

import pytest

from ptl.lib.cluster import interventions
from ptl.lib.cluster.current import current
from ptl.lib.core.errors import ClusterError


def test_the_manual_lists_each_one_and_whether_it_warns():
    text = (Path(__file__).parents[3] / "doc/interventions.md").read_text()
    rows = re.findall(r"^\| `([\w-]+)` \|.*?( Yes \|)?$", text, re.MULTILINE)
    listed = {name: bool(warns) for name, warns in rows}
    assert listed == {each.name: bool(each.hides) for each in interventions.ALL}


def test_one_is_logged_unless_the_suite_does_without(context, caplog):
    caplog.set_level(logging.INFO)
    assert context.intervene(interventions.WAKE_MOM, "pbs_mom on h1")
    context.run.unwanted.add(interventions.NUDGES)
    assert not context.intervene(interventions.WAKE_MOM, "pbs_mom on h2")
    (line,) = caplog.messages
    assert line.startswith("intervention: pbs_mom on h1") and line.endswith("(wake-mom)")


def test_a_misspelt_name_is_refused(context):
    context.options.params["no-interventions"] = "nudges:wake-mum"
    with pytest.raises(ClusterError, match=r"no 'wake-mum'.* wake-mom"):
        current().open()
