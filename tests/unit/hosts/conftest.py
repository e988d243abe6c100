"""A real sshd on loopback, and hosts that use it."""

import getpass
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from ptl.lib.core.waiting import wait_until
from ptl.lib.hosts.local import LocalHost
from ptl.lib.hosts.registry import Hosts
from ptl.lib.hosts.resident import RemoteAgentHost, agent_command
from ptl.lib.hosts.ssh import SshHost

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin:/sbin")


@dataclass
class Sshd:
    folder: Path
    port: int
    process: psutil.Process

    def public_key(self, name):
        return " ".join((self.folder / f"{name}.pub").read_text().split()[:2])

    def known(self, key="host"):
        return f"[127.0.0.1]:{self.port} {self.public_key(key)}\n"

    def host(self, folder, known=None, options=""):
        """Return the host ``node``, which only the SSH configuration knows. Options come first."""
        (folder / "known_hosts").write_text(self.known() if known is None else known)
        (folder / "ssh_config").write_text(
            f"{options}\nHost node\nHostName 127.0.0.1\nPort {self.port}\n"
            f"IdentityFile {self.folder}/user\nUserKnownHostsFile {folder}/known_hosts\n"
            "GlobalKnownHostsFile /dev/null\n"
        )
        return SshHost("node", config=str(folder / "ssh_config"))

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    def drop_connections(self):
        for child in self.process.children(recursive=True):
            try:
                if child.name().startswith("sshd"):
                    child.kill()
            except psutil.NoSuchProcess:
                pass


@pytest.fixture(scope="session")
def login():
    if subprocess.run([pwd.getpwuid(os.getuid()).pw_shell, "-c", ":"]).returncode:
        pytest.skip("needs an account that can log in")


@pytest.fixture(scope="session")
def sshd(login, tmp_path_factory):
    if not SSHD:
        pytest.skip("needs OpenSSH's server")
    folder = tmp_path_factory.mktemp("sshd")
    for name, kind in {"host": "ed25519", "ecdsa": "ecdsa", "user": "ed25519"}.items():
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        if "sshd" not in (account.pw_name for account in pwd.getpwall()):
            pytest.skip("needs the account sshd, to which root's sshd drops its privileges")
        os.makedirs("/run/sshd", exist_ok=True)
    # Login scripts that talk must not reach a command's output.
    (folder / ".bashrc").write_text("echo welcome; echo warning >&2\n")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nHostKey {folder}/ecdsa\n"
        f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPidFile none\n"
        f"PasswordAuthentication no\nAllowUsers {getpass.getuser()}\nSetEnv HOME={folder}\n"
    )
    log = folder / "log"
    log.touch()
    with subprocess.Popen([SSHD, "-D", "-f", folder / "config", "-E", log]) as process:
        server = Sshd(folder, port, psutil.Process(process.pid))
        try:
            assert wait_until(lambda: "listening" in log.read_text(), 60), log.read_text()
            yield server
        finally:
            server.drop_connections()
            process.terminate()


@pytest.fixture(scope="session")
def remote(sshd, tmp_path_factory):
    host = sshd.host(tmp_path_factory.mktemp("remote"))
    yield host
    host.close()


@pytest.fixture(scope="session")
def agent(login):
    """The socket of an agent that runs as the caller."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/agent"
        # What the agent ignores, its commands must not.
        script = f"trap '' HUP INT; {agent_command(path, os.getuid())}"
        subprocess.run(["sh", "-c", script], check=True)
        pid = int(RemoteAgentHost("node", path).run(["sh", "-c", "echo $PPID"]).stdout)
        yield path
        os.kill(pid, signal.SIGKILL)


@pytest.fixture(params=["local", "ssh", "agent"])
def host(request):
    """Each transport in turn."""
    if request.param == "agent":
        return RemoteAgentHost("node", request.getfixturevalue("agent"))
    return LocalHost("here") if request.param == "local" else request.getfixturevalue("remote")


@pytest.fixture
def name(host, context):
    """The name by which the library finds ``host``."""
    here = host if host.is_local else LocalHost("here")
    context.hosts = Hosts(lambda name: host if name == host.name else here)
    yield host.name
    context.temporaries.remove()


class Unprivileged(LocalHost):
    """Runs every command as the caller, so that tests need no sudo."""

    def _wrap(self, argv, user, cwd, env):
        return super()._wrap(argv, None, cwd, env)


@pytest.fixture
def here(tmp_path, monkeypatch, context):
    """The local host, with ``tmp_path/pbs.conf`` as its ``pbs.conf``."""
    monkeypatch.setenv("PBS_CONF_FILE", str(tmp_path / "pbs.conf"))
    host = Unprivileged("here")
    context.hosts = Hosts(lambda name: host)
    yield host
