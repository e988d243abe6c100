"""The SSH transport against a real sshd: connections, configuration and host keys."""

import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.waiting import wait_until
from ptl.lib.hosts import registry


@pytest.fixture
def connect(sshd, tmp_path):
    made = []

    def connect(known=None, options=""):
        made.append(sshd.host(tmp_path, known, options))
        return made[-1]

    yield connect
    for host in made:
        host.close()


def test_one_connection_serves_every_thread(sshd, connect):
    host, before = connect(), sshd.logins()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: host.run(["true"]).rc, range(16))) == {0}
    assert sshd.logins() == before + 1


def test_a_login_needs_no_hash_that_fips_mode_refuses(connect, monkeypatch):
    def refuse(*args):
        raise ValueError("[digital envelope routines] unsupported")

    monkeypatch.setattr("paramiko.pkey.md5", refuse)
    assert connect().run(["true"]).rc == 0


def test_a_connection_that_dropped_while_idle_is_reopened(sshd, connect):
    host = connect()
    host.run(["true"])
    before = sshd.logins()
    sshd.drop_connections()
    assert host.run(["echo", "back"]).out == ["back"]
    assert sshd.logins() == before + 1


def test_a_command_cut_off_by_a_drop_is_not_sent_again(sshd, connect, tmp_path):
    host, runs, over = connect(), tmp_path / "runs", tmp_path / "over"
    script = 'echo ran >> "$1"; until [ -e "$2" ]; do sleep 0.1; done'
    dropper = threading.Thread(
        target=lambda: wait_until(runs.exists, 60) and sshd.drop_connections()
    )
    dropper.start()
    try:
        with pytest.raises(ClusterError, match="may have run and was not sent again"):
            host.run(["sh", "-c", script, "sh", str(runs), str(over)])
    finally:
        over.touch()
        dropper.join()
    assert host.run(["cat", str(runs)]).out == ["ran"]


@pytest.mark.parametrize("options", ["", "StrictHostKeyChecking yes"])
def test_an_unknown_host_key_is_refused(sshd, connect, tmp_path, options):
    before = sshd.logins()
    with pytest.raises(ClusterError, match=r"host key of node \(SHA256:.*unknown.*ssh node"):
        connect("", options).run(["true"])
    assert (sshd.logins(), (tmp_path / "known_hosts").read_text()) == (before, "")


@pytest.mark.parametrize("choice", ["accept-new", "no"])
def test_a_new_host_key_is_recorded_if_the_configuration_allows(sshd, connect, tmp_path, choice):
    assert connect("", f"StrictHostKeyChecking {choice}").run(["true"]).rc == 0
    assert (tmp_path / "known_hosts").read_text() == sshd.known()


@pytest.mark.parametrize("options", ["", "StrictHostKeyChecking accept-new"])
def test_a_changed_host_key_is_refused(sshd, connect, options):
    with pytest.raises(ClusterError, match="differs from the one in known_hosts"):
        connect(sshd.known("user"), options).run(["true"])


def test_a_revoked_host_key_is_refused(sshd, connect):
    with pytest.raises(ClusterError, match="revoked"):
        connect(f"{sshd.known()}@revoked {sshd.known()}").run(["true"])


def test_the_host_is_asked_for_the_kind_of_key_that_is_known(sshd, connect):
    assert connect(sshd.known("ecdsa")).run(["true"]).rc == 0


def test_hashed_names_patterns_and_aliases_are_known(sshd, connect, tmp_path):
    assert connect(f"rack* {sshd.public_key('host')}\n", "HostKeyAlias rack7").run(["true"]).rc == 0
    host = connect()
    subprocess.run(["ssh-keygen", "-H", "-f", tmp_path / "known_hosts"], capture_output=True)
    assert "127.0.0.1" not in (tmp_path / "known_hosts").read_text()
    assert host.run(["true"]).rc == 0


def test_a_jump_host_from_an_included_file_is_used(sshd, connect, tmp_path):
    (tmp_path / "included").write_text(
        f"Host node\nProxyJump gate\nHost gate\nHostName 127.0.0.1\nPort {sshd.port}\n"
        f"IdentityFile {sshd.folder}/user\nUserKnownHostsFile {tmp_path}/known_hosts\n"
        "KexAlgorithms curve25519-sha256\n"
    )
    before = sshd.logins()
    assert connect(options=f"Include {tmp_path}/included").run(["echo", "in"]).out == ["in"]
    assert sshd.logins() == before + 2


def test_a_refused_login_says_who_and_where(connect):
    with pytest.raises(ClusterError, match="Cannot log in to node as stranger"):
        connect(options="User stranger").run(["true"])


def test_a_closed_port_is_a_cluster_error(connect):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="Connection refused"):
            connect(options=f"Port {silent.getsockname()[1]}").run(["true"])


def test_a_bad_configuration_is_named(connect):
    with pytest.raises(ClusterError, match="nonsense"):
        connect(options="Nonsense yes")


@pytest.mark.skipif(os.geteuid() != 0, reason="only an sshd run by root can give out a terminal")
def test_the_terminal_command_has_a_terminal(connect):
    command = connect(options="KexAlgorithms curve25519-sha256").terminal_command(
        ["sh", "-c", 'test -t 0 && echo "[$V]"'], env={"V": "$(a) 'b'"}
    )
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    assert b"[$(a) 'b']" in done.stdout


@pytest.fixture
def names(sshd, monkeypatch):
    """Look names up in a table. Nothing connects to these hosts."""
    table = {"n1": "n1.test", "n1.test": "n1.test", "n10": "n10.test", "alias": "alias"}

    def look_up(name):
        address = "127.0.1.1" if name == "alias" else "192.0.2.1"
        return (table[name], {address}) if name in table else (name, set())

    monkeypatch.setattr(registry, "_look_up", look_up)
    return registry.Hosts().get


def test_every_name_of_a_machine_gives_one_host(names):
    assert names("n1") is names("n1.test") is not names("n10")
    assert names("alias") is names("localhost") is names(socket.gethostname()) is names()


def test_an_unknown_host_is_named(names):
    with pytest.raises(ClusterError, match="Unknown host nowhere"):
        names("nowhere")
