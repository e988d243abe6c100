"""What jobs and reservations hand to ``qsub`` and ``pbs_rsub``."""

import copy
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.cluster.current import get_host
from ptl.lib.core.constants import EQ, GT, MATCH
from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.objects import resources
from ptl.lib.objects.arguments import api_to_cli, flags
from ptl.lib.objects.environment import exported
from ptl.lib.objects.job import Job, sleep_command
from ptl.lib.objects.reservation import Reservation

SELECT = "Resource_List.select"
COMPUTE = "vntype=cray_compute"


def line(job, platform="linux", mock=False):
    words = " ".join(job.submission(platform, mock).argv)
    return words.replace(sleep_command(get_host()), "sleep").replace(job.script or "\0", "SCRIPT")


@pytest.mark.parametrize(
    ("command", "attrs", "words"),
    [
        ("qsub", {"Job_Name": "a b", "Hold_Types": None}, ["-N", "a b", "-h"]),
        ("qsub", {"interactive": "", "Account_Name": ""}, ["-I", "-A", ""]),
        ("qsub", {"Resource_List.x": ["a", 1], "Priority": -3}, ["-l", "x=a,1", "-p", "-3"]),
        ("qsub", {"depend": "afterok:1.h"}, ["-W", "depend=afterok:1.h"]),
        ("qsub", {"tolerate_node_failures": "all"}, ["-Wtolerate_node_failures=all"]),
        ("qalter", {"Hold_Types": "u", "comment": "a b"}, ["-h", "u", "-W", "comment=a b"]),
        ("pbs_ralter", {"reserve_start": "1200", "interactive": 3}, ["-R", "1200", "-I", "3"]),
        ("pbs_rsub", {"reserve_job": "1.h", "reserve_standing": 1}, ["--job", "1.h"]),
        ("qselect", {"job_state": (EQ, "S"), "Priority": (GT, 1)}, ["-s", "S", "-p", ".gt.1"]),
        ("qselect", {"Resource_List.ncpus": 2}, ["-l", "ncpus.eq.2"]),
    ],
)
def test_flags(command, attrs, words):
    assert flags(attrs, command) == words


def test_qselect_refuses_other_comparisons():
    with pytest.raises(ValueError, match="only with EQ"):
        flags({"Job_Name": (MATCH, "a")}, "qselect")


def test_a_suite_can_add_an_option(monkeypatch):
    monkeypatch.setitem(api_to_cli, "Full_Variable_List", "V")
    assert line(Job(attrs={"Full_Variable_List": None})) == "-V -- sleep 100"


@given(st.text())
def test_a_value_stays_one_argument(text):
    assert flags({"Job_Name": text, "stagein": text}, "qsub") == [
        *("-N", text),
        *("-W", f"stagein={text}"),
    ]


def test_only_what_the_caller_set_is_passed():
    job = Job(attrs={"Keep_Files": "n", "Priority": 4}, jobname="x")
    job.unset_attributes(["Keep_Files"])
    job.set_sleep_time(5)
    # As a status does.
    job.attributes.update(job_state="R", executable="<jsdl-hpcpa:Executable>x")
    assert line(job) == "-p 4 -N x -- sleep 5"


def test_executable():
    job = Job()
    job.set_execargs("/bin/echo", ["a b", 2])
    assert job.submission("linux", False).argv == ["--", "/bin/echo", "a b", "2"]
    assert line(Job(attrs={"executable": "hostname"})) == "-- hostname"
    tagged = "<jsdl-hpcpa:Argument>7</jsdl-hpcpa:Argument>"
    assert line(Job(attrs={"argument_list": tagged})) == "-- sleep 7"


def test_script_replaces_the_sleep():
    job = Job()
    path = Path(job.create_script(["#!/bin/sh", "true"]))
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("#!/bin/sh\ntrue", 0o755)
    assert line(job, mock=True) == "SCRIPT"


def test_eatcpu_job_ends():
    job = Job()
    job.create_eatcpu_job(0)
    assert get_host().run(job.submission("linux", False).argv[1:], timeout=60).rc == 0


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({}, "-l walltime=3"),
        ({"Resource_List.walltime": 9}, "-l walltime=9"),
        ({"Resource_List": "ncpus=1,walltime=9"}, "-l ncpus=1,walltime=9"),
        ({"Resource_List.min_walltime": 9}, "-l min_walltime=9"),
    ],
)
def test_mock_walltime(attrs, expected):
    job = Job(attrs=attrs)
    job.set_sleep_time(2.5)
    assert line(job, mock=True) == f"{expected} -- sleep 2.5"
    assert job.custom_attrs == attrs


@pytest.mark.parametrize("platform", ["cray", "craysim"])
def test_plain_job_on_a_cray(platform):
    job = Job()
    assert line(job, platform) == f"-l select=1:ncpus=1:{COMPUTE}"
    assert job.submission(platform, False).stdin == b"aprun -B sleep 100\n"
    job.set_execargs("/bin/echo", "a; b")
    assert job.submission(platform, False).stdin == b"aprun -B /bin/echo 'a; b'\n"
    assert line(job, "shasta") == "-- /bin/echo a; b"


@pytest.mark.parametrize(
    ("attrs", "script", "expected"),
    [
        ({SELECT: "2:ncpus=1+1:host=a"}, None, f"-l select=2:ncpus=1:{COMPUTE}+1:host=a"),
        ({SELECT: "1:vnode=a"}, None, "-l select=1:vnode=a -- sleep 100"),
        ({SELECT: "1:myhost=a"}, None, f"-l select=1:myhost=a:{COMPUTE}"),
        ({SELECT: '1:x="a+host=b"'}, None, f'-l select=1:x="a+host=b":{COMPUTE}'),
        ({"Resource_List": "select=2,place=free"}, None, f"-l select=2:{COMPUTE},place=free"),
        ({"Resource_List.vntype": "cray_login"}, None, "-l vntype=cray_login -- sleep 100"),
        ({"Resource_List.ncpus": 2}, None, f"-l ncpus=2 -l {COMPUTE}"),
        ({}, "date", f"-l select=1:ncpus=1:{COMPUTE} SCRIPT"),
        ({}, "#PBS -l walltime=5\ndate", f"-l select=1:ncpus=1:{COMPUTE} SCRIPT"),
        ({}, "date\n#PBS -l select=2", f"-l select=1:ncpus=1:{COMPUTE} SCRIPT"),
        ({}, "#!/bin/sh\r\n\r\n#PBS -N x -lselect=2\r\n", f"-l select=2:{COMPUTE} SCRIPT"),
        ({}, "#PBS -l select=1:host=a+2,place=free", f"-l select=1:host=a+2:{COMPUTE} SCRIPT"),
        ({}, "#PBS -l select=1:vntype=cray_login", "SCRIPT"),
        ({}, "#PBS -l walltime=5,vntype=cray_login", "SCRIPT"),
        ({}, "#PBS -l ncpus=2", f"-l {COMPUTE} SCRIPT"),
        ({SELECT: "3"}, "#PBS -l select=2", f"-l select=3:{COMPUTE} SCRIPT"),
    ],
)
def test_cray_defaults(attrs, script, expected):
    before = copy.deepcopy(attrs)
    job = Job(attrs=attrs)
    job.create_script(script)
    assert line(job, "cray") == expected
    assert attrs == before


def test_cray_defaults_show_until_a_script_drops_them(monkeypatch):
    monkeypatch.setitem(vars(get_host()), "platform", "craysim")
    job = Job(attrs={"Job_Name": "mine"})
    assert job.attributes[SELECT] == f"1:ncpus=1:{COMPUTE}"
    job.create_script("#PBS -l select=2:host=a\n")
    assert (SELECT in job.attributes, job.attributes["Job_Name"]) == (False, "mine")


@given(st.dictionaries(st.from_regex(r"[a-z]+", fullmatch=True), st.integers().map(str)))
def test_script_and_attributes_agree(wanted):
    script = "".join(f"#PBS -l {name}={value}\n" for name, value in wanted.items())
    attrs = {f"Resource_List.{name}": value for name, value in wanted.items()}
    assert resources.in_script(script) == resources.in_attributes(attrs) == wanted


def test_standing_reservation():
    start = time.mktime((2031, 5, 6, 10, 0, 7, 0, 0, -1))
    attrs = {"reserve_start": start, "reserve_duration": 60, "reserve_timezone": "Asia/Kolkata"}
    request = Reservation(attrs=attrs | {"reserve_rrule": "FREQ=DAILY;COUNT=2"})
    submission = request.submission("linux", False)
    assert submission.argv == ["-R", "203105061000.07", "-D", "60", "-r", "FREQ=DAILY;COUNT=2"]
    assert submission.env == {"PBS_TZID": "Asia/Kolkata"}


def test_reservation_defaults():
    argv = Reservation(hosts=["a", "b"]).submission("linux", False).argv
    assert [argv[0], argv[2], *argv[4:]] == ["-R", "-E", "--hosts", "a", "b"]
    assert line(Reservation(attrs={"reserve_job": "1.h"})) == "--job 1.h"


def test_where_a_job_runs():
    job = Job()
    assert (job.get_vnodes(), job.get_hosts(), job.execvnode()) == ([], [], None)
    job.attributes.update(
        exec_vnode="(a[0]:ncpus=1+a[1]:ncpus=1)+(b:ncpus=1)+(b:ncpus=1)", exec_host="a/0*2+b/0+b/1"
    )
    assert (job.get_vnodes(), job.get_hosts()) == (["a[0]", "a[1]", "b"], ["a", "b"])


@pytest.mark.parametrize(
    ("written", "passed"),
    [(r"a=\'x\,y\'", "a='x,y'"), ("a='x,y'", "a='x,y'"), (r'a="N:\b",c=$D', r'a="N:\b",c=$D')],
)
def test_variables_escaped_for_a_shell(written, passed):
    assert line(Job(attrs={"Variable_List": written})) == f"-v {passed} -- sleep 100"


def test_shell_function_in_the_environment():
    env = exported(get_host(), {"greet()": "{ echo hello $WHO; }", "WHO": "you"})
    assert get_host().run(["bash", "-c", "greet"], env=env).out == ["hello you"]
    with pytest.raises(PbsSubmitError, match="syntax error"):
        exported(get_host(), {"greet()": "{ echo"})
