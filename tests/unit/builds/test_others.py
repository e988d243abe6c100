"""The build under test is the one named."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.formats.builds.elf import linking
from ptl.utils.clusters.private.build.others import other_prefixes

MAPS = """
    class TestBuild(PBSTestSuite):
        def mapped(self, daemon):
            maps = self.du.cat(daemon.hostname, f"/proc/{daemon.get_pid()}/maps", sudo=True)["out"]
            return [line.split() for line in maps if re.search(r"/(lib)?pbs[^/]*$", line)]

        @requirements(num_moms=2)
        def test_maps(self):
            ours = self.server.pbs_conf["PBS_EXEC"]
            self.scheduler.restart()
            for daemon in (self.server, self.scheduler, self.comm, *self.moms.values()):
                files = {row[-1] for row in self.mapped(daemon)}
                self.assertTrue(files)
                self.assertEqual([file for file in files if not file.startswith(ours + "/")], [])
            for daemon in (self.scheduler, self.mom):
                self.assertIn("/libpbs.so", str(self.mapped(daemon)))
            found = self.du.run_cmd(cmd=["sh", "-c", 'realpath "$(command -v qstat)"'])["out"]
            self.assertEqual(found, [ours + "/bin/qstat"])
"""


def link(path, *flags):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path.parent.mkdir(parents=True, exist_ok=True)
    source = "int main(void) { return 0; }"
    subprocess.run(["cc", "-xc", "-", "-o", path, *flags], input=source, text=True, check=True)
    return path


@pytest.mark.parametrize("tags", ["enable", "disable"])
def test_both_kinds_of_library_path_are_read(tmp_path, tags):
    program = link(tmp_path / "a", f"-Wl,--{tags}-new-dtags,-rpath,/a b/lib:/c").read_bytes()
    assert linking(program).library_path == ["/a b/lib", "/c"]


@given(st.sampled_from([b"", b"\x7fELF", b"\x7fELF\1\2", b"\x7fELF\2\1"]), st.binary(max_size=200))
def test_a_damaged_program_has_no_library_path(start, rest):
    assert linking(start + rest) == ([], b"")


def test_other_installations_are_found_and_other_software_is_not(tmp_path, monkeypatch):
    for file in ("original/lib/libpbs.so.0", "old/bin/pbsnodes", "hwloc/lib/libhwloc.so"):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    folders = ":".join(f"{tmp_path}/{name}/lib" for name in ("original", "hwloc", "gone", "link"))
    link(tmp_path / "copy/sbin/pbs_mom", f"-Wl,-rpath,{folders}")
    (tmp_path / "link").symlink_to("copy")
    monkeypatch.setenv("PATH", f"{tmp_path}/old/bin:{tmp_path}/hwloc/bin")
    found = [p.name for p in other_prefixes(tmp_path / "copy") if p.is_relative_to(tmp_path)]
    assert found == ["gone", "old", "original"]


def test_a_copy_uses_nothing_of_the_original(installed, benchpress, tmp_path):
    subprocess.run(["cp", "-a", installed.pbs_exec, tmp_path / "copy"], check=True)
    env = os.environ | {"PATH": f"{installed.pbs_exec}/bin:{os.environ['PATH']}"}
    out, results = benchpress(MAPS, "--pbs-exec", tmp_path / "copy", env=env)
    assert results["test_maps"]["status"] == "PASS", out
    assert not Path(installed.pbs_exec, "lib").is_symlink()


def test_an_original_that_holds_the_suites_is_replaced_file_by_file(
    installed, benchpress, tmp_path
):
    subprocess.run(["cp", "-a", installed.pbs_exec, tmp_path / "copy"], check=True)
    (other := tmp_path / "run" / "bin" / "pbsnodes").parent.mkdir(parents=True)
    other.write_text("#!/bin/sh\necho the other one\n")
    other.chmod(0o755)
    suite = """
        class TestBuild(PBSTestSuite):
            def test_command(self):
                self.assertIn("pbs_version", self.du.run_cmd(cmd="pbsnodes --version")["out"][0])
    """
    env = os.environ | {"PATH": f"{other.parent}:{os.environ['PATH']}"}
    out, results = benchpress(suite, "--pbs-exec", tmp_path / "copy", env=env)
    assert results["test_command"]["status"] == "PASS", out
