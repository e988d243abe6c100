"""What an ordinary user lacks for private clusters is listed, each with its remedy."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.utils.clusters.private import needs, rootless


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return tmp_path_factory.mktemp("ids") / "subuid"


def ids(table, text):
    table.write_text(text.replace("ME", rootless.login()), errors="replace")
    return rootless.subordinate_ids(str(table))


@pytest.mark.parametrize(
    ("text", "triples"),
    [
        ("ME:100000:65536", [1, 100000, 65534]),
        (f"# a note\nother:1:70000\n{os.geteuid()}:200000:70000\n", [1, 200000, 65534]),
        ("ME:100000:1000\nME:300000:65536", [1, 100000, 1000, 1001, 300000, 64534]),
        ("ME:100000:40000\nME:100000:40000", []),
        ("ME:100000:65533", []),
        ("ME:x:65536\nME:1", []),
    ],
)
def test_the_callers_ranges_are_joined(table, text, triples):
    assert ids(table, text) == triples


@given(st.lists(st.sampled_from(["ME:", ":", "\n", "7", "40000", "-1", "x", " ", "ME:9:65534\n"])))
def test_any_table_maps_every_id_or_none(table, words):
    assert sum(ids(table, "".join(words))[2::3]) in (0, rootless.LAST_ID)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A folder that stands for ``/etc``, ``/proc/sys`` and ``PATH``, as an ordinary user's."""
    tables = {f"{tmp_path}/subuid": "newuidmap", f"{tmp_path}/subgid": "newgidmap"}
    monkeypatch.setattr(rootless, "RANGES", tables)
    monkeypatch.setattr(rootless, "needed", lambda: True)
    monkeypatch.setattr(needs, "_PROC_SYS", tmp_path)
    for table, program in tables.items():
        (tmp_path / table).write_text(f"{rootless.login()}:100000:65536\n")
        (tmp_path / program).touch(0o755)
    return tmp_path


def test_all_that_is_missing_is_listed_at_once(machine):
    (machine / "newuidmap").unlink()
    (machine / "subgid").write_text("other:100000:65536\n")
    (machine / "user").mkdir()
    (machine / "user" / "max_user_namespaces").write_text("0\n")
    found = "\n".join(needs.problems(str(machine), []))
    for remedy in (
        "newuidmap not found: install uidmap (Debian), shadow-utils (RHEL) or shadow (SUSE)",
        "ip not found: install iproute2 (Debian), iproute (RHEL) or iproute2 (SUSE)",
        f"root must add a line such as `{rootless.login()}:165536:65536`",
        "root must run `sysctl user.max_user_namespaces=15000`",
        "with sudo instead",
    ):
        assert remedy in found
    assert "subuid gives" not in found


@pytest.mark.parametrize("lost", ["subuid", "newgidmap"])
def test_sudo_is_needed_only_by_a_user_who_lacks_something(machine, monkeypatch, lost):
    assert not needs.only_with_sudo(str(machine))
    (machine / lost).unlink()
    assert needs.only_with_sudo(str(machine))
    monkeypatch.setattr(rootless, "needed", lambda: False)
    assert not needs.only_with_sudo(str(machine))
