"""``pbs_snapshot``, on a stand-in for PBS whose commands note how they were called."""

import json
import os
import time

import pytest

from ptl.bin import pbs_stat
from ptl.bin.pbs_snapshot import main
from ptl.lib.core import snapshots
from ptl.lib.hosts.archived import members
from ptl.lib.hosts.local import LocalHost
from ptl.utils.pbs_snaputils import PBSSnapUtils
from ptl.utils.snapshot import contents

COMMAND = """#!/bin/sh
echo "${{0##*/}} $*" >>{root}/calls
[ ! -e {root}/down ] || {{ echo "cannot connect to server" >&2; exit 1; }}
case "${{0##*/}} $*" in
"qstat -Bf") printf 'Server: head\\n    managers = root@*,nosuchuser@*\\n' ;;
"qstat -tf") echo "qstat: out of memory" >&2; exit 1 ;;
"qmgr -c list sched") printf 'Sched default\\n    state = idle\\n\\nSched two\\n' ;
    echo '    sched_priv = {root}/elsewhere' ;;
pbsnodes*) echo "pbsnodes: Server has no node list" >&2; exit 1 ;;
esac
"""


def day(ago):
    return time.strftime("%Y%m%d", time.localtime(time.time() - ago * 86400))


@pytest.fixture
def root(tmp_path, monkeypatch):
    files = {
        "pbs.conf": f"PBS_EXEC={tmp_path}\nPBS_HOME={tmp_path}/home\nPBS_START_SERVER=1\n",
        **{f"bin/{name}": COMMAND for name in ("qstat", "qmgr", "pbsnodes", "pbs_rstat")},
        "home/pbs_environment": "TZ=Asia/Kolkata\n",
        "home/server_priv/db_password": "secret",
        "home/server_priv/resourcedef": "",
        "home/sched_priv/sched_config": "",
        "elsewhere/usage": "",
        **{f"home/server_priv/accounting/{day(ago)}": "" for ago in (0, 3, 40)},
        **{f"home/server_logs/{day(ago)}": "" for ago in (0, 3, 9)},
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(root=tmp_path))
        (tmp_path / name).chmod(0o755)
    (tmp_path / "out").mkdir()
    monkeypatch.setenv("PBS_CONF_FILE", str(tmp_path / "pbs.conf"))
    key = snapshots.PBS_ENVIRONMENT
    monkeypatch.setattr(contents, "SYSTEM", {key: contents.SYSTEM[key]})
    return tmp_path


def taken(root, capsys, *flags):
    assert main(["-o", str(root / "out"), *flags]) == 0
    path = capsys.readouterr().out.removeprefix("Snapshot available at: ").strip()
    assert os.stat(path).st_mode & 0o777 == 0o600
    assert not list((root / "out").glob(".*"))
    return {name: data.decode() for name, data in members(path, bool)}


def test_it_holds_what_a_clone_needs_and_only_reads(root, capsys):
    def state():
        return {path: path.stat().st_ctime_ns for path in (root / "home").rglob("*")}

    before, files = state(), taken(root, capsys)
    assert state() == before
    for call in (root / "calls").read_text().splitlines():
        program, *words = call.split()
        assert program != "qmgr" or words[1] in ("list", "print")
        assert program != "pbsnodes" or set(words[0].partition("F")[0]) <= set("-avSj")
    assert {"sched_priv/sched_config", "sched_priv_two/usage", "pbs.conf", "ctime"} <= files.keys()
    assert {name for name in files if name[-8:].isdecimal()} == {
        f"{folder}/{day(ago)}"
        for folder in ("server_logs", "server_priv/accounting")
        for ago in (0, 3)
    }
    assert "server_priv/db_password" not in files
    assert json.loads(files["site.json"]) == {
        "version": 1,
        "timezone": "Asia/Kolkata",
        "utc_offset": 19800,
        "users": {"root": LocalHost("here").run(["id", "-Gn", "root"]).out[0].split()},
    }
    # An empty file means that there are none, which a failure does not show.
    assert (files["node/pbsnodes_va.out"], files.get("job/qstat_tf.out")) == ("", None)
    assert "job/qstat_tf.out: qstat: out of memory" in files["left_out.txt"]


def test_basic_has_logs_only_if_asked(root, capsys):
    files = taken(root, capsys, "--basic", "--accounting-logs=1")
    assert [name for name in files if name[-8:].isdecimal()] == [f"server_priv/accounting/{day(0)}"]
    assert not {"site.json", "server/qmgr_ps.out"} & files.keys()


def test_a_server_that_is_down_leaves_its_files(root, capsys):
    (root / "down").touch()
    files = taken(root, capsys, "--obfuscate")
    assert "sched_priv/sched_config" in files
    assert "server/qstat_Bf.out" not in files
    assert "what the original lacked" in files["left_out.txt"]


def test_the_library_packs_at_the_end_and_overwrites_nothing(root):
    paths = []
    for _ in range(2):
        with PBSSnapUtils(root / "out", create_tar=True) as snapshot:
            paths.append(snapshot.capture_pbs_conf())
    assert sorted(map(str, (root / "out").iterdir())) == sorted(set(paths))
    assert [name for name, _ in members(paths[1], bool)] == ["ctime", "pbs.conf"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "name a folder"),
        ("-o /no/such", "no folder /no/such"),
        ("-o . --daemon-logs=-1", "not a number of days"),
        ("-o . --obfuscate --map pbs_snapshot.log", "a folder or the log"),
        ("-o . --obfuscate --map /", "a folder or the log"),
        ("-o . --map m", "--map needs"),
        ("-o . --additional-hosts a/b", "not a host's name"),
        ("--obf-snap . --basic", "captures nothing"),
        ("--obf-snap . -o .", "inside the snapshot"),
    ],
)
def test_bad_usage_is_explained(flags, said, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(flags.split())
    assert said in capsys.readouterr().err


def test_a_folder_that_cant_be_written_is_refused_before_the_work(root, capsys, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != root)  # root may write anywhere
    with pytest.raises(SystemExit, match="2"):
        main(["-o", str(root / "out"), "--obfuscate", "--map", str(root / "map")])
    assert f"may not write in the folder {root}\n" in capsys.readouterr().err


def test_daemon_logs_that_obfuscation_would_drop_are_warned_of(root, capsys):
    for flags in ([], ["--daemon-logs=2"]):
        assert main(["-o", str(root / "out"), "--basic", "--obfuscate", *flags]) == 0
        assert ("an obfuscated snapshot has none" in capsys.readouterr().err) == bool(flags)


def test_a_report_on_a_server_that_is_down_fails(root, capsys):
    (root / "down").touch()
    assert pbs_stat.main(["--report"]) == 3
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("cannot connect")) == ("", 1)


def test_a_host_without_pbs_is_named(root, capsys):
    (root / "pbs.conf").unlink()
    assert main(["-o", str(root / "out")]) == 3
    assert "cannot read" in capsys.readouterr().err
