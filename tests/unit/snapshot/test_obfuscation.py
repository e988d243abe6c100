"""No name is left in an obfuscated snapshot, and it means what the original did."""

import ast
import base64
import gzip
import io
import json
import re
import struct
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.bin.pbs_snapshot import main
from ptl.lib.core import constants as c
from ptl.lib.formats.accounting import parse_records
from ptl.lib.formats.status import parse_status
from ptl.lib.hosts.archived import members
from ptl.utils.pbs_snaputils import ObfuscateSnapshot
from ptl.utils.site.reading import read_site
from ptl.utils.snapshot.obfuscation import accounting, listings, settings
from ptl.utils.snapshot.obfuscation.names import Names
from ptl.utils.snapshot.obfuscation.scripts import rewrite_hook
from ptl.utils.snapshot.obfuscation.values import Unsafe, Values


def obfuscated(path, *flags):
    """Return the new archive, its files, and the map."""
    before = set(path.parent.iterdir())
    assert main(["--obf-snap", str(path), *flags]) == 0
    (archive,) = (each for each in set(path.parent.iterdir()) - before if each.suffix == ".tgz")
    pairs = (path.parent / "obfuscate.map").read_text().partition("\n")[2]
    return archive, dict(members(archive, bool)), ast.literal_eval(pairs)


def every_byte(data):
    """Yield the bytes, and all that is packed or encoded in them."""
    yield data
    if data.startswith(b"\x1f\x8b"):
        yield from every_byte(gzip.decompress(data))
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield from every_byte(archive.extractfile(member).read())
    else:
        for lines in re.findall(rb"base64 -\n(.*?)\n\n", data, re.DOTALL):
            yield b"".join(map(base64.b64decode, lines.split()))


def found_in(path, words):
    whole = b"\n".join([path.name.encode(), *every_byte(path.read_bytes())]).lower()
    return {word for word in words if word.encode() in whole}


def test_no_planted_name_is_in_any_byte(snapshot, planted):
    words = {*planted[0].values(), *planted[1], "zqsec"}
    original = snapshot()
    assert found_in(original, words) == words
    archive, files, _ = obfuscated(original)
    assert not found_in(archive, words)
    assert (archive.parent / "obfuscate.map").stat().st_mode & 0o777 == 0o600
    with tarfile.open(archive) as opened:
        assert {(m.uid, m.uname, m.gname) for m in opened} == {(0, "", "")}
    listed = files["left_out.txt"].decode()
    for what in ("server_logs/ (1 file)", "mom_priv/jobs/", "system/", "PTL can't read (1)"):
        assert what in listed


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        {"user": "a", "other": "ab", "group": "b", "project": "1", "account": "2", "job": "E"},
        {"user": "queue", "other": "user", "group": "group", "project": "free", "job": "ncpus"},
        {"user": "ann", "other": "anna", "group": "ann", "server": "n1", "host": "n10", "job": "n"},
        {"user": "jean.luc", "account": "grant 42", "job": "run-1.sh", "group": "équipe"},
    ],
    ids=["distinctive", "short", "ordinary", "parts", "several words"],
)
def test_renaming_is_consistent_and_touches_only_names(snapshot, planted, chosen):
    archive, files, pairs = obfuscated(snapshot(**chosen))
    n = SimpleNamespace(
        **{
            key: re.sub(r"[\w-]+", lambda word: pairs[word[0]], name)
            for key, name in (planted[0] | chosen).items()
        }
    )
    assert len(set(pairs.values())) == len(pairs)
    server = f"{n.server}.{pairs['zqdomain']}.{pairs['org']}"
    (job,) = parse_status(files["job/qstat_f.out"].decode(), c.JOB)
    assert job == {
        "id": f"7.{server}",
        "Job_Name": n.job,
        "Job_Owner": f"{n.user}@{server}",
        "resources_used.walltime": "00:10:00",
        "job_state": "R",
        "queue": n.queue,
        "Account_Name": n.account,
        "depend": f"beforeok:8.{server}@{server}",
        "exec_host": f"{n.host}/0*2",
        "exec_vnode": f"({n.host}[0]:ncpus=2:mem=1048576kb)",
        "Resource_List.ncpus": "2",
        "Resource_List.select": f"1:ncpus=2:mem=1gb:host={n.host}",
        f"Resource_List.{n.resource}": "3",
        "stime": "Thu Dec 31 03:03:26 2026",
        "euser": n.user,
        "egroup": n.group,
        "project": n.project,
    }
    day = files["server_priv/accounting/20261231"]
    assert gzip.decompress(files["server_priv/accounting/20261230.gz"]) == day
    ended, deleted, aborted, _ = parse_records(day.decode().splitlines())
    names = [ended.fields[key] for key in ("user", "group", "account", "project", "jobname")]
    assert names == [n.other, n.group, n.account, n.project, n.job]
    assert (ended.type, ended.number("end"), ended.number("run_count")) == ("E", 1798686200, 1)
    assert deleted.fields == {"requestor": f"{n.user}@{pairs['203.0.113.9']}"}
    assert aborted.message.endswith(f"dependency on job 5.{n.server}")
    assert files["sched_priv/usage"] == struct.pack(
        "<16sdq56sd", b"PBS_MAG!", 2, 99, n.user.encode(), 5e3
    )
    tree = f"{n.group} 10 root 60 {n.user} 11 {n.group} 10"
    assert files["sched_priv/resource_group"].decode().split() == tree.split()
    assert json.loads(files["job/qstat_f_F_json.out"])["Jobs"] == {
        f"7.{n.server}": {"project": n.project, "Resource_List": {n.resource: 3}}
    }
    (status,) = parse_status(files["server/qstat_Bf.out"].decode(), c.SERVER)
    assert status["max_run"] == f"[u:PBS_GENERIC=5],[u:{n.user}=2]"
    assert status["job_sort_formula"] == f"2*ncpus-{n.resource}"
    assert status["default_qsub_arguments"] == f"-P {n.project} -l walltime=01:00:00"
    assert pairs["ded_zqsecret"].startswith("ded")
    assert f"{n.host}_snapshot.tgz" in files

    site = read_site(archive)
    assert site.queues[n.queue]["acl_users"] == f"{n.user},-{n.other}@{n.host}"
    assert site.nodes[f"{n.host}[0]"]["resources_available.ncpus"] == "2"
    assert site.timezone == "Europe/Paris"
    assert site.hooks[pairs["zqsecret"]].script.endswith(b"accept()\n")


def test_a_second_snapshot_gets_the_same_pseudonyms(snapshot):
    first, second = obfuscated(snapshot())[2], obfuscated(snapshot(user="zqcarol"))[2]
    assert first.items() < second.items()


def test_a_file_that_is_no_map_is_not_overwritten(snapshot, tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert main(["--obf-snap", str(snapshot()), "--map", str(tmp_path / "notes")]) == 2
    assert "is not a map" in capsys.readouterr().err
    assert (tmp_path / "notes").read_text() == "mine"
    assert len([*tmp_path.glob("*.tgz"), *tmp_path.glob(".*")]) == 1


def cut_at_a_header(data):
    tar = gzip.decompress(data)
    return tar[: tar.index(b"zqalice/job/qstat_f.out")]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-400],
        lambda data: data[:-8] + bytes(8),
        cut_at_a_header,
        lambda data: gzip.decompress(data).replace(b"/job/qstat_f.out", b"/job/qstat_g.out"),
    ],
    ids=["cut", "wrong checksum", "cut at a header", "bad header"],
)
def test_a_damaged_archive_is_refused_and_the_last_log_stays(snapshot, capsys, damage):
    path = snapshot()
    path.write_bytes(damage(path.read_bytes()))
    (log := path.with_name("pbs_snapshot.log")).write_text("earlier")
    assert main(["--obf-snap", str(path)]) == 2
    assert "is damaged" in capsys.readouterr().err
    assert (log.read_text(), set(path.parent.iterdir())) == ("earlier", {path, log})


def unpacked(archive):
    folder = archive.parent / "unpacked"
    for name, data in members(archive, bool):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def test_a_folder_is_obfuscated_where_it_is(snapshot, tmp_path):
    folder = unpacked(snapshot())
    with pytest.raises(ValueError, match="outside the snapshot"):
        ObfuscateSnapshot().obfuscate_snapshot(folder, folder / "map", False)
    ObfuscateSnapshot().obfuscate_acct_logs(folder, False)
    assert "zq" not in (folder / "server_priv/accounting/20261231").read_text()
    assert "zqalice" in (folder / "job/qstat_f.out").read_text()
    ObfuscateSnapshot().obfuscate_snapshot(folder, tmp_path / "map", False)
    files = [*filter(Path.is_file, folder.rglob("*"))]
    assert len(files) > 20
    assert not any(found_in(path, ["zqalice", "zqhead"]) for path in files)


def test_a_damaged_record_goes_and_the_one_before_rubbish_stays():
    record = "12/31/2026 03:03:20;E;{}.h;user=bob run_count=1"
    log = f"{record.format(1)} !@#$^\r\n{record.format(2)}\r\n!@#$%^"
    text, damaged = accounting.records(Values(Names(), {}), log)
    assert (re.findall(r";E;(\d)", text), damaged) == (["2"], 1)


PIECES = st.sampled_from([*" =,:;@.+-/|()[]\"'\n\t#!*\\", "Zqsecret", "1", "u", "ncpus", "\n    "])
KEYS = """
    Job_Name Job_Owner queue depend exec_host exec_vnode schedselect Resource_List.select max_run
    Resource_List.place Resource_List.host Resource_List.ncpus Resource_List.x ctime state_count
    job_sort_formula default_qsub_arguments Variable_List jobs Mom Checkpoint state Zqsecret id
"""


@given(st.lists(PIECES, max_size=10).map("".join))
def test_no_text_gets_through_any_reader(text):
    values, made = Values(Names(), {}), []
    fields = [(key, text) for key in KEYS.split()]
    job = "".join(f"    {key} = {value}\n" for key, value in fields)
    made.append(listings.listing(c.JOB, values, f"Job Id: 1.{text}\n{job}"))
    made.append(listings.dsv(c.JOB, values, "|".join(["Job Id: 1", *map("=".join, fields)])))
    for key, _ in fields:
        made.append(listings.directives(values, f"set queue Zqsecret {key} = {text}"))
        made.append(accounting.records(values, f"12/31/2026 03:03:20;E;1.h;{key}={text}")[0])
    for start in ("", "resources: ", "peer_queue: ", "$usecp ", "PBS_SERVER=", "1 ", "a: b = "):
        for read in (settings.sched_config, settings.mom_config, settings.pbs_conf):
            made.append(read(values, start + text))
        made += [settings.holidays(values, start + text), settings.resourcedef(values, text)]
    assert "zqsecret" not in "".join(made).lower()


def verdict(script, config, user, queue):
    """Run a hook on a stand-in for PBS, and return the queue that it chose; None if it refused."""
    job, said = SimpleNamespace(queue=queue, Resource_List={"ncpus": 4}), []
    event = SimpleNamespace(requestor=user, job=job, reject=said.append)
    pbs = SimpleNamespace(event=lambda: event, hook_config_filename="")
    given = {"__import__": lambda name, *_: {"pbs": pbs, "json": json}[name], "str": str}
    exec(script, {"__builtins__": given | {"open": lambda _: io.BytesIO(config)}})
    return None if said else job.queue


def test_a_hook_decides_as_it_did():
    script = b"""import pbs, json
def limit_of(who, usual=2):
    return json.load(open(pbs.hook_config_filename))["most"].get(who, usual)
event = pbs.event()
if event.job.Resource_List["ncpus"] > limit_of(event.requestor, usual=3):
    event.reject("{name}: too many".format(name=event.requestor) + f" {1.5:.1f} %d" % 1)
elif str(event.job.queue) == "lab":
    event.job.queue = "fast"
"""
    config, names = b'{"most": {"alice": 8, "bob": 2}}', Names()
    cases = [(user, queue) for user in ("alice", "bob", "carol") for queue in ("lab", "fast")]
    renamed = [(names.name(user, "u"), names.label(queue)) for user, queue in cases]
    made = rewrite_hook(Values(names, {}), script, config)
    assert not re.search(rb"alice|bob|lab|fast|limit_of|many", b"".join(made))
    before = [verdict(script, config, *case) for case in cases]
    assert before == ["fast", "fast", None, None, None, None]
    assert [verdict(*made, *case) for case in renamed] == [q and names.label(q) for q in before]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("import ldap", "imports a module"),
        ("import re", "regular expressions"),
        ("import os; os.system('true')", "does not know"),
        ("import os; system = 1; os.system('true')", "does not know"),
        ("from os import system", "does not know"),
        ("eval('1')", "runs text"),
        ("print 1", "not Python 3"),
        ("e.requestor.startswith('ali')", "parts of names"),
        ("'ALICE' == e.requestor.upper()", "parts of names"),
        ("e.job.queue = 'ali' + 'ce'", "parts of names"),
        ("e.job.project == '4711'", "also a number"),
        ("e.job.project == 'free'", "one of PBS's words"),
    ],
)
def test_a_hook_that_might_decide_otherwise_is_refused(line, why):
    names = Names()
    names.name("alice 4711 free", "u")
    with pytest.raises(Unsafe, match=why):
        rewrite_hook(Values(names, {}), f"import pbs\ne = pbs.event()\n{line}\n".encode(), b"")


def test_a_resource_that_is_looked_up_may_be_part_of_a_name():
    names = Names()
    names.name("tiering", "q")
    values = Values(names, {"tier": "string"})
    script = (
        b"import pbs\ne = pbs.event()\nif e.requestor in e.env: e.job.Resource_List['tier'] = 1"
    )
    assert f"['{values.resource('tier')}']" in rewrite_hook(values, script, b"")[0].decode()
    with pytest.raises(Unsafe, match="parts of names"):
        rewrite_hook(values, script + b"\nr = 'tier'; r in e.job.queue", b"")


def test_such_a_hook_is_listed_and_keeps_its_attributes(snapshot):
    _, files, pairs = obfuscated(snapshot({"server_priv/hooks/zqsecret.PY": "import zqldap"}))
    hook = pairs["zqsecret"]
    assert [name for name in files if hook in name] == [f"server_priv/hooks/{hook}.HK"]
    assert f"hook {hook}'s script and configuration: it imports" in files["left_out.txt"].decode()
