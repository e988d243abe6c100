"""The hook script, given the events that OpenPBS 23.06 gives it."""

import ast
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ptl.utils.allocation import hook, notes
from ptl.utils.allocation.binding.script import script
from ptl.utils.analysis.lives import model
from ptl.utils.pbs_allocation import Ledger, Usage, hook_script

STAND_IN = str(Path(__file__).with_name("stand_in.py"))
Pbs, Rejected = map(runpy.run_path(STAND_IN).get, ("Pbs", "Rejected"))


def with_sweep(text, *command):
    return re.sub(r"(?m)^SWEEP = .*", lambda _: f"SWEEP = {list(command)!r}", text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hook")


@pytest.fixture(scope="module")
def text(folder):
    yield with_sweep(hook_script(folder / "it's $(a) ledger.db"), "true")
    for name in [name for name in sys.modules if name.startswith("pbs_alloc_hook")]:
        del sys.modules[name]


@pytest.fixture
def ledger(folder):
    for path in folder.iterdir():
        path.unlink()
    with Ledger(folder / "it's $(a) ledger.db") as opened:
        opened.deposit("bio", 10_000)
        yield opened


@pytest.fixture
def pbs(ledger, text, monkeypatch):
    module = Pbs(text)
    module.sweeps = []
    monkeypatch.setitem(sys.modules, "pbs", module)
    monkeypatch.setattr(subprocess, "call", lambda argv, **_: module.sweeps.append(argv[-1]))
    yield module
    assert module.log == []


def charges(ledger):
    return [(e.run, -e.amount) for e in ledger.statement().entries if e.action == "charge"]


def test_three_refused_starts_leave_one_hold_and_one_charge(pbs, ledger):
    job = pbs.job("1.h", walltime="01:00:00")
    for _ in range(4):
        pbs.start(job)
        assert [hold.amount for hold in ledger.holds()] == [7200]
    pbs.end(job, 0, "00:01:05")
    pbs.fire(pbs.JOBOBIT, job)
    assert (ledger.holds(), charges(ledger), pbs.sweeps) == ([], [(4, 130)], [])


def test_a_start_that_fails_on_the_mom_is_free(pbs, ledger):
    assert hook.FAILED_STARTS == model.FAILED_STARTS
    pbs.end(pbs.start(pbs.job("1.h")), -16, "00:00:01")
    assert (ledger.holds(), charges(ledger)) == ([], [])


def test_deleting_a_checkpointed_job_does_not_charge_its_last_part_again(pbs, ledger):
    start = ledger.now() - 90
    ledger.charge(Usage("1.h", "bio", 10, 2, run=2, start=start, end=start + 10))
    job = pbs.job("1.h")
    job.run_count, job.stime, job.resources_used = 1, start, {"walltime": "00:00:25"}
    pbs.fire(pbs.JOBOBIT, job)
    assert charges(ledger) == [(2, 20)]


def test_a_requeued_run_is_charged_by_estimate(pbs, ledger):
    job = pbs.job("1.h", walltime="00:00:20")
    for elapsed in (9, 300):
        pbs.end(pbs.start(job), -11, None, elapsed)
    assert (ledger.holds(), charges(ledger)) == ([], [(1, 18), (2, 40)])
    assert not ledger.is_charged("1.h", 1)


@pytest.mark.parametrize(
    ("place", "sharing", "each_second"),
    [("free", 0, 2 + 512), ("excl", 0, 4 + 1024), ("shared", 2, 4 + 1024), ("excl", 5, 2 + 512)],
)
def test_a_hold_is_for_all_that_the_job_keeps_from_others(pbs, ledger, place, sharing, each_second):
    for name in ("mem", "ngpus"):
        ledger.set_rate(name, 1)
    pbs.node.sharing = sharing
    pbs.start(pbs.job("1.h", walltime="00:00:02", mem="512mb", place=place))
    assert ledger.holds()[0].amount == 2 * each_second


@pytest.mark.parametrize(
    ("asked", "cost"),
    [
        ({"walltime": "01:23:21"}, 10_002),
        ({"ncpus": 3}, 10_800),
        ({"select": "2:ncpus=3:arch='a+9:ncpus=9'+mem=1gb", "walltime": "2000"}, 14_000),
        ({"nodes": "3:ppn=4", "min_walltime": "1000"}, 12_000),
    ],
)
def test_qsub_refuses_what_the_project_cannot_pay_for(pbs, asked, cost):
    with pytest.raises(Rejected, match=f"needs {cost} credits, and project bio has 10000"):
        pbs.submit(pbs.job("", **asked))


def test_qsub_gives_a_job_the_benefit_of_its_queue(pbs):
    pbs.workq.resources_default["walltime"] = "00:10:00"
    assert pbs.submit(pbs.job("", ncpus=16)).Hold_Types == "n"
    pbs.workq.queue_type = "route"
    assert pbs.submit(pbs.job("", ncpus=999)).Hold_Types == "n"


def test_qsub_refuses_strangers_and_unknown_accounts(pbs, ledger):
    ledger.set_members("bio", ["bob"])
    with pytest.raises(Rejected, match="amy is not a member"):
        pbs.submit(pbs.job(""))
    ledger.configure(charge_by="account")
    with pytest.raises(Rejected, match="_pbs_project_default has no account"):
        pbs.submit(pbs.job(""))


def test_a_job_waits_held_for_credits_that_others_hold_or_that_are_to_come(pbs, ledger):
    first, second = pbs.start(pbs.job("1.h")), pbs.job("")
    second.Hold_Types = "u"
    assert (pbs.submit(second).Hold_Types, pbs.sweeps) == ("up", [])
    pbs.end(first, 0, "00:00:01")
    assert pbs.sweeps == ["jobs"]
    ledger.deposit("bio", 10**6, start=ledger.now() + 999)
    assert pbs.submit(pbs.job("", ncpus=99)).Hold_Types == "p"


def test_a_start_that_leaves_a_queued_job_short_calls_the_sweep(pbs):
    first, second = (pbs.submit(pbs.job(name)) for name in ("1.h", "2.h"))
    pbs.start(first)
    assert pbs.sweeps == ["jobs"]
    with pytest.raises(Rejected, match=r"needs 7200 credits.* 2800 available"):
        pbs.start(second)
    assert (second.Hold_Types, pbs.cycles_ended) == ("p", 0)


def test_a_subjob_is_refused_only_if_that_cannot_stall_the_scheduler(pbs, ledger):
    subjob = pbs.job("1[2].h", ncpus=3)
    with pytest.raises(Rejected):
        pbs.start(subjob)
    assert (pbs.cycles_ended, pbs.sweeps) == (1, ["jobs"])
    pbs.workq.partition = "other"
    pbs.start(subjob)
    pbs.workq.partition = None
    with ledger.transaction() as db:
        notes.put(db, notes.CUT_SHORT, ledger.now() - 999)
    pbs.start(subjob)
    assert ["starts although" in pbs.log.pop() for _ in range(2)] == [True, True]


def test_qalter_is_checked_but_changes_no_hold_itself(pbs, ledger):
    job = pbs.start(pbs.job("1.h"))
    pbs.alter(job, walltime="5000")
    assert (ledger.holds()[0].amount, pbs.sweeps) == (7200, ["jobs"])
    with pytest.raises(Rejected, match="needs 10002 credits"):
        pbs.alter(job, walltime="5001")


def test_a_price_past_the_limit_is_no_way_round_the_ledger(pbs):
    with pytest.raises(Rejected, match="the limit is"):
        pbs.start(pbs.job("1.h", ncpus=10**8, walltime=str(10**9)))


def test_users_see_their_own_accounts(pbs, ledger):
    ledger.deposit("chem", 5)
    ledger.set_members("bio", ["amy"])
    ledger.set_members("chem", ["bob"])
    job = pbs.job("")
    job.Job_Name, job.project = "pbsalloc_balance", None
    with pytest.raises(Rejected, match=r"for amy\nbio: 10000 available [^\n]*$"):
        pbs.submit(job)
    job.project = "chem"
    with pytest.raises(Rejected, match="not a member"):
        pbs.submit(job)


def test_jobs_go_on_without_the_ledger_and_do_not_wait_for_it(pbs, ledger, monkeypatch):
    os.rename(ledger.path, f"{ledger.path}.away")
    pbs.end(pbs.start(pbs.submit(pbs.job("1.h"))), 0, "00:00:01")
    assert ["cannot open" in pbs.log.pop() for _ in range(3)] == [True] * 3
    os.rename(f"{ledger.path}.away", ledger.path)
    monkeypatch.setattr(time, "time", lambda now=time.time(): now)  # noqa: B008
    with ledger.transaction():
        pbs.start(pbs.job("2.h"))
    assert "locked" in pbs.log.pop()


def test_nothing_is_open_between_events_for_a_fork_to_inherit(pbs, ledger):
    ledger.close()
    pbs.start(pbs.job("1.h"))
    links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    assert [link for link in links if link.startswith(ledger.path)] == []
    # Nor did the hook wait for the disk.
    assert os.path.getsize(f"{ledger.path}-wal") and len(ledger.holds()) == 1


@pytest.mark.parametrize(("sweep", "verdict"), [("true", "works"), ("/no/python", "No such file")])
def test_the_proof(ledger, tmp_path, sweep, verdict):
    text = with_sweep(script(ledger.path, "pbs.conf", proof=str(tmp_path)), sweep)
    (tmp_path / "pbs.py").touch()
    subprocess.run([sys.executable, "-S", "-E", "-"], input=text.encode(), cwd=tmp_path, check=True)
    assert verdict in (tmp_path / "verdict").read_text()


#: What came after Python 3.6, or SQLite 3.24, and is likely to be reached for.
LATER = (
    r"__future__|dataclass|removeprefix|removesuffix|missing_ok|capture_output|text=True|strict="
    r"|nullcontext|isascii|cached_property|functools.cache\b|pairwise|time_ns|\.backup\(|=[}!:].*\"$"
    r"|RETURNING|\biif\(|NULLS (FIRST|LAST)|GENERATED|STRICT|VACUUM INTO|\) FILTER| OVER "
)


def test_the_script_has_nothing_that_python_3_6_lacks(text):
    sources = ast.literal_eval(re.search(r"(?m)^SOURCES = (.*)", text)[1])
    for name, source in [*sources, ("script", re.sub(r"(?m)^SOURCES = .*", "", text))]:
        assert not re.search(LATER, source, re.MULTILINE), name
        for node in ast.walk(ast.parse(source, feature_version=(3, 6))):
            assert not isinstance(node, ast.NamedExpr), name
            if isinstance(node, ast.Subscript):
                assert ast.unparse(node.value) not in ("list", "dict", "tuple", "set"), name


@pytest.mark.parametrize("python", [sys.executable, "python3.6"], ids=["ours", "3.6"])
def test_every_event_runs_on_the_standard_library_alone(ledger, text, tmp_path, python):
    found = shutil.which(python)
    if not found or subprocess.run([found, "-V"], capture_output=True).returncode:
        pytest.skip(f"there is no {python} on PATH")
    (tmp_path / "hook.py").write_text(text)
    said = subprocess.check_output([found, "-S", "-E", STAND_IN, tmp_path / "hook.py"], text=True)
    assert "Insufficient balance to reserve job (JobId 2[1].h)" in said
    assert "bio: 9980 available" in said
