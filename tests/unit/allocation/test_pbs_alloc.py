"""The ``pbs_alloc`` command."""

import gzip
import json
import shlex

import pytest

from ptl.bin.pbs_alloc import main


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        try:
            code = main(["--db", "ledger.db", *shlex.split(line)])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else out

    return command


def test_golds_commands(run):
    assert run("deposit -p bio -z 9000 -L 100 -e 2999-01-01") == (
        "Successfully deposited 9000 credits into account 1\n"
    )
    assert run("quote -p bio -u amy -P 2 -t 01:00:00") == "Successfully quoted 7200 credits\n"
    assert "reserved 7200 credits for job 1.h" in run("reserve -J 1.h -p bio -u amy -P 2 -t 3600")
    (account,) = json.loads(run("balance --json"))
    figures = [account[key] for key in ("amount", "reserved", "balance", "available")]
    assert figures == [9000, 7200, 1800, 1900]
    assert "Insufficient balance" in run("reserve -J 2.h -p bio -t 1901", 1)
    assert run("charge -J 1.h -p bio -u amy -P 2 -t 1234") == (
        "Successfully charged job 1.h for 2468 credits\n1 reservations were removed\n"
    )
    assert "already charged" in run("charge -J 1.h -p bio -P 2 -t 1234")
    assert "refunded 68 credits" in run("refund -J 1.h -z 68")
    words = " ".join(run("statement -p bio").split())
    assert "Total Credits: 9068 Total Debits: -2468 Ending Balance: 6600" in words
    assert "charge bio amy 1.h 1 -2468" in words


def test_listing_and_removing_holds(run):
    run("deposit -p bio -z 100")
    run("reserve -J old -p bio -t 1 -s '2001-01-01 10:00'")
    for job in "abc":
        run(f"reserve -J {job} -p bio -t 1")

    def listed(flag):
        return [hold["job"] for hold in json.loads(run(f"lsres --json {flag}"))]

    assert (listed("-A"), listed("-I"), len(listed(""))) == (["a", "b", "c"], ["old"], 4)
    for line in ("rmres -I", "rmres -n a", "rmres 3", "release -J c"):
        assert run(line).endswith(" 1 Reservation\n")
    assert listed("") == []


def test_rates_and_awkward_names(run):
    name = shlex.quote("x'); DROP TABLE holds; -- {0} %s")
    run(f"deposit -p {name} -z 5")
    assert "DROP TABLE holds; -- {0} %s" in run(f"balance -p {name}")
    run("rate ngpus 2.5")
    assert run("rate") == "ncpus 1\nngpus 2.5\n"
    assert "quoted 60 credits" in run("quote --cost-only -t 10 -X ngpus=2")


def test_members_transfers_and_backups(run):
    for project in ("bio", "chem"):
        run(f"deposit -p {project} -z 100")
    assert run("members -p bio") == "Anybody may draw on project bio\n"
    assert run("members -p bio --add 'bob, amy' --add cy --drop cy", 1).endswith("project bio\n")
    assert run("members -p bio --add 'bob, amy' --add cy") == "amy\nbob\ncy\n"
    assert run("members -p bio --drop amy,bob,cy") == "Nobody may draw on project bio\n"
    run("backup copy.db")
    assert "transferred 30 credits" in run("transfer --from bio --to chem -z 30")
    assert "withdrew 5 credits" in run("withdraw -p bio -z 5")
    assert [each["amount"] for each in json.loads(run("balance --json"))] == [65, 130]
    assert "What the ledger held is in" in run("restore copy.db")
    assert [each["amount"] for each in json.loads(run("balance --json"))] == [100, 100]


def test_reconcile_reads_a_folder_of_compressed_logs(run, tmp_path):
    run("deposit -p bio -z 100")
    (tmp_path / "logs").mkdir()
    line = (
        "\ufeff05/06/2024 10:00:07;E;7.h;user=amy project=bio start=1714989600 "
        "Resource_List.ncpus=2 end=1714989607 Exit_status=0 resources_used.walltime=00:00:06\r\n\n"
    )
    (tmp_path / "logs/20240506.gz").write_bytes(gzip.compress(line.encode()))
    assert "charged job 7.h, run 1: 12 credits" in run("reconcile --offline logs")
    assert "nowhere: no such file" in run("reconcile --offline nowhere", 1)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("balance", 1, "a deposit creates it"),
        ("install-hooks", 1, "a deposit creates it"),
        ("deposit -p bio", 1, "give an amount"),
        ("deposit -p bio -z 1.5", 2, "not a whole number"),
        ("deposit -p bio -z 1 -e 01/02/03", 2, "not a time"),
        ("deposit -p bio -z 1 -e 203001311800", 2, "not a time"),
        ("deposit -p bio -z 1 -s 2031-01-01 -e 2030-01-01", 1, "must be after"),
        ("deposit -p '' -z 1", 1, "project"),
        ("deposit -p bio -z 99999999999999999999", 1, "from 0 to"),
        ("rate ncpus", 1, "VALUE or --remove"),
        ("install-hooks --sweep 10000", 1, "from 1 to 9999"),
        ("install-hooks --charge-by user", 2, "invalid choice"),
        ("mybalance", 2, "takes no --db"),
        ("backup copy.db", 1, "a deposit creates it"),
        ("withdraw -p bio", 2, "required"),
        ("rmres", 2, "required"),
        ("lsres -A -I", 2, "not allowed"),
    ],
)
def test_bad_input_names_its_cause_and_makes_no_file(run, tmp_path, line, status, cause):
    assert cause in run(line, status)
    assert list(tmp_path.iterdir()) == []


JOB = "1.h;user=amy project=bio start=1714989600 exec_host=n/0 exec_vnode=(n:ncpus=1)"
STARTED = f"05/06/2024 10:00:00;S;{JOB} Resource_List.place=excl resource_assigned.ncpus=4\n"
ENDED = f"05/06/2024 10:01:05;E;{JOB} end=1714989665 Exit_status=0 resources_used.walltime=00:01:05"


@pytest.mark.parametrize("logs", ["late early", "early late early", "both late", "both both"])
def test_reconcile_charges_the_same_in_whatever_order_the_logs_are_named(run, tmp_path, logs):
    run("deposit -p bio -z 1000")
    for name, text in {"early": STARTED, "late": ENDED, "both": STARTED + ENDED}.items():
        (tmp_path / name).write_text(text)
    assert run(f"reconcile --offline {logs}").startswith("charged job 1.h, run 1: 260 credits\nRec")


def test_a_copy_of_the_log_that_stops_in_a_walltime_is_not_charged_by_it(run, tmp_path):
    run("deposit -p bio -z 1000")
    (tmp_path / "copy").write_text(STARTED + ENDED[:-3])
    assert "not accounting records" in run("reconcile --offline copy", 1)
    (tmp_path / "copy").write_text(STARTED + ENDED)
    assert "260 credits" in run("reconcile --offline copy")


def test_a_folder_without_logs_is_no_success(run, tmp_path):
    run("deposit -p bio -z 1000")
    (tmp_path / "logs").mkdir()
    assert "holds no accounting logs" in run("reconcile --offline logs", 1)


def test_members_may_be_parted_by_blanks_and_lines(run):
    run("deposit -p bio -z 1")
    assert run("members -p bio --add 'amy bob\r\ncy , di\n'") == "amy\nbob\ncy\ndi\n"


def test_a_full_disk_under_the_output_is_named(run, monkeypatch):
    run("deposit -p bio -z 1")
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", full)
        assert "No space left on device" in run("statement", 1)
