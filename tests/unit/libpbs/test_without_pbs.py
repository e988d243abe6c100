"""The parts of the libpbs client that need no server."""

import ctypes
import socket
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.cluster.client.libpbs import bridge, open_client, qsub
from ptl.lib.cluster.client.libpbs.listings import LISTINGS
from ptl.lib.core.constants import JOB, NODE, RESV, SCHED, SERVER
from ptl.lib.formats.status import only, parse_status
from ptl.lib.hosts.local import LocalHost


@pytest.fixture
def conf(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libpbs.so").write_text("not a library")
    (tmp_path / "pbs.conf").write_text("PBS_SERVER=h1.example.org\n")
    return {"PBS_EXEC": str(tmp_path), "PBS_SERVER": "h1.example.org"}


def _open(conf, server="h1"):
    return open_client(LocalHost("h1"), conf, f"{conf['PBS_EXEC']}/pbs.conf", server)


def test_no_client_without_the_library_or_for_another_server(conf):
    assert _open(conf)
    assert _open(conf, "h10") is None
    assert _open({**conf, "PBS_EXEC": conf["PBS_EXEC"] + "/lib"}) is None


def test_a_library_that_does_not_load_declines_everything(conf):
    client = _open(conf)
    assert client.listing(SERVER) is None
    assert client.submit(None, ["--", "/bin/true"], eager=True) is None
    assert client.delete_jobs(["1.h1"], "force") is False
    client.close()


@pytest.mark.parametrize("indexed", [False, True], ids=["20.0", "19.1"])
def test_a_connection_is_renewed_when_the_server_hangs_up_and_no_sooner(monkeypatch, indexed):
    ours, servers = socket.socketpair()
    connect = mock.Mock(return_value=1000 if indexed else ours.fileno())
    errno = mock.Mock(return_value=ctypes.pointer(ctypes.c_int()))
    functions = {"pbs_connect": connect, "__pbs_errno_location": errno}
    library = mock.MagicMock(spec=["__getitem__"])
    library.__getitem__.side_effect = lambda name: functions.get(name, mock.Mock())
    if indexed:
        library.pbs_connection_getsocket = {1000: ours.fileno()}.get
    monkeypatch.setattr(ctypes, "CDLL", lambda path: library)
    session = bridge.Session("libpbs.so")
    with ours:
        with servers:
            session.delete([b"1.h1", b"2.h1"], b"")
        assert connect.call_count == 1
        session.delete([b"3.h1"], b"")
        assert connect.call_count == 2


@given(
    st.sampled_from([JOB, SERVER, NODE, RESV, SCHED]),
    st.dictionaries(st.sampled_from(["a", "b.c", "D_e"]), st.text("ab ,=\n\t\xe9", max_size=8)),
)
def test_a_rendered_listing_parses_to_its_values(kind, values):
    item = "\0".join(["1.h1", *(f"{name} = {value}" for name, value in values.items())]).encode()
    text = LISTINGS[kind].render([item, item])
    if text is None:
        assert set("".join(values.values())) & set(",\n\t\xe9")
    else:
        parsed = only(parse_status(text.decode(), kind), ["a", "b", "D_e"])
        assert parsed == [{"id": "1.h1", **values}] * 2


def test_hidden_attributes_are_left_out():
    item = b"S1.h1\0reserve_standing = 1\0reserve_timezone = UTC\0queue = S1"
    assert LISTINGS[RESV].render([item]) == b"Resv ID: S1.h1\nqueue = S1\n\n"


def test_a_command_line_becomes_attributes():
    request = qsub.parse(["-qq1", "-h", "-l", "select=2:ncpus=1,mem=1gb", "dir/job.sh"])
    sent = {(name, resource): value for name, resource, value in request.attributes}
    assert (request.queue, request.script) == ("q1", "dir/job.sh")
    assert sent[b"Resource_List", b"select"] == b"2:ncpus=1"
    assert (sent[b"Hold_Types", None], sent[b"Job_Name", None]) == (b"u", b"job.sh")
    assert len(sent) == len(request.attributes)


@pytest.mark.parametrize(
    "line",
    [
        "-I",
        "-V",
        "-v A=1",
        "-W block=true",
        "-q q@other",
        "-N a -N b",
        "-N",
        "-N -- x",
        "a b",
        "--",
        "-l mem",
        "-l s='a,b'",
        "-J 1-2 -r n",
        "-J 1-4%2",
        "-m j",
        "-o relative",
        "-h -h",
    ],
)
def test_other_command_lines_are_left_to_qsub(line):
    assert qsub.parse(line.split()) is None


def test_origin_variables():
    assert (
        qsub.origin_variables(b"PBS_O_HOME=/h,X=1,PBS_O_QUEUE=q,PBS_O_HOST=h") == b"PBS_O_HOME=/h"
    )
    assert qsub.origin_variables(rb"PBS_O_HOME=/a\,b") is None
