"""``--daemon-env`` and ``--wrap``."""

import json
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.bin import pbs_benchpress, pbs_lab
from ptl.lib.core.errors import ClusterError
from ptl.utils.analysis.comparing.conditions import differences
from ptl.utils.analysis.comparing.results import _conditions
from ptl.utils.clusters.private.build.launching import Launching, wrapper
from ptl.utils.runner.settings import Settings

WORDS = st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\0=")), min_size=1)


@given(WORDS)
def test_a_command_is_split_as_a_shell_would(words):
    assert wrapper(f"mom={shlex.join(words)}") == ("mom", words)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--daemon-env", "A"], "expected NAME=VALUE"),
        (["--daemon-env", "A B=1"], "expected NAME=VALUE"),
        (["--daemon-env", "A=1\nB=2"], "one line"),
        (["--daemon-env", "A=" + "x" * 4000], "at most 4000 bytes"),
        (["--daemon-env", "ASAN_OPTIONS=log_path=/x"], "no report would reach PTL"),
        (["--wrap", "sched=valgrind --log-file=x"], "no report would reach PTL"),
        (["--wrap", "scheduler=valgrind"], "not one of server, sched, mom, comm"),
        (["--wrap", "sched="], "names no command"),
        (["--wrap", "sched=a 'b"], "No closing quotation"),
    ],
)
def test_bad_values_are_refused(args, said, capsys):
    assert pbs_benchpress.main([*args, "--dry-run"]) == 2
    assert said in capsys.readouterr().err
    with pytest.raises(SystemExit):
        pbs_lab.main(["up", *args])
    assert said in capsys.readouterr().err


def test_they_are_for_private_clusters(capsys):
    assert pbs_benchpress.main(["--wrap", "mom=env", "--cluster", "sandbox", "--dry-run"]) == 2
    assert "--wrap is for --cluster private" in capsys.readouterr().err


def test_a_missing_wrapper_is_named():
    with pytest.raises(ClusterError, match="--wrap mom: there is no program no-such-tool"):
        Launching([], ["mom=no-such-tool -q"])


def test_the_stand_in_passes_text_on_unchanged(tmp_path):
    odd = "a 'b' \"$(false)\" \\n %s"
    (real := tmp_path / "p b/sbin/pbs_mom").parent.mkdir(parents=True)
    real.write_text('#!/bin/sh\nprintf "%s|" "$WORD" "$@"\n')
    real.chmod(0o755)
    script = Launching([], [f"mom=env {shlex.quote(f'WORD={odd}')}"]).script(f"{tmp_path}/p b")
    subprocess.run(["bash", "-ec", "\n".join(script)], check=True)
    assert subprocess.check_output([real, "-d", odd], text=True) == f"{odd}|-d|{odd}|"


def test_they_are_in_the_rerun_command_and_make_runs_unlike():
    def conditions(**given):
        return _conditions({"cluster_args": Settings(cluster="private", **given).cluster_args})

    settings = Settings(daemon_env=["B=1", "A=1", "B=2"], wrap=["sched=valgrind -q"])
    assert shlex.join(settings.rerun_command("/a.py", "T")).endswith(
        " --daemon-env A=1 --daemon-env B=2 --wrap 'sched=valgrind -q' -f /a.py -t T"
    )
    for one in ({"wrap": ["sched=valgrind -q"]}, {"daemon_env": ["A=1"]}):
        assert [d.matters for d in differences(conditions(), conditions(**one), False)] == [True]
    pair = conditions(daemon_env=["A=1", "B=2"]), conditions(daemon_env=["B=2", "A=1"])
    assert not differences(*pair, False)


def test_they_hold_however_a_daemon_is_started(installed, benchpress, tmp_path):
    suite = """
        class TestStarts(PBSTestSuite):
            def check(self):
                for daemon in (self.server, self.scheduler, self.mom, self.comm):
                    path = f"/proc/{daemon.get_pid()}/environ"
                    found = self.du.cat(daemon.hostname, path, sudo=True)["out"][0].split("\\0")
                    self.assertIn("WORD=a 'b'", found)
                    self.assertEqual("WRAPPED=1" in found, daemon is self.scheduler)

            def test_starts(self):
                self.check()
                for daemon in (self.server, self.scheduler, self.mom, self.comm):
                    daemon.restart()
                self.check()
                PBSInitServices().restart()
                self.check()

            def test_hook(self):
                body = "import os, pbs; pbs.logmsg(pbs.LOG_DEBUG, 'word ' + os.environ['WORD'])"
                self.server.create_import_hook("h", {"event": "queuejob"}, body)
                self.server.submit(Job(TEST_USER))
                self.server.log_match("word a 'b'")
    """
    flags = ["--daemon-env", "WORD=a 'b'", "--wrap", "sched=env WRAPPED=1"]
    out, results = benchpress(suite, *flags)
    assert [each["status"] for each in results.values()] == ["PASS", "PASS"], out

    def build():
        return json.loads((tmp_path / "run/ptl_test_results.json").read_text())["build"]

    wrapped = build()
    benchpress("class T(PBSTestSuite):\n  def test(self): pass", "--clock", "real")
    assert wrapped == build()
    assert wrapped["path"] == installed.pbs_exec and wrapped["version"] and wrapped["hash"]
