"""``pbs_config``'s usage errors, and what it plans to do to accounts."""

import pytest

from ptl.bin.pbs_config import main
from ptl.lib.hosts.base import Result
from ptl.utils.clusters import accounts
from ptl.utils.suite import admin


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([], "one of the arguments"),
        (["--make-ug", "--check-ug"], "not allowed with"),
        (["--make-ug", "--force"], "--force does not go with --make-ug"),
        (["--restore", "f", "--mom"], "--mom does not go with --restore"),
        (["--save", "f", "--mom"], "--mom does not go with --save"),
        (["--vnodify"], "needs -N"),
        (["--vnodify", "-N", "0"], "above 0"),
        (["--vnodify", "-N", "1", "-a", "ncpus"], "NAME=VALUE"),
        (["--revert-config", "--del-hooks", "perhaps"], "neither y nor n"),
    ],
)
def test_bad_usage_is_named(capsys, argv, cause):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("data", [b"", b"set server x=1", b"\xff\xfe", b'{"format": "other"}'])
def test_a_file_that_is_no_saved_configuration_is_named(here, tmp_path, capsys, data):
    (tmp_path / "file").write_bytes(data)
    assert main(["--restore", str(tmp_path / "file")]) == 2
    assert f"pbs_config: {tmp_path}/file: " in capsys.readouterr().err


def test_a_failed_save_leaves_the_old_file(here, tmp_path, capsys):
    (tmp_path / "saved").write_text("old")
    assert main(["--save", str(tmp_path / "saved")]) == 3
    assert "No PBS on here" in capsys.readouterr().err
    assert (tmp_path / "saved").read_text() == "old"


def test_roles_come_from_what_each_host_starts(here, tmp_path):
    (tmp_path / "a").write_text("PBS_SERVER=head:15001\nPBS_START_MOM=1\nPBS_START_COMM=0\n")
    roles = admin.roles_of([f"n1@{tmp_path}/a"])
    assert (roles["servers"], roles["moms"], roles["comms"]) == ("head", f"n1@{tmp_path}/a", "")


@pytest.fixture
def commands(here, monkeypatch):
    """A host where ``pbsuser1`` is in too few groups, and ``ann`` has ``pbsuser``'s number."""
    uid = int(accounts.TEST_USERS[0])
    answers = {
        "getent passwd": f"ann:x:{uid}:1::/home/ann:\npbsuser1:x:7:1900::/home/pbsuser1:\n",
        "getent group": "tstgrp00:x:1900:\n",
        "id -Gn": "tstgrp00 tstgrp01\n",
        "ls -d": "/home/pbsuser1\n",
    }
    changes = []

    def run(argv, user=None, **_):
        if user == "root":
            changes.append(" ".join(argv))
        return Result(0, answers.get(" ".join(argv[:2]), "").encode(), b"")

    monkeypatch.setattr(here, "run", run)
    return changes


def test_check_reports_and_changes_nothing(commands, capsys):
    assert main(["--check-ug"]) == 1
    report = capsys.readouterr().out
    assert "user pbsuser is missing" in report and "group tstgrp00" not in report
    assert "pbsuser1 is in tstgrp00, tstgrp01, and needs tstgrp00, tstgrp01, tstgrp02" in report
    assert commands == []


def test_make_adds_what_is_missing_and_takes_nobodys_number(commands):
    assert main(["--make-ug"]) == 0
    assert "useradd -m -d /home/pbsuser -s /bin/bash -g tstgrp00 -G tstgrp00 pbsuser" in commands
    assert [line for line in commands if line.endswith(" pbsuser1")] == [
        "usermod -a -g tstgrp00 -G tstgrp00,tstgrp01,tstgrp02 pbsuser1"
    ]


def test_delete_touches_only_test_accounts(commands):
    assert main(["--del-ug"]) == 0
    assert commands == ["userdel -r pbsuser1", "groupdel tstgrp00"]
