"""A hook is root on PBS. In a sandbox it skips the test before it touches the real machine."""

import pytest

from ptl.lib.core.errors import NotModelled

#: In a folder that doesn't exist, so that nothing is harmed if the guard fails.
OUTSIDE = "/ptl-no-such-folder/file"


@pytest.mark.parametrize(
    "code, what",
    [
        (f"open({OUTSIDE!r}, 'w')", "changes this machine's /ptl"),
        (f"os.mkdir({OUTSIDE!r})", "changes this machine's /ptl"),
        (f"os.rename('absent', {OUTSIDE!r})", "changes this machine's /ptl"),
        (f"os.symlink({OUTSIDE!r}, 'link'); open('link', 'a')", "changes this machine's /ptl"),
        (f"os.system('echo >{OUTSIDE}')", "command that names this machine's /ptl"),
        ("subprocess.run(['chown', 'pbsuser', 'absent'])", "runs chown"),
        ("os.chown('absent', 1, 1)", "os.chown in a hook"),
        ("os.seteuid(0)", "os.seteuid in a hook"),
        ("open('/etc/passwd')", "reads this machine's /etc/passwd"),
        ("os.path.isdir('/var/spool/pbs')", "reads this machine's /var/spool/pbs"),
        ("os.environ['PATH'] += ':/opt/pbs/bin'; os.system('true')", "looks for commands in"),
        ("os._exit(0)", "ends its own process"),
    ],
)
def test_what_only_root_could_do_skips_even_if_caught(lab, code, what):
    body = f"import os, subprocess\ntry:\n    {code}\nexcept Exception:\n    pass\n"
    lab.hook("acts", "event=queuejob", body)
    with pytest.raises(NotModelled, match=what):
        lab.submit()


def test_a_hook_may_use_temporary_files_and_commands(lab, tmp_path):
    body = (
        f"import os\nos.mkdir('{tmp_path}/a')\nos.system('/bin/echo $(whoami) >{tmp_path}/a/b')\n"
    )
    lab.hook("acts", "event=queuejob", body)
    lab.submit()
    assert (tmp_path / "a/b").read_text() == "root\n"
