"""The agent does as sudo and SSH would. ``test_transports`` has what all transports promise."""

import os
import shutil
import stat

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.lib.hosts.local import LocalHost
from ptl.lib.hosts.resident import LocalAgentHost, RemoteAgentHost

needs_sudo = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("sudo"), reason="needs root and sudo"
)


def test_only_its_owner_may_connect(agent):
    assert stat.S_IMODE(os.stat(agent).st_mode) == 0o600


def test_a_command_inherits_no_signal_setting_or_descriptor(agent):
    host = RemoteAgentHost("node", agent)
    masks = host.run(["grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"]).out
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in masks] == [0, 0]
    assert host.run(["ls", "/proc/self/fd"]).out == ["0", "1", "2", "3"]


def test_another_host_is_as_after_a_login(agent, monkeypatch):
    monkeypatch.setenv("MINE", "here")
    host = RemoteAgentHost("node", agent)
    home = os.path.expanduser(f"~{host.login}")
    said = host.run(["sh", "-c", 'echo "${MINE-unset} $HOME $(pwd) $(umask)"; kill -9 $$'])
    assert (said.out, said.rc) == ([f"unset {home} {home} 0022"], 137)


@needs_sudo
@pytest.mark.parametrize(
    ("user", "argv"),
    [
        ("nobody", ["sh", "-c", "id; pwd; umask; kill -9 $$"]),
        ("nobody", ["printenv", "MINE", "LC_TIME", "LC_NAME", "TZ", "HOME", "USER", "SUDO_USER"]),
        ("nobody", ["/no/such/program"]),
        ("no-such-user", ["true"]),
    ],
)
def test_another_users_command_is_as_under_sudo(agent, monkeypatch, user, argv):
    for name, value in {"MINE": "1", "LC_TIME": "C", "LC_NAME": "a/b", "TZ": "Asia/Tokyo"}.items():
        monkeypatch.setenv(name, value)
    ours = LocalAgentHost("here", agent).run(argv, user=user)
    assert ours == LocalHost("here").run(argv, user=user)


def test_a_lost_agent_is_named(tmp_path):
    with pytest.raises(ClusterError, match="agent on node has ended"):
        RemoteAgentHost("node", str(tmp_path / "gone")).run(["true"])
