"""Parameter and group files, as people save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.plugins.ptl_test_runner import PTLTestRunner
from ptl.utils.runner import inputs
from ptl.utils.runner.errors import UsageError

PARAMS = {"servers": "h1", "moms": "h1:h2@/etc/p.conf", "Suite.Size": "a=b", "skip-setup": ""}
CLEAN = "servers=h1\nmoms=h1:h2@/etc/p.conf\nSuite.Size=a=b\nskip-setup\n"
WORD = st.text("abcXYZ019._-/:@", min_size=1).map("k".__add__)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.strip().encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", ",").encode(),
        CLEAN.replace("\n", ", \t\n\n").encode(),
        CLEAN.replace("\n", "\u00a0 # why\n# moms=old\n").encode(),
        CLEAN.replace("servers=h1", "  SERVERS = 'h1'").encode(),
        CLEAN.replace("servers=h1", '"servers=h1"\nservers=\u201ch1\u201d').encode(),
        CLEAN.replace("moms=", "Moms\t=\t").encode(),
    ],
)
def test_a_parameter_file_reads_the_same_however_saved(tmp_path, data):
    (tmp_path / "p").write_bytes(data)
    assert inputs.read_params(str(tmp_path / "p")) == PARAMS


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"moms=a\nmoms=b", "sets moms to a and b"),
        (b"moms = a, b", "a list takes colons"),
        (b"moms a", "not key=value"),
        (b"moms: a", "not key=value"),
        (b"# nothing\n", "sets nothing"),
        (b"=a", "has no name"),
        (b"x=caf\xe9", "not UTF-8"),
        ("x=1".encode("utf-16-le"), "NUL"),
        (b"#" * (2**20 + 1), "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unclear_parameter_file_is_refused(tmp_path, data, said):
    (tmp_path / "p").write_bytes(data)
    with pytest.raises(UsageError, match=said):
        inputs.read_params(str(tmp_path / "p"))


@given(st.dictionaries(WORD, WORD | st.just("")))
def test_parameters_survive_being_written_out(params):
    assert inputs.parse_params([inputs.format_params(params)]) == params


@pytest.mark.parametrize(
    "text",
    [
        "A,B.test_x",
        "\ufeffA\r\n\r\nB.test_x,\r\n",
        "# both\n A ;\tB.test_x # one",
        '"A","B.test_x"',
    ],
)
def test_a_group_file_reads_the_same_however_saved(tmp_path, text):
    (tmp_path / "g").write_bytes(text.encode())
    assert inputs.read_group(str(tmp_path / "g")) == ["A", "B.test_x"]


def test_upstreams_runner_class_reads_parameters():
    runner = PTLTestRunner()
    runner.param = "server=a:b,comms=c@/etc/x.conf,mom_on_server=y,nonsense"
    read = runner._PTLTestRunner__get_param_dictionary  # noqa: SLF001 (as upstream's suites do)
    found = read()
    assert (found["servers"], found["comms"], found["mom_on_server"]) == ({"a", "b"}, {"c"}, True)
    runner.param = "mom_on_server=oops"
    with pytest.raises(ValueError, match="oops"):
        read()
