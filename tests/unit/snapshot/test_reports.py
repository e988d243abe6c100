"""``Server``'s reports and ``pbs_stat``, on a cluster that is small enough to work out on paper."""

import json
import shlex

import pytest

from ptl.bin.pbs_stat import main
from ptl.lib.core.errors import ClusterError
from ptl.lib.hosts.recorded import format_status
from ptl.lib.pbs_testlib import JOB, NODE, QUEUE, RESV, SERVER, PbsAttribute, Scheduler, Server

#: It is 12:00 in Paris.
NOW = 1798714800


def at(hour):
    return f"Thu Dec 31 {hour}:00:00 2026"


def node(id, state, ncpus, assigned, **more):
    amounts = {"resources_available.ncpus": ncpus, "resources_assigned.ncpus": assigned}
    return {"id": id, "state": state, **amounts, **more}


def job(id, user, state, ncpus, **more):
    owner = {"euser": user, "egroup": "staff", "project": "p", "queue": "workq"}
    return {"id": id, **owner, "job_state": state, "Resource_List.ncpus": ncpus, **more}


MEMORY = {"resources_available.mem": "4gb", "resources_assigned.mem": "1048576kb"}
BORROWED = dict.fromkeys(MEMORY, "@a")
RUN = {"stime": at(11), "Resource_List.walltime": "03:00:00"}
COUNTS = "Queued:2 Running:1 Exiting:0 Expired:1"
ARRAY = job("2[].s", "bob", "B", "1", array_state_count=COUNTS)
OBJECTS = {
    "server/qstat_Bf.out": (
        SERVER,
        {
            "id": "s",
            "pbs_version": "23.06",
            "max_run_soft": "[u:PBS_GENERIC=0],[u:ann=3]",
            "max_queued": "[o:PBS_ALL=10]",
            "queued_jobs_threshold_res.ncpus": "[g:staff=9]",
            "max_run_res.mem": "[p:p=2gb]",
        },
    ),
    "server/qstat_Qf.out": (QUEUE, {"id": "workq", "max_user_res.ncpus": "5"}),
    "node/pbsnodes_va.out": (
        NODE,
        node("a", "free", "4", "2", jobs="1.s/0", **MEMORY),
        node("b", "free", "4", "1", jobs="2[2].s/0", **BORROWED),
        node("c", "free", "4", "0"),
        node("d", "state-unknown,down", "64", "0"),
        node("e", "job-exclusive", "4", "1", jobs="4.s/0"),
    ),
    "job/qstat_tf.out": (
        JOB,
        job("1.s", "ann", "R", "2", exec_vnode="(a:ncpus=2:mem=1gb)", **RUN)
        | {"Resource_List.mem": "1gb"},
        ARRAY,
        job("2[1].s", "bob", "X", "1"),
        job("2[2].s", "bob", "R", "1", exec_vnode="(b:ncpus=1)", **RUN),
        job("2[3].s", "bob", "Q", "1"),
        job("2[4].s", "bob", "Q", "1"),
        # On a it needs only what job 1 gives back, and on b more than 2[2] does.
        job("3.s", "cy", "Q", "4")
        | {"estimated.start_time": at(14), "estimated.exec_vnode": "(a:ncpus=2)+(b:ncpus=2)"},
        job("4.s", "ann", "R", "1", exec_vnode="(e:ncpus=1)", **RUN),
    ),
    "reservation/pbs_rstat_f.out": (
        RESV,
        {"id": "R9.s", "reserve_state": "RESV_CONFIRMED", "resv_nodes": "(c:ncpus=1)"}
        | {"reserve_start": at(13), "reserve_end": at(15), "queue": "R9"},
    ),
}


@pytest.fixture
def snap(tmp_path):
    files = {name: format_status(objects, kind) for name, (kind, *objects) in OBJECTS.items()}
    files["job/qstat_f.out"] = format_status([OBJECTS["job/qstat_tf.out"][1], ARRAY], JOB)
    files |= {"ctime": str(NOW), "site.json": '{"timezone": "Europe/Paris"}'}
    files |= {"sched_priv/sched_config": "fair_share: true\n", "sched_priv/dedicated_time": ""}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_utilization_counts_vnodes_in_service_and_borrowed_memory_once(snap):
    server = Server(snap=snap)
    assert server.utilization() == {"ncpus": [4, 16], "mem": [1 << 20, 4 << 20], "nodes": [3, 4]}
    assert server.utilization("ncpus,arch", entity={"user": "bob"}) == {
        "ncpus": [1, 16],
        "nodes": [1, 4],
    }
    with pytest.raises(ValueError, match=r"where 2\[\].s runs is not known"):
        server.utilization(jobs=server.status(JOB), entity={"user": "bob"})


def test_classes_show_what_a_new_job_could_get(snap):
    found = Server(snap=snap).equivalence_classes(NODE, ["resources_available.ncpus"])
    assert {each.attributes["ncpus"]: each.entities for each in found} == {
        2: ["a"],
        3: ["b"],
        4: ["c"],
        0: ["d", "e"],
    }


def test_a_hole_ends_when_something_needs_it(snap):
    def holes():
        found = Server(snap=snap).whats_available(["resources_available.ncpus"])
        return {time: [each.entities for each in classes] for time, classes in found.items()}

    assert holes() == {"01:00:00": [["c"]], "02:00:00": [["b"]], "infinity": [["a"]]}
    (snap / "sched_priv/dedicated_time").write_text("12/31/2026 13:30 12/31/2026 14:00\n")
    assert holes() == {"01:00:00": [["c"]], "01:30:00": [["a"], ["b"]]}


def test_each_limit_counts_the_jobs_that_pbs_counts(snap):
    server = Server(snap=snap)
    rows = {(r["limit_type"], r["id"]): r["usage/limit"] for r in server.limits_info()}
    assert rows == {
        ("max_run_soft", "u:ann"): "2/3",
        ("max_run_soft", "u:bob/PBS_GENERIC"): "1/0",
        ("max_queued", "o:PBS_ALL"): "6/10",
        ("queued_jobs_threshold_res", "g:staff"): "6/9",
        ("max_run_res", "p:p"): "1048576/2097152",
        ("max_user_res", "u:ann/PBS_GENERIC"): "3/5",
        ("max_user_res", "u:bob/PBS_GENERIC"): "1/5",
    }
    assert [row["remainder"] for row in server.limits_info(over=True)] == [-1]
    assert server.limits_info("o", jobs=[ARRAY])[0]["usage/limit"] == "3/10"
    with pytest.raises(ValueError, match="shows no egroup"):
        server.limits_info("g", jobs=[{"id": "1.s", "job_state": "Q"}])


def test_a_snapshot_can_only_be_read(snap):
    server = Server(snap=snap)
    assert server.status(JOB, "job_state", id="2[2].s") == [{"id": "2[2].s", "job_state": "R"}]
    assert Scheduler(server).sched_config["fair_share"] == "true"
    for change in (lambda: server.deljob("1.s"), server.stop, lambda: server.log_match("x")):
        with pytest.raises(ClusterError, match="snapshot"):
            change()


@pytest.mark.parametrize(
    ("flags", "printed"),
    [
        ("-U -r ncpus --user ann", "ncpus: (3/16) 18.8%|nodes: (2/4) 50.0%"),
        ("--nodes -r ncpus,mem -C",
         "resources_available.ncpus:16|resources_available.mem:4194304kb"),
        ("--nodes -r 'ncpus>4' -s", "resources_available.ncpus>4:|d"),
        ("--jobs -a job_state -c", "job_state=R:3|job_state=Q:3"),
        ("--jobs -a \"euser=ann&&Resource_List.ncpus<2&&job_state='R'\" -c",
         "euser=ann:1|Resource_List.ncpus<2:1|job_state=R:1"),
        ("--jobs --id 3 -a euser --sline", "3.s: euser=cy"),
        ("-n -T -r ncpus", "4:ncpus=4|1:ncpus=64"),
        ("-j -a euser", "2:euser=ann|1:euser=bob|1:euser=cy"),
        ("--over-soft-limits -s", "u:bob/PBS_GENERIC"),
    ],
)  # fmt: skip
def test_the_command(snap, capsys, flags, printed):
    assert main(["--snap", str(snap), *shlex.split(flags)]) == 0
    assert capsys.readouterr().out.splitlines() == printed.split("|")


@pytest.mark.parametrize("flags", ["-U -r", "-n -r", "-b -r", "-n -a", "-b -a"])
def test_a_name_in_any_letter_case_gives_the_same_figures(snap, capsys, flags):
    name, printed = "ncpus" if "-r" in flags else "resources_available.ncpus", []
    for spelling in (name, name.upper()):
        assert main(["--snap", str(snap), *flags.split(), spelling]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]


def test_a_full_vnode_is_no_hole_whatever_is_shown_of_it(snap):
    nodes = [node("x", "job-busy", "4", "4"), node("y", "free", "4", "3")]
    (classes,) = Server(snap=snap).whats_available("state", nodes=nodes).values()
    assert [each.entities for each in classes] == [["y"]]


def test_a_resource_that_nothing_has_is_warned_of(snap, caplog):
    assert main(["--snap", str(snap), "--nodes", "-r", "ncpu", "-C"]) == 0
    assert "no node has resources_available.ncpu" in caplog.text


def test_a_listing_as_windows_saves_it(snap, capsys):
    text = (snap / "node/pbsnodes_va.out").read_text().replace("\n", " \r\n")
    (snap / "saved").write_bytes(text.encode("utf-8-sig"))
    assert main(["--nodes-file", str(snap / "saved"), "--id", "a", "-r", "ncpus", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == [{"id": "a", "resources_available.ncpus": 4}]


def test_the_report_says_what_it_could_not_work_out(snap, capsys):
    assert main(["--snap", str(snap), "--report"]) == 0
    report = capsys.readouterr().out
    for line in ("R: 3\nQ: 3", "users: 3", "Server soft limits: 2", "not known: the hooks"):
        assert line in report


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--nodes-file {}/node/pbsnodes_va.out -U --user ann", "the jobs are not known"),
        ("--jobs-file {}/node/pbsnodes_va.out", "not a full listing of jobs"),
        ("--snap {}/job --nodes", "is not a snapshot"),
        ("--snap {} --nodes -a stat", "did you mean 'state'"),
        ("--snap {} --nodes -a state -C", "not an amount"),
        ("--snap {} --eval-formula --id 99", "there is no job '99'"),
        ("--snap {} -U -r ngpus", "no vnode in service has"),
    ],
)
def test_what_cant_be_answered_is_refused(snap, capsys, flags, said):
    assert main(flags.format(snap).split()) in (2, 3)
    printed = capsys.readouterr()
    assert (printed.out, said in printed.err) == ("", True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-U --json", "-U does not take"),
        ("-U --snap x --cli", "--cli needs a live host"),
        ("--mode --snap x", "--mode needs a live host"),
        ("--jobs --resolve-indirectness", "is about nodes"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(capsys, flags, said):
    with pytest.raises(SystemExit):
        main(flags.split())
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("server", "flags", "said"),
    [
        ("state_count = Queued:1 Running:0", "-a euser=ann", "euser only to managers"),
        ("state_count = Queued:1 Running:1", "", "hides other users' jobs"),
    ],
)
def test_what_pbs_hid_from_a_user_is_not_counted_as_none(snap, capsys, server, flags, said):
    (snap / "server/qstat_Bf.out").write_text(f"Server: s\n    {server}\n")
    for name in ("job/qstat_f.out", "job/qstat_tf.out"):
        (snap / name).write_text("Job Id: 1.s\n    Job_Owner = ann@s\n    job_state = Q\n")
    assert main(["--snap", str(snap), "--jobs", "-c", *flags.split()]) in (2, 3)
    assert said in capsys.readouterr().err


def test_a_snapshots_accounting_counts_an_array_once(snapshot, capsys, caplog):
    record = "12/29/2026 03:03:20;E;{}.s;Resource_List.ncpus=10\n"
    log = "".join(map(record.format, ("1[1]", "1[2]", "1[]")))
    path = snapshot({"server_priv/accounting/20261229": log})
    assert main(["-A", str(path), "-r", "ncpus", "-C"]) == 0
    # The snapshot's other two days, of which one is gzipped, have 2 each.
    assert (capsys.readouterr().out, caplog.text) == ("Resource_List.ncpus:24\n", "")


def test_an_attribute_hides_its_resource_and_text_but_no_amount():
    text, size = PbsAttribute("Resource_List.lab", "chem"), PbsAttribute("mem", "2gb")
    text.obfuscate_name("x")
    text.obfuscate_value()
    size.obfuscate_value()
    assert (text.name, len(text.value), size.value) == ("Resource_List.x", 4, "2gb")
    assert text.value != "chem"
