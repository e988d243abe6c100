"""Workloads from accounting logs and from the Standard Workload Format."""

import gzip
import os
import re
import tarfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ptl.utils.replay.workload import accounting, cutting, requests, swf
from ptl.utils.replay.workload.example import write_example
from ptl.utils.replay.workload.generating import generate
from ptl.utils.replay.workload.model import WorkloadError
from ptl.utils.replay.workload.reading import read_workload
from ptl.utils.replay.workload.zones import offset_at


def gaps(workload):
    return {gap.text: gap.jobs for gap in workload.gaps if gap.jobs}


def by_id(workload):
    return {job.id: job for job in workload.jobs}


def test_a_job_is_as_it_was_submitted(log):
    asks = {"ncpus": 4, "nodect": 2, "select": "2:ncpus=2:ngpus=1", "ngpus": 2, "lic": 3}
    log.record(0, "Q", "7", user="ann", queue="in", ctime=0, qtime=0, etime=None, asks=asks)
    log.job("7", 0, 30, 130, asks=asks, account='"my lab"', project="p", jobname="sim")
    (job,) = log.read().jobs
    assert (job.id, job.arrival, job.user, job.group) == ("7", log.t0, "ann", "g")
    assert (job.project, job.account, job.name) == ("p", "my lab", "sim")
    assert (job.queue, job.route, job.eligible, job.deleted) == ("q", ("in", "q"), None, None)
    assert job.resources == {"select": "2:ncpus=2:ngpus=1", "lic": "3"}
    assert (job.ncpus, job.tasks[0].run_time, job.tasks[0].start) == (4, 100, log.t0 + 30)


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        ("nodes=2:ppn=2 select=2:ncpus=2 place=scatter mem=1gb", "select=2:ncpus=2 place=scatter"),
        ("select=1 min_walltime=10 walltime=99 soft_walltime=5", "select=1 min_walltime=10"),
        (
            "nodes=2:ppn=4:ib+big mem=3mb",
            "select=2:ncpus=4:mem=1024kb+1:ncpus=1:mem=1024kb place=scatter",
        ),
        ("ncpus=6 nodect=2 walltime=5", "walltime=5 select=2:ncpus=3"),
    ],
)
def test_a_request_is_one_that_pbs_takes(logged, expected):
    logged, expected = (dict(w.split("=", 1) for w in t.split()) for t in (logged, expected))
    assert requests.request(logged)[0] == expected


def test_end_records_alone_give_the_same_jobs(log):
    log.job("1", 0, 0, 100)
    log.job("2", 10, 100, 150)
    log.job("3[1]", 120, 150, 160)
    log.job("3[2]", 120, 150, 170)
    workload = log.read(kinds="E")
    found = [(j.id, j.arrival - log.t0, j.indices, j.tasks[-1].run_time) for j in workload.jobs]
    assert found == [("1", 0, "", 100), ("2", 10, "", 50), ("3[]", 120, "1-2", 20)]
    assert [job.tasks[0].running_at(workload.start) for job in workload.jobs] == [
        True,
        False,
        False,
    ]
    assert gaps(workload) == {accounting.NO_Q: 3}


def test_a_period_has_the_jobs_that_were_there(log):
    log.offset = lambda when: -6 * 3600
    log.job("1", 0, 0, 50)
    log.job("2", 0, 0, 100)
    log.job("3", 10, 100, 200, depend="afterok:1.srv@srv:2.srv@srv", etime=100)
    log.job("4", 120, 200, 300)
    log.job("5", 121, 300, 400)
    workload = log.read("2024-05-06 04:01", "2024-05-06 04:02:00")
    assert (workload.start - log.t0, workload.end - log.t0) == (60, 120)
    assert list(by_id(workload)) == ["2", "3", "4"]
    assert (workload.jobs[1].depend, workload.jobs[1].eligible) == ((("afterok", "2"),), None)
    assert offset_at(workload.timezone, log.t0) == -6 * 3600


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/Denver", "Asia/Kathmandu"])
def test_the_zone_fits_across_a_change_of_the_clocks(log, zone):
    before = os.environ.get("TZ")
    log.t0, log.offset = 1709800000, lambda when: offset_at(zone, when)
    for day in range(30):
        log.job(str(day), day * 86400, day * 86400 + 5, day * 86400 + 60)
    workload = log.read()
    assert [job.arrival - log.t0 for job in workload.jobs] == [day * 86400 for day in range(30)]
    for job in workload.jobs:
        assert offset_at(workload.timezone, job.arrival) == offset_at(zone, job.arrival)
    assert os.environ.get("TZ") == before


def test_what_the_log_lacks_is_filled_in_and_counted(log):
    log.job("1", 0, 0, 300)
    log.job("2", 1, 40, 340, etime=40)
    log.job("3", 2)
    log.record(50, "D", "3", requestor="ann@srv")
    log.job("4", 3, etime=None)
    log.job("5", 4, 330)
    log.job("6", 5, 20, 320, queue="R9", resvID="R9.srv")
    workload = log.read()
    jobs = by_id(workload)
    assert "4" not in jobs
    assert (jobs["2"].eligible, jobs["3"].deleted) == (log.t0 + 40, log.t0 + 50)
    assert [jobs[name].tasks[0].run_time for name in "35"] == [300, 300]
    assert (jobs["6"].queue, jobs["6"].eligible) == ("", log.t0 + 20)
    assert gaps(workload) == {
        cutting.HELD: 2,
        cutting.DELETED_UNRUN: 1,
        cutting.NEVER_ELIGIBLE: 1,
        cutting.UNKNOWN_TIME: 1,
        accounting.RESERVED: 1,
    }


def test_an_array_keeps_its_indices_as_far_as_qsub_can_name_them(log):
    log.job("1[]", 0, array_indices="2-10:2")
    for index, start, end in [(2, 0, 100), (4, 0, 20), (6, 20, 90), (8, 90, 150)]:
        log.job(f"1[{index}]", 0, start, end)
    log.record(140, "D", "1[]", requestor="ann@srv")
    (job,) = log.read().jobs
    assert (job.indices, job.deleted) == ("2-10:2", log.t0 + 140)
    assert [task.run_time for task in job.tasks] == [100, 20, 70, 60, 65]
    later = log.read(str(log.t0 + 30))
    assert (later.jobs[0].indices, gaps(later)[cutting.RENUMBERED]) == ("2-5", 1)
    (last,) = log.read(str(log.t0 + 145)).jobs
    assert (last.indices, last.tasks[0].run_time) == ("", 60)


def test_an_index_that_was_deleted_by_itself_is_left_out(log):
    log.job("1[]", 0, array_indices="1-3")
    log.record(5, "D", "1[3]", requestor="ann@srv")
    log.job("2[]", 0, array_indices="1-3")
    log.job("2[1]", 0, 10, 20)
    log.job("2[2]", 0, 10, 20)
    log.record(20, "E", "2[]", user="ann", ctime=0)
    workload = log.read()
    assert [job.indices for job in workload.jobs] == ["1-2", "1-2"]
    assert gaps(workload)[accounting.INDEX_LOST] == 2


def test_what_is_left_out_is_counted_within_the_period(log, tmp_path):
    day = 86400
    for number, when in enumerate((-3 * day, 0, 3 * day)):
        log.record(when, "Q", f"9{number}", queue="q")
        log.record(when + 9, "D", f"9{number}", requestor="ann@srv")
    log.job("1", 0, 0, 100)
    assert gaps(log.read("2024-05-06", "2024-05-06")) == {accounting.NO_OWNER: 1}
    (tmp_path / "trace").write_text(SWF)
    assert swf.NO_SIZE not in gaps(read_workload([str(tmp_path / "trace")], None, "1714989625"))


def test_a_log_that_is_short_or_out_of_order_is_remarked_on(log):
    def remarks(*period):
        return " ".join(gap.text for gap in read_workload([str(log.path)], *period).gaps)

    log.job("1", 0, 0, 100)
    log.job("2", -7200, -7200, -7100)
    log.write()
    assert not re.search("covers only|back in time", remarks("2024-05-06", "2024-05-06"))
    assert "covers only part of the period" in remarks("2024-05-01")
    assert "covers only part of the period" in remarks(None, "2024-05-31")
    log.path.write_text("".join(line for _, line in log.lines))
    assert "back in time at 1 place" in remarks()


def test_a_suspension_is_no_part_of_the_run_time(log):
    log.job("1", 0, 0, 100)
    log.record(10, "z", "1", requestor="s")
    log.record(40, "r", "1", requestor="s")
    log.job("2", 0, 10, 40)
    log.job("3", 200, 200, 5000, more={"resources_used.walltime": "00:01:00"})
    workload = log.read()
    assert [job.tasks[0].run_time for job in workload.jobs] == [70, 30, 60]
    assert workload.vnodes["n1"].peak == {"ncpus": 1}


def test_an_id_that_comes_again_is_another_job(log):
    log.job("1", 0, 0, 10)
    log.job("1", 20, 20, 50)
    assert list(by_id(log.read())) == ["1", "1~2"]


def test_every_way_of_keeping_a_log_reads_the_same(logs, tmp_path):
    log = logs("snapshot_1/server_priv/accounting")
    log.job("1", 0, 5, 10)
    expected, text = log.read().jobs, log.path.read_bytes()
    (tmp_path / "a.gz").write_bytes(gzip.compress(text))
    (tmp_path / "b.txt").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"))
    (tmp_path / "snapshot_1/pbs.conf").touch()
    with tarfile.open(tmp_path / "s.tgz", "w:gz") as archive:
        archive.add(tmp_path / "snapshot_1", "snapshot_1")
    for names in (["a.gz"], ["b.txt"], ["s.tgz"], ["snapshot_1"], ["a.gz", "b.txt"]):
        assert read_workload([str(tmp_path / name) for name in names]).jobs == expected
    (tmp_path / "s.tgz").write_bytes((tmp_path / "s.tgz").read_bytes()[:-6])
    with pytest.raises(WorkloadError, match="is damaged"):
        read_workload([str(tmp_path / "s.tgz")])


@pytest.mark.parametrize("mode", ["w", "w:bz2"])
def test_an_archive_is_checked_whatever_its_name(logs, tmp_path, mode):
    log, path = logs("snapshot/server_priv/accounting"), tmp_path / "snapshot.part"
    for number in range(9):
        log.job(str(number), number, 10, 20)
    expected = log.read().jobs
    (tmp_path / "snapshot/pbs.conf").touch()
    with tarfile.open(path, mode) as archive:
        archive.add(tmp_path / "snapshot", "snapshot")
    assert read_workload([str(path)]).jobs == expected
    path.write_bytes(path.read_bytes().rstrip(b"\0")[:-6])
    with pytest.raises(WorkloadError, match="is damaged"):
        read_workload([str(path)])


def test_bad_input_is_named(log, tmp_path):
    log.job("1[]", 0, array_indices="1-999999999")
    (tmp_path / "notes").write_text("hello\n")
    (tmp_path / "bad.tgz").write_text("hello\n")
    for arguments, message in [
        (([str(tmp_path / "none")],), "no such file"),
        (([str(tmp_path / "notes")],), "no accounting records"),
        (([str(tmp_path / "bad.tgz")],), "is damaged"),
        (([log.write()],), "at most 1,000,000 jobs"),
        (
            ([log.write()], None, "2024-05-01"),
            "no jobs to replay in that period; it runs from 2024",
        ),
        (([log.write()], "2023-01-01", "2023-01-02"), "no log of that period"),
        (([log.write()], "2024-05-07", "2024-05-06"), "ends .* before it begins"),
        (([log.write()], "soon"), "not a date"),
    ]:
        with pytest.raises(WorkloadError, match=message):
            read_workload(*arguments)


SWF = """\
; UnixStartTime: 1714989600
; TimeZoneString: Europe/Paris
; MaxNodes: 4
; MaxProcs: 16
1 0 5 100 8 -1 -1 8 600 -1 1 3 1 -1 2 -1 -1 -1
2 10 95 50.0 4 25 -1 4 -1 -1 0 4 1 -1 -1 -1 1 0
2 10 95 20 4 -1 -1 4 -1 -1 2 4 1 -1 -1 -1 -1 -1
3 20 30 -1 -1 -1 -1 2 60 -1 5 4 1 -1 -1 -1 -1 -1
4 30 -1 -1 -1 -1 -1 -1 -1 -1 -1 4 1 -1 -1 -1 -1 -1
"""


def test_swf(tmp_path):
    (tmp_path / "trace").write_text(SWF)
    workload = read_workload([str(tmp_path / "trace")])
    one, two, three = workload.jobs
    assert (workload.timezone, workload.machine) == ("Europe/Paris", {"nodes": 4, "ncpus": 16})
    assert (one.user, one.queue, one.ncpus, one.tasks[0].start) == (
        "user3",
        "queue2",
        8,
        1714989605,
    )
    assert (two.resources["walltime"], two.depend) == ("00:00:50", (("afterany", "1"),))
    assert (two.tasks[0].cput, two.tasks[0].exit_status, three.deleted) == (100, 1, 1714989650)
    assert gaps(workload) == {swf.NO_WALLTIME: 1, swf.NO_SIZE: 1, cutting.DELETED_UNRUN: 1}
    (tmp_path / "trace").write_text(SWF.replace("Paris", "Pariss"))
    assert "Europe/Pariss" in read_workload([str(tmp_path / "trace")]).gaps[-1].text
    (tmp_path / "trace").write_text(SWF + "5 1 2\n")
    with pytest.raises(WorkloadError, match="trace, line 10: expected 18 numbers"):
        read_workload([str(tmp_path / "trace")])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_damaged_source_gives_a_sound_workload_or_a_message(logs, data):
    log = logs("damaged")
    log.job("1", 0, 5, 50)
    log.job("2[]", 1, array_indices="1-3", depend="afterok:1.srv")
    log.job("2[1]", 1, 50, 70)
    log.write()
    words = data.draw(st.sampled_from([log.path.read_text(), SWF])).split(" ")
    for _ in range(4):
        place = data.draw(st.integers(0, len(words) - 1))
        key, sign, _ = words[place].rpartition("=")
        words[place] = key + sign + data.draw(st.sampled_from(["", "0", "-1", "x", "9" * 11, "\n"]))
    log.path.write_text(" ".join(words))
    try:
        workload = read_workload([str(log.path)])
    except WorkloadError as error:
        assert str(log.path) in str(error)
        return
    assert [job.arrival for job in workload.jobs] == sorted(job.arrival for job in workload.jobs)
    assert all(task.run_time >= 0 for job in workload.jobs for task in job.tasks)


def test_the_generator_is_seeded_and_gives_the_load():
    workload = generate(300, nodes=4, load=0.8)
    assert workload == generate(300, nodes=4, load=0.8) != generate(300, nodes=4, load=0.8, seed=2)
    work = sum(job.ncpus * task.run_time for job in workload.jobs for task in job.tasks)
    assert work == pytest.approx(0.8 * 32 * 6 * 3600, rel=0.01)


def test_the_example_lacks_nothing_and_replaces_nothing(tmp_path):
    write_example(tmp_path / "example.log")
    write_example(tmp_path / "example.log")
    workload = read_workload([str(tmp_path / "example.log")])
    assert (len(workload.jobs), gaps(workload)) == (200, {})
    assert [vnode.peak for vnode in workload.vnodes.values()] == [{"ncpus": 8}] * 8
    (tmp_path / "mine").write_text("mine")
    with pytest.raises(WorkloadError, match="File exists"):
        write_example(tmp_path / "mine")
