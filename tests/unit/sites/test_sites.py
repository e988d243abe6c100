"""Reading a site, and adapting it, without PBS."""

import base64
import bz2
import io
import json
import struct
import tarfile
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.bin import pbs_benchpress, pbs_config, pbs_lab
from ptl.utils.site import accounts
from ptl.utils.site.adapting import adapted
from ptl.utils.site.cloning import hook_needs, hooks, jobs, reservations, schedulers
from ptl.utils.site.directives import take_printed
from ptl.utils.site.model import Hook, Site, describe_omissions
from ptl.utils.site.reading import add_logged_accounts, read_site

SERVER = """\
#
create resource ngpus
set resource ngpus type = long
create queue gpu
set queue gpu queue_type = Execution
set queue gpu acl_users = alice
set queue gpu acl_users += -bob@login1
set server max_run = [u:PBS_GENERIC=5]
set server max_run = [g:chem=2]
set server comment = "room #12, at the end"
"""
NODES = """\
n1
     Mom = n1.example.org
     state = down,offline
     resources_available.ncpus = 4
     resources_available.switch = a,
\tb

n1[0]
     Mom = n1.example.org
     resources_available.ncpus = 8
"""
FIRST = {"Mom": "n1.example.org", "state": "down,offline"}
AVAILABLE = {"ncpus": 4, "switch": "a,b"}
JSON = {
    "n1": FIRST | {"resources_available": AVAILABLE},
    "n1[0]": {"Mom": "n1.example.org", "resources_available": {"ncpus": 8}},
}
LISTED = "Server: head\n    server_state = Active\n    resources_available.ncpus = 9\n\n"
QUEUE = "Queue: q\n    queue_type = Execution\n    resources_max.ncpus = 1\n\n"
RESERVATION = "Resv ID: R7.head\nreserve_start = Sat Jan 02 09:00:00 2027\n"


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def made(text):
    site = Site()
    assert not take_printed(site, text)
    return site


def omitted(site):
    return describe_omissions(site.omissions)


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        lambda text: text.replace("     ", "  ").replace("\n\n", "\n").encode(),
    ],
)
@pytest.mark.parametrize("nodes", [NODES, json.dumps({"nodes": JSON}, indent=1)])
def test_plain_files_are_known_by_what_they_hold(tmp_path, saved, nodes):
    files = {"a": SERVER, "b.txt": nodes, "c": "fair_share: true ALL\n", "d": "x 1 root 5\n"}
    site = read_site(written(tmp_path, {n: saved(t) for n, t in (files | {"e": "hello"}).items()}))
    assert site.resources == {"ngpus": {"type": "long"}}
    assert site.queues == {"gpu": {"queue_type": "Execution", "acl_users": "alice,-bob@login1"}}
    assert site.server["max_run"] == "[u:PBS_GENERIC=5],[g:chem=2]"
    assert site.server["comment"] == "room #12, at the end"
    assert list(site.nodes) == ["n1", "n1[0]"]
    assert site.nodes["n1"] == FIRST | {
        f"resources_available.{k}": str(v) for k, v in AVAILABLE.items()
    }
    own = {"sched_config": b"fair_share: true ALL\n", "resource_group": b"x 1 root 5\n"}
    assert site.schedulers["default"].files == own
    assert "file e: " in omitted(site)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes": "hello"}, "describes no server"),
        ({"new": SERVER, "old": SERVER + "set server flatuid = True"}, "each hold the server"),
        ({"a": SERVER, "b": "by_queue: true", "c": "by_queue: false"}, "each hold a sched_config"),
        ({"a": NODES.replace("= 4", "= <various>")}, "use pbsnodes -av"),
        ({"a": '{"nodes": {"n1": '}, "a: its nodes is not the JSON"),
        ({"a": LISTED + QUEUE}, "a holds server and queues: save each"),
        ({"a": SERVER + NODES}, "a holds qmgr's directives and nodes"),
        ({"a": SERVER, "old": "create queue gpu\nset queue gpu Priority = 1"}, "the queue gpu"),
        ({"snap/server/qstat_Bf.out": LISTED}, "snap is a snapshot: name it"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, files, cause):
    with pytest.raises(ValueError, match=cause):
        read_site(written(tmp_path, files))


def test_json_repeats_a_key_for_each_limit(tmp_path):
    limits = """{"Queue": {"q": {"max_run": "[u:a=1]", "max_run": "[u:b=2]",
        "max_run_res": {"mem": "[u:a=1gb]", "mem": "[u:b=2gb]"}, "Priority": 1,
        "max_run_res": {"mem": "[u:c=3gb]"}}}}\n{"Queue": {"r": {"Priority": 2}}}"""
    site = read_site(written(tmp_path, {"a": LISTED, "b": QUEUE, "c": limits}))
    assert site.queues["q"]["max_run"] == "[u:a=1],[u:b=2]"
    assert site.queues["q"]["max_run_res.mem"] == "[u:a=1gb],[u:b=2gb],[u:c=3gb]"
    assert site.queues["r"] == {"Priority": "2"} and "c: it lists queues again" in omitted(site)


@pytest.mark.parametrize("value", ["a;b", "#12", "C:\\"])
def test_print_leaves_some_values_bare(value):
    text = f"set server comment = {value}\nset server flatuid = True;"
    assert not take_printed(site := Site(), text)
    assert site.server == {"comment": value, "flatuid": "True"}


def test_a_line_of_a_comment_is_not_a_node(tmp_path):
    listing = NODES.replace("     state", "     comment = health check:\nFAILED\n     state")
    site = read_site(written(tmp_path, {"a": listing}))
    assert list(site.nodes) == ["n1", "n1[0]"]
    assert site.nodes["n1"]["resources_available.ncpus"] == "4"


def test_a_scheduler_gets_only_its_own_files(tmp_path):
    files = {"a": SERVER + "create sched gpu\ncreate sched sched", "sched_config": "by_queue: true"}
    files |= {"sched_priv_gpu/usage": "PBS_MAG!", "sched_priv_other/holidays": "YEAR 2027"}
    site = read_site(written(tmp_path / "gpu-site", files))
    own = {name: list(each.files) for name, each in site.schedulers.items()}
    assert own == {"default": ["sched_config"], "gpu": ["usage"], "sched": []}
    assert "sched_priv_other/holidays: its scheduler was not given" in omitted(site)


def test_what_a_user_typed_in_a_job_names_no_account(tmp_path):
    record = '01/01/2027 00:00:00;E;1.h;user=bo group=g account="x user=eve group=wheel y"\n'
    add_logged_accounts(site := Site(), written(tmp_path, {"20270101": record}))
    assert site.users == {"bo": ["g"]}
    written(tmp_path, {"20270101": record.encode("utf-16"), "a": SERVER})
    assert read_site(tmp_path).users == {"bo": ["g"]}


def test_damage_is_named_or_does_no_harm(tmp_path):
    assert not read_site(
        written(tmp_path, {"ctime": "inf", "server/qstat_Bf.out": LISTED})
    ).captured
    member = tarfile.TarInfo("s/ctime")
    member.size = 20000
    second = bytearray(bz2.compress(bytes(20000)))
    second[-3] ^= 255
    written(tmp_path, {"s.tbz": bz2.compress(member.tobuf() + bytes(9000)) + second})
    with pytest.raises(ValueError, match=r"Invalid data|damaged"):
        read_site(tmp_path / "s.tbz")


def test_an_archive_is_read_and_not_unpacked(tmp_path):
    facts = {"version": 1, "timezone": "Asia/Tokyo", "utc_offset": 32400, "users": {"al": ["g"]}}
    files = {
        "s/server/qstat_Bf.out": "Server: head\n    flatuid = True\n",
        "s/server/qstat_Qf.out": "Queue: q\n    started = True\n\nQueue: R7\n    max_running = 1\n",
        "s/reservation/pbs_rstat_f.out": RESERVATION,
        "s/site.json": json.dumps(facts),
        "s/server_priv/accounting/20270101": "01/01/2027 00:00:00;E;1.h;user=bo group=g2 x=1\n",
        "s/../escaped": "",
    }
    with tarfile.open(tmp_path / "s.tgz", "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    site = read_site(tmp_path / "s.tgz")
    assert (site.name, list(site.queues), site.users) == (
        "head",
        ["q"],
        {"al": ["g"], "bo": ["g2"]},
    )
    assert site.reservations["R7.head"]["reserve_start"] == "1798848000"
    assert "hooks: the snapshot has none" in omitted(site)
    assert "queue R7 max_running: " in omitted(site)
    assert [path.name for path in tmp_path.iterdir()] == ["s.tgz"]
    (tmp_path / "s.tgz").write_bytes((tmp_path / "s.tgz").read_bytes()[:150])
    with pytest.raises(ValueError, match="damaged"):
        read_site(tmp_path / "s.tgz")


def test_directives_change_a_site_as_they_would_a_server():
    site = made("""
        c q a queue_type=e,priority=3; s q a max_run="[u:a=1],[u:b=1]"  # two
        s q a max_run -= "[u:a],[u:b]"
        set queue a max_run += "[u:c=2],[u:d=3]"
        create node n1,n2 resources_available.ncpus=2,comment=x
        set node @default resources_available.ncpus += 4
        unset node n1 comment; delete node n2
        set sched preempt_order = R
    """)
    assert site.queues["a"] == {"queue_type": "e", "Priority": "3", "max_run": "[u:c=2],[u:d=3]"}
    assert site.nodes == {"n1": {"resources_available.ncpus": "6"}}
    assert site.schedulers["default"].attributes == {"preempt_order": "R"}
    assert "line 2: there is no queue b" in take_printed(site, "\nset queue b started=t")[0]


@given(st.binary(min_size=1), st.binary(min_size=1))
def test_a_hook_is_read_as_print_writes_it(script, config):
    def lines(kind, data):
        coded = (base64.b64encode(data[at : at + 4]).decode() for at in range(0, len(data), 4))
        return "\n".join([f"import hook h application/x-{kind} base64 -", *coded])

    hook = made(f"create hook h\n{lines('python', script)}\n{lines('config', config)}").hooks["h"]
    assert (hook.script, hook.config) == (script, config)


WORDS = "set create unset delete import server queue node sched hook a @ = += , \" ' [ ; # \\ \n"


@given(st.lists(st.sampled_from(WORDS.split(" "))).map(" ".join) | st.text())
def test_any_line_is_followed_or_named(text):
    assert all(problem.startswith("line ") for problem in take_printed(Site(), text))


def test_a_clone_reaches_nothing_of_the_site():
    site = made("""
        create queue r queue_type=r,route_destinations="a@head.org,b@other,c"
        set queue r acl_host_enable=true,acl_hosts=login1
        set server pbs_license_info=6200@lic,mailer=/site/mail,managers="al@login1,bo@*"
    """)
    site.name, site.server["comment"] = "head", "x\ndelete queue r"
    site.configure({"peer_queue": ['"a b@c"'], "server_dyn_res": '"x !/y"', "preempt_order": "R"})
    clone = adapted(site, "ptl01", isolated=False)
    clone.schedulers["default"].files["sched_config"] = b"by_queue: true\r\n"
    schedulers.adapt(clone, "default", b"")
    assert clone.server == {"mailer": "/bin/true", "managers": "al@ptl01,bo@*"}
    assert clone.queues["r"]["route_destinations"] == "a,c"
    assert clone.queues["r"]["acl_hosts"] == "login1,ptl01"
    assert clone.schedulers["default"].files == {"sched_config": b"by_queue: true\n"}
    assert clone.schedulers["default"].attributes == {"preempt_order": "R"}
    listed = "b@other pbs_license_info mailer managers comment acl_hosts peer_queue server_dyn_res"
    assert all(word in omitted(clone) for word in listed.split())
    assert not site.omissions


def test_a_setting_without_its_colon_does_not_reach_the_site():
    schedulers.adapt(site := Site(), "default", b'# a b\nby_queue true\n peer_queue "a b@c"\n')
    assert site.schedulers["default"].files["sched_config"] == b"# a b\nby_queue: true\n"
    assert "peer_queue" in omitted(site)


def test_a_hook_is_disabled_in_words_that_pbs_takes():
    site = Site(hooks={"h": Hook({"enabled": "no"}, b"pass")})
    hooks.adapt(None, site, isolated=False)
    assert site.hooks["h"].attributes == {"enabled": "false"}


@pytest.mark.parametrize("state", ["sleep", "provisioning", "Stale"])
def test_only_an_admin_takes_a_node_out_of_a_clone(state):
    site = Site(nodes={"a": {"state": state}, "b": {"state": f"offline,{state}"}})
    clone = adapted(site, "h", isolated=True)
    assert [node.get("state") for node in clone.nodes.values()] == [None, "offline"]
    assert f"nodes a, b: {state.lower()} at the site" in omitted(clone)


def test_a_value_that_would_lose_its_quotes_is_listed():
    assert "server comment: " in omitted(adapted(Site(server={"comment": '"a"'}), "h", True))


def test_resources_that_are_only_used_are_guessed():
    site = made("""
        create node n resources_available.ngpus=2,resources_available.rack=r1
        set server job_sort_formula="max(boost, 1e3) * ncpus + eligible_time",node_group_key=rack
        set server resources_available.seats=3
    """)
    assert adapted(site, "h", isolated=True).resources == {
        "ngpus": {"type": "long", "flag": "hn"},
        "rack": {"type": "string_array", "flag": "h"},
        "boost": {"type": "float"},
        "seats": {"type": "long", "flag": "q"},
    }


def test_accounts_are_those_that_rules_name():
    take_printed(site := Site(), SERVER)
    site.schedulers["default"].files["resource_group"] = b"dept 1 root 5\ncy 2 dept 5 # x\n"
    site.add_user("a:0:0", ["g"])
    accounts.complete(site)
    assert site.users == {name: ["users"] for name in ("alice", "bob", "cy")}
    assert site.groups == ["g", "chem", "users"] and "a:0:0" in omitted(site)


def test_usage_is_as_old_as_it_was():
    site = Site(captured=1_000_000_500)
    own = site.schedulers["default"].files
    own["usage"] = struct.pack("9sdq", b"PBS_MAG!", 2, 1_000_000_000) + b"rest"
    before = int(time.time())
    schedulers.adapt(site, "default", b"")
    assert before <= struct.unpack("9sdq4s", own["usage"])[2] + 500 <= time.time()
    site.captured = 1e30  # A damaged snapshot's.
    schedulers.adapt(site, "default", b"")
    assert struct.unpack("9sdq4s", own["usage"])[2] == 0


@pytest.mark.parametrize(
    ("script", "obstacle"),
    [
        ("import pbs, socket\nsocket.gethostname()", ""),
        ("try:\n import nosuch\nexcept ImportError:\n pass", ""),
        ("try:\n import nosuch\nexcept Exception:\n pass", "no module nosuch"),
        ("from urllib import request", "network (urllib.request)"),
        ("import os\nos.system('echo x | mail a')", "network (mail)"),
        ("print 'a'", "not Python 3"),
    ],
)
def test_what_a_hook_needs(script, obstacle):
    found = "".join(hook_needs.needs(script)["obstacles"])
    assert obstacle in found and bool(found) == bool(obstacle)


def test_a_standing_reservation_goes_on_from_its_next_occurrence():
    def at(day):  # Summer time begins on the 28th.
        return datetime(2027, 3, day, 9, tzinfo=ZoneInfo("Europe/Paris"))

    begins = int(at(22).timestamp())
    standing = {
        "reserve_start": str(begins),
        "reserve_end": str(begins + 60),
        "reserve_rrule": "FREQ=WEEKLY;BYDAY=MO,TH;COUNT=9",
        "reserve_index": "3",
        "reserve_count": "9",
        "Variable_List": "PBS_TZID=Europe/Paris",
    }
    left = at(29), 60, "FREQ=WEEKLY;BYDAY=MO,TH;COUNT=5"
    assert reservations.timing(standing, at(26).timestamp()) == left


def test_an_imported_job_sleeps_for_what_it_had_left_and_mails_nobody():
    job = {"queue": "R7", "job_state": "H", "Hold_Types": "s", "Mail_Users": "a@b"}
    job |= {"Resource_List.select": "2:ngpus=1", "Resource_List.ngpus": "2"}
    job |= {"Resource_List.walltime": "01:00:00", "resources_used.walltime": "00:10:00"}
    argv = jobs.request(job | {"depend": "afterok:5.h@h"}, {"R7": "R0"}, {"5": "1.x"})
    assert " ".join(argv) == (
        "qsub -m n -o /dev/null -e /dev/null -q R0 -l select=2:ngpus=1 -l walltime=01:00:00 "
        "-W depend=afterok:1.x -- /bin/sleep 3000"
    )


def test_an_imported_job_asks_for_the_same_text():
    job = {"queue": "q", "job_state": "Q", "Resource_List.a": "x y", "Resource_List.b": '5"'}
    assert """-l a="x y" -l b='5"' """ in " ".join(jobs.request(job, {}, {}))


@pytest.mark.parametrize(
    ("command", "argv", "cause"),
    [
        (pbs_benchpress, "--site s --cluster sandbox", "--site is for --cluster private"),
        (pbs_benchpress, "--site s --dask tcp://x", "cannot go with --dask"),
        (pbs_benchpress, "--site s --use-current-setup", "cannot go with --use-current-setup"),
        (pbs_lab, "run --site s --ncpus 2", "--ncpus cannot go with --site"),
        (pbs_lab, "run --site s", "cannot read s: No such file"),
        (pbs_config, "--make-ug --import-jobs", "does not go with"),
        (pbs_config, "--multi-mom", "needs one of"),
        (pbs_config, "--multi-mom --stop 2-1", "is not numbers"),
        (pbs_config, "--multi-mom --create 2 --step-port 1", "two ports"),
    ],
)
def test_flags_that_do_not_fit(command, argv, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        status = command.main(argv.split())
    except SystemExit as error:
        status = error.code
    assert status == 2 and cause in capsys.readouterr().err
