"""``DshUtils`` and ``ProcUtils``, on the local host and over SSH."""

import os
import subprocess
from pathlib import Path

import pytest

from ptl.lib.cluster.current import current
from ptl.lib.core.errors import PbsConfigError, PtlUtilError
from ptl.lib.core.waiting import wait_until
from ptl.utils.pbs_dshutils import DshUtils, get_method_name
from ptl.utils.pbs_procutils import ProcMonitor, ProcUtils

du = DshUtils()


def mode(path):
    return os.stat(path).st_mode & 0o7777


def test_run_cmd_gives_lines_and_status(name):
    outcome = du.run_cmd(name, "echo a; echo b >&2; printf '\\377'; exit 3", as_script=True)
    assert outcome == {"out": ["a", "\\xff"], "err": ["b"], "rc": 3}


def test_a_shell_reads_the_words_only_on_another_host(name):
    expected = "'a  b'" if du.is_localhost(name) else "a  b"
    assert du.run_cmd(name, ["echo", "'a  b'"])["out"] == [expected]


def test_a_script_gets_its_input_folder_and_variables(name, tmp_path):
    outcome = du.run_cmd(
        name,
        ['cat; pwd; echo "$V"'],
        input="in\n",
        cwd=str(tmp_path),
        env={"V": "$x"},
        as_script=True,
    )
    assert outcome["out"] == ["in", str(tmp_path), "$x"]


def test_a_script_does_not_find_itself_in_the_process_table(name):
    assert du.run_cmd(name, ["ps -eww -o args | grep -c 'find[m]e' # findme"], as_script=True)[
        "out"
    ] == ["0"]


def test_a_script_can_be_left_running(name, tmp_path):
    script = ["until [ -e go ]; do sleep 0.05; done; touch done"]
    du.run_cmd(name, script, cwd=str(tmp_path), as_script=True, wait_on_script=False)
    (tmp_path / "go").touch()
    assert wait_until((tmp_path / "done").exists, 60)


def test_streams_can_be_files(name, tmp_path):
    (tmp_path / "in").write_text("text")
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as target:
        assert du.run_cmd(name, "cat", stdin=source, stdout=target)["out"] == []
    assert (tmp_path / "out").read_text() == "text"
    merged = du.run_cmd(name, ["echo e >&2"], stderr=subprocess.STDOUT, as_script=True)
    assert (merged["out"], merged["err"]) == (["e"], [])


def test_env_is_a_local_commands_whole_environment(here):
    assert du.run_cmd(cmd="env", env={"A": "1"})["out"] == [
        f"PBS_CONF_FILE={here.conf_file}",
        "A=1",
    ]


def test_a_missing_local_program_raises(here):
    with pytest.raises(FileNotFoundError):
        du.run_cmd(cmd="no-such-program")


def test_file_methods_take_paths_literally(name, tmp_path):
    folder, other = str(tmp_path / "a * $b"), tmp_path / "a other $b"
    other.mkdir()
    assert du.mkdir(name, folder, mode=0o750) and mode(folder) == 0o750
    file = du.create_temp_file(name, dirname=folder, suffix=" 'x'", body=["one", "two"])
    assert du.listdir(name, folder) == [file]
    assert du.isdir(name, folder) and du.isfile(name, file) and not du.isdir(name, file)
    assert du.isfile(name, folder) is not du.is_localhost(name)
    assert du.cat(name, file)["out"] == ["one", "two"]
    assert du.tail(name, file, option="-n 1")["out"] == ["two"]
    assert du.getmtime(name, file) == pytest.approx(os.path.getmtime(file), abs=1e-3)
    assert du.chmod(name, file, 0o604) and mode(file) == 0o604
    assert du.chown(name, file, os.getuid(), os.getgid())
    assert (du.cmp(name, file, file), du.cmp(name, file, "/dev/null")) == (0, 1)
    assert not du.rm(name, folder, logerr=False)
    assert du.rm(name, folder, recursive=True)
    assert list(tmp_path.iterdir()) == [other]
    assert du.listdir(name, folder) == []


def test_rm_expands_patterns_as_a_script(name, tmp_path):
    for each in ("a.o1", "a.o2", "b"):
        (tmp_path / each).touch()
    assert du.rm(name, "a.*", cwd=str(tmp_path), as_script=True)
    assert os.listdir(tmp_path) == ["b"]


@pytest.mark.parametrize("path", ["/", "//", "/*", "/.", ["a", "/"]])
def test_rm_refuses_the_root_folder(here, monkeypatch, path):
    monkeypatch.setattr(here, "_execute", lambda *_: pytest.fail("a command was run"))
    with pytest.raises(PtlUtilError, match="Refusing"):
        du.rm(path=path)


def test_copies_go_both_ways_as_cp_would(name, tmp_path):
    (tmp_path / "tree" / "empty").mkdir(parents=True)
    source = tmp_path / "tree" / "a b"
    source.write_bytes(b"\0\xff")
    source.chmod(0o751)
    tree, copy = str(tmp_path / "tree"), tmp_path / "copy"
    assert du.run_copy(name, src=tree, dest=str(copy), logerr=False)["rc"] == 1
    assert du.run_copy(name, src=tree, dest=str(copy), recursive=True)["rc"] == 0
    assert (copy / "empty").is_dir() and mode(copy / "a b") == 0o751
    assert du.run_copy(srchost=name, src=str(source), dest=str(tmp_path), mode=0o600)["rc"] == 0
    assert ((tmp_path / "a b").read_bytes(), mode(tmp_path / "a b")) == (b"\0\xff", 0o600)
    assert du.run_copy(name, src="/no/such", dest=str(copy), logerr=False)["rc"]


def test_only_this_runs_temporaries_are_removed(name, tmp_path):
    theirs = tmp_path / "PtlPbstheirs"
    theirs.touch()
    file = du.create_temp_file(name, dirname=str(tmp_path), body=b"\xff")
    folder = du.create_temp_dir(name, dirname=str(tmp_path), mode=0o750)
    shared = du.create_temp_file(name, dirname=folder, asuser=du.get_current_user())
    assert (Path(file).read_bytes(), mode(file)) == (b"\xff", 0o600)
    assert (mode(folder), mode(shared)) == (0o750, 0o644)
    current().context.temporaries.remove()
    assert list(tmp_path.iterdir()) == [theirs]


def test_a_temporary_that_cannot_be_made_says_why(name):
    with pytest.raises(PtlUtilError, match="/no/such/PtlPbs"):
        du.create_temp_file(name, dirname="/no/such")


def test_pbs_conf_is_set_and_unset(here, tmp_path):
    conf = Path(here.conf_file)
    conf.write_bytes(b"\xef\xbb\xbfPBS_SERVER=s\r\n\r\n# note\r\nPBS_A=x=y\r\n")
    du.set_pbs_config(confs={"PBS_B": 1})
    assert conf.read_text() == "PBS_SERVER=s\nPBS_A=x=y\nPBS_B=1\n"
    assert du.unset_pbs_config(confs="PBS_A,PBS_B") == du.parse_pbs_config() == {"PBS_SERVER": "s"}
    du.set_pbs_config(fout=str(tmp_path / "alt"), append=False, confs={"PBS_C": "c"})
    assert du.parse_pbs_config(file=str(tmp_path / "alt")) == {"PBS_C": "c"}
    assert du.get_pbs_server_name() == "s"
    assert du.get_pbs_server_name({"PBS_SERVER": "s", "PBS_PRIMARY": "p"}) == "p"
    with pytest.raises(PbsConfigError, match="/no/such"):
        du.set_pbs_config(fout="/no/such/file", confs={"PBS_B": 1})


def test_pbs_environment_is_in_the_hosts_pbs_home(here, tmp_path):
    Path(here.conf_file).write_text(f"PBS_HOME={tmp_path}\n")
    du.set_pbs_environment(environ={"A": "1", "B": "2"})
    du.unset_pbs_environment(environ=["A"])
    assert (tmp_path / "pbs_environment").read_text() == "B=2\n"
    assert du.parse_pbs_environment() == {"B": "2"}


def test_rhosts_entries_add_up(here, tmp_path, monkeypatch):
    monkeypatch.setattr(here, "home", lambda user: str(tmp_path))
    du.set_rhosts(entry={"h1": "a"})
    assert du.set_rhosts(entry={"h1": ["a", "b"], "h2": "c"}) == {"h1": ["a", "b"], "h2": "c"}
    assert du.set_rhosts(entry={"h3": "d"}, append=False) == {"h3": "d"}


def test_which_looks_in_pbs_exec(here, tmp_path):
    Path(here.conf_file).write_text(f"PBS_EXEC={tmp_path}\n")
    (tmp_path / "sbin").mkdir()
    (tmp_path / "sbin" / "pbs_thing").touch(0o755)
    assert du.which(exe="/elsewhere/pbs_thing") == str(tmp_path / "sbin" / "pbs_thing")
    assert du.which(exe="no-such-program") == "no-such-program"


def test_accounts_are_looked_up(here):
    assert du.get_id_info("root").items() >= {"uid": 0, "name": "root", "pgroup": "root"}.items()
    assert du.get_id_info("no-such-user")["uid"] is None
    assert du.check_user_exists("root") and not du.check_user_exists("no-such-user")
    assert du.check_group_membership("root", gid=0)
    assert not du.check_group_membership("root", grpname="no-such-group")
    assert list(du.group_memberships(["root", "no-such-group"])) == ["root"]


def test_small_helpers():
    class Suite:
        def test(self):
            return get_method_name(self)

    assert Suite().test() == "Suite.test"
    assert du.map_pbs_conf_to_cmd(du.mom_conf_map, {"PBS_HOME": "/h", "PBS_X": 1}) == ["-d", "/h"]
    [call] = du.parse_strace(['7 10:00:01.5 openat(AT_FDCWD, "f(1)") = 3', "+++ exited +++"])
    assert (call["pid"], call["call"], call["result"]) == ("7", "openat", "3")


@pytest.fixture
def family():
    """A shell, and the sleep that it started."""
    command = ["sh", "-c", f"sleep 600.{os.getpid()} & echo $!; read _; kill $!"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        child = shell.stdout.readline().decode().strip()
        assert wait_until(lambda: Path(f"/proc/{child}/comm").read_text() == "sleep\n", 60)
        yield shell.pid, child, f"sleep 600.{os.getpid()}"


def test_processes_are_found_by_name_pattern_and_id(name, family):
    parent, child, command = family
    pu = ProcUtils()
    [info] = pu.get_proc_info(name, "sleep")[command]
    assert (info.pid, info.command, int(info.rss) > 0) == (child, command, True)
    assert list(pu.get_proc_info(name, f"^{command}$", regexp=True)) == [command]
    assert list(pu.get_proc_info(name, pid=int(child))) == list(pu.processes) == [command]
    assert pu.get_proc_info(name, "slee") == {}
    assert pu.get_proc_children(name, parent) == [child]
    assert child in pu.get_proc_children(name, os.getpid())
    assert wait_until(lambda: pu.get_proc_state(name, child) == "S", 60)
    assert pu.get_proc_state(name, 0) == ""


def test_the_monitor_samples_until_stopped(here, family):
    monitor = ProcMonitor(f"^{family[2]}$", regexp=True, frequency=600)
    monitor.start()
    monitor.stop()
    process, system = monitor.db_proc_info
    assert (process["name"], system["name"]) == (family[2], "System")
    assert int(process["vsz"]) > 0 and 0 < system["pmemused"] < 100
