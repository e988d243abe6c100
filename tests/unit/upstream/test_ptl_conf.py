"""``/etc/ptl.conf`` and its variables."""

import contextlib
import os
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ptl.lib.hosts.base import Host
from ptl.lib.hosts.local import LocalHost
from ptl.lib.ptl_config import PtlConfig
from ptl.lib.ptl_object import PBSObject
from ptl.lib.shell.commands import Commands
from ptl.utils.pbs_dshutils import DshUtils, PbsConfigError


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"]})
    monkeypatch.setattr(PBSObject, "ptl_conf", dict(PBSObject.ptl_conf))
    for owner, name in ((Host, "sudo"), (Commands, "sudo_cmd"), (Commands, "rsh_cmd")):
        monkeypatch.setattr(owner, name, getattr(owner, name))

    def configure(text, **variables):
        (path := tmp_path / "ptl.conf").write_bytes(text.encode("utf-8", "surrogatepass"))
        os.environ.update(variables, PTL_CONF_FILE=str(path))
        return PtlConfig()

    return configure


def test_the_environment_wins_over_a_file_as_people_save_it(configure):
    text = "\ufeff# ours\r\n\r\nptl_max_attempts = 7 # few\r\nexport PTL_RSH_CMD='ssh\xa0-q'\r\n"
    configure(text + "PTL_ATTEMPT_INTERVAL=9\nPTL_UPDATE_ATTRIBUTES=No", PTL_EXPECT_INTERVAL="2")
    wanted = {"max_attempts": 7, "attempt_interval": 2.0, "update_attributes": False}
    assert (PBSObject.ptl_conf, DshUtils().rsh_cmd) == (wanted, ["ssh", "-q"])


def test_ptl_changes_user_with_the_sites_command(configure):
    configure("PTL_SUDO_CMD=echo 'a b'")
    assert LocalHost("here").run(["id"], user="somebody").out == ["a b -n -H -u somebody -- id"]


def test_children_need_no_file(configure, tmp_path):
    configure("PTL_MAX_ATTEMPTS=7").export()
    (tmp_path / "ptl.conf").unlink()
    assert PtlConfig().options == {"PTL_MAX_ATTEMPTS": "7"}
    with pytest.raises(PbsConfigError, match=r"cannot read .*ptl\.conf"):
        PtlConfig(str(tmp_path / "ptl.conf"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("PTL_MAX_ATEMPTS=1", "did you mean 'PTL_MAX_ATTEMPTS'?"),
        ("PTL_MAX_ATTEMPTS=0", "must be a whole number above 0, not '0'"),
        ("PTL_ATTEMPT_INTERVAL=0,5", "must be seconds"),
        ("PTL_ATTEMPT_INTERVAL=nan", "must be seconds"),
        ("PTL_SUDO_CMD=", "must be a command"),
        ("PTL_SUDO_CMD='sudo", "a quotation is not closed"),
        ("PTL_MAX_ATTEMPTS 3", "is not NAME=value"),
    ],
)
def test_a_wrong_line_is_named_and_nothing_is_set(configure, line, words):
    with pytest.raises(PbsConfigError, match=f"line 2: .*{re.escape(words)}"):
        configure(f"PTL_UPDATE_ATTRIBUTES=no\n{line}")
    assert PBSObject.ptl_conf["update_attributes"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.sampled_from(["", "PTL_MAX_ATTEMPTS=", "PTL_RSH_CMD="]), st.text())
def test_any_text_is_read_or_refused(configure, start, text):
    with contextlib.suppress(PbsConfigError):
        assert all(name.startswith("PTL_") for name in configure(start + text).options)
