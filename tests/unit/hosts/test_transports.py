"""What every transport promises."""

import contextlib
import copy
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ptl.lib.core.errors import TimeOut
from ptl.lib.core.waiting import wait_until
from ptl.lib.formats.text import encode
from ptl.lib.hosts import ssh
from ptl.lib.hosts.resident import RemoteAgentHost

AWKWARD = ["a b", "it's", '"q"', "$(false)", "`false`", "x\ny", "<script>", "=1+1", "-n", "", "\\"]
AWKWARD += ["*", "~", "!!", "{a,b}", "é", "\udcff"]
ECHO = ["sh", "-c", r'printf "%s\0" "$V" "$@"', "sh"]
needs_sudo = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("sudo"), reason="needs root and sudo"
)


def echoed(words):
    return b"".join(encode(word) + b"\0" for word in words)


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("user", [None, pytest.param("nobody", marks=needs_sudo)])
def test_awkward_text_arrives_unchanged(host, user):
    value = "".join(AWKWARD)
    result = host.run([*ECHO, *AWKWARD], user=user, env={"V": value}, cwd="/")
    assert (result.rc, result.stdout) == (0, echoed([value, *AWKWARD]))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"))), st.binary())
def test_any_arguments_and_input_arrive_unchanged(host, words, data):
    result = host.run(["sh", "-c", r'printf "%s\0" "$@"; cat >&2', "sh", "x", *words], stdin=data)
    assert (result.stdout, result.stderr) == (echoed(["x", *words]), data)


def test_status_and_streams_are_kept_apart(host):
    result = host.run(["sh", "-c", "printf out; printf err >&2; exit 7"])
    assert (result.rc, result.stdout, result.stderr) == (7, b"out", b"err")


def test_a_missing_program_is_status_127(host):
    result = host.run(["/no/such/program"])
    assert result.rc == 127
    assert "/no/such/program" in result.err[0]


def test_input_and_output_larger_than_any_buffer(host):
    data = bytes(range(256)) * 20_000
    assert host.run(["cat"], stdin=data).stdout == data
    assert host.run(["true"], stdin=data).rc == 0


def test_a_daemon_may_print_after_its_parent_has_gone(host, tmp_path, monkeypatch):
    monkeypatch.setattr(ssh, "_DETACH_SECONDS", 300)
    host.run(["sh", "-c", "(sleep 0.3; echo ready && touch alive) &"], cwd=str(tmp_path))
    assert wait_until((tmp_path / "alive").exists, 60)


def test_a_daemon_does_not_keep_its_command_from_ending(host, monkeypatch):
    monkeypatch.setattr(ssh, "_DETACH_SECONDS", 0.1)
    pid = int(host.run(["sh", "-c", "sleep 600 & echo $!"], timeout=300).stdout)
    assert not ended(pid)
    os.kill(pid, signal.SIGKILL)


def test_threads_get_their_own_answers(host):
    with ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(lambda n: host.run(["echo", str(n)]).out, range(48)))
    assert answers == [[str(n)] for n in range(48)]


def test_a_hung_command_ends_at_its_timeout(host):
    with pytest.raises(subprocess.TimeoutExpired):
        host.run(["sleep", "600"], timeout=0.3)
    assert host.run(["echo", "next"]).out == ["next"]


@contextlib.contextmanager
def interrupted(when):
    """Raise ``TimeOut`` in the block, as the runner does, once ``when`` has returned."""

    def expire(*_):
        raise TimeOut

    def watch():
        when()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, expire)
    try:
        threading.Thread(target=watch).start()
        with pytest.raises(TimeOut):
            yield
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_tests_timeout_kills_the_command_and_its_children(host, tmp_path):
    record = tmp_path / "pid"
    # The pause keeps the timeout out of Popen itself, which has not yet told the child's pid.
    script = 'sleep 600 & sleep 1; echo $! > "$1"; wait'
    with interrupted(when=lambda: wait_until(lambda: record.exists() and record.read_text(), 60)):
        host.run(["sh", "-c", script, "sh", str(record)])
    assert wait_until(lambda: ended(int(record.read_text())), 60)


@pytest.fixture(params=["helper", "commands"])
def reader(request, host):
    """The host; and the same without Python, where commands do the helper's work."""
    if request.param == "helper":
        return host
    plain = copy.copy(host)
    vars(plain).pop("_helpers", None)
    vars(plain).update(_python="/no/python", is_local=False)
    return plain


@pytest.fixture
def helped(host):
    """The host, reading through a helper of its own even if it is local."""
    if isinstance(host, RemoteAgentHost) and host.login == "root":
        pytest.skip("the agent reads for root")
    fresh = copy.copy(host)
    vars(fresh).pop("_helpers", None)
    vars(fresh).update(_python=sys.executable, is_local=False)
    return fresh


def test_one_helper_answers_every_thread_and_is_replaced_if_it_dies(helped):
    def helper():
        return int(helped.read("/proc/self/stat").split()[0])

    with ThreadPoolExecutor(8) as pool:
        [first] = set(pool.map(lambda _: helper(), range(32)))
    os.kill(first, signal.SIGKILL)
    assert wait_until(lambda: ended(first), 60)
    helper()
    assert helper() == helper() != first


def test_an_interrupted_read_does_not_answer_the_next(helped, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (tmp_path / "file").write_text("file")
    writers = []
    with interrupted(when=lambda: writers.append(os.open(pipe, os.O_WRONLY))):
        helped.read(str(pipe))
    os.write(writers[0], b"late")
    os.close(writers[0])
    assert helped.read(str(tmp_path / "file")) == b"file"


def test_files(reader, tmp_path):
    path = str(tmp_path / "a 'b' $c")
    reader.write(path, b"one\0two", mode=0o640)
    assert reader.read(path, offset=4) == b"two"
    assert reader.sizes([str(tmp_path), "/no/such"]) == {path: 7}
    stamps = {each: os.stat(each).st_ctime_ns for each in (str(tmp_path), path)}
    assert reader.stamps([str(tmp_path), "/no/such"]) == stamps
    assert reader.existing([path, "/no/such"]) == {path}
    [(found, file)] = reader.read_files([str(tmp_path), "/no/such"]).items()
    assert (found, file.data, file.mode) == (path, b"one\0two", 0o640)
    reader.remove([path])
    with pytest.raises(FileNotFoundError):
        reader.read(path)


def test_the_process_table_is_as_ps_shows_it(reader):
    with subprocess.Popen(["true"]) as dead:
        assert wait_until(lambda: ended(dead.pid), 60)
        [zombie] = [each for each in reader.processes() if each.pid == dead.pid]
    assert (zombie.state, zombie.command) == ("Z", "[true] <defunct>")
    [own] = [each for each in reader.processes() if each.pid == os.getpid()]
    assert (own.ppid, own.sid, own.user) == (os.getppid(), os.getsid(0), reader.login)


def test_activity_tells_a_busy_program_from_a_sleeping_one(host, tmp_path):
    program = tmp_path / f"ptl{os.getpid()}"
    program.symlink_to("/bin/sh")
    script = "read line; while :; do :; done"
    with subprocess.Popen([program, "-c", script], stdin=subprocess.PIPE) as child:
        try:
            wait_until(lambda: host.activity([program.name]) > 0, 60)
            child.stdin.close()
            wait_until(lambda: host.activity([program.name]) == -1, 60)
            assert host.activity(["no-such-program"]) == 0
        finally:
            child.kill()
