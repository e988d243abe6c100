"""The directives that lead from one state of the server to another."""

from ptl.lib.cluster.reset.settings import plan, settable
from ptl.lib.core.constants import HOOK, NODE, QUEUE, RSC, SERVER

BASE = {
    RSC: {},
    QUEUE: {"workq": {"queue_type": "Execution", "started": "True"}},
    SERVER: {"": {"default_queue": "workq"}},
    HOOK: {},
}
CHANGED = {
    RSC: {"foo": {"type": "long"}},
    QUEUE: {"fast": {"queue_type": "Execution", "resources_max.foo": "3"}},
    SERVER: {"": {"default_queue": "fast", "comment": "a b"}},
    HOOK: {"h": {"event": "management"}},
}


def test_nothing_is_done_where_nothing_differs():
    assert plan(CHANGED, CHANGED) == []


def test_hooks_go_first_and_resources_last():
    assert plan(CHANGED, BASE) == [
        "delete hook h",
        "unset server default_queue",
        "unset server comment",
        "delete queue fast",
        "delete resource foo",
        "create queue workq queue_type=Execution",
        "set queue workq started=True",
        "set server default_queue=workq",
    ]


def test_an_object_is_made_before_anything_refers_to_it():
    steps = plan(BASE, CHANGED)
    order = ["create resource foo type=long", "set queue fast resources_max.foo=3"]
    order += ["set server default_queue=fast", "set hook h event=management"]
    assert [step for step in steps if step in order] == order


def test_what_pbs_keeps_for_itself_is_no_setting():
    node = {"id": "n", "state": "job-busy,offline", "pcpus": "2", "resources_assigned.ncpus": "2"}
    assert settable(NODE, node) == {"state": "offline"}


def test_a_limit_is_unset_before_it_is_set_since_setting_adds_to_it():
    found, wanted = ({SERVER: {"": {"max_run": limit}}} for limit in ("[u:ann=1]", "[u:bob=2]"))
    assert [step.split()[0] for step in plan(found, wanted)] == ["unset", "set"]


def test_an_offline_node_is_set_free_since_a_state_cannot_be_unset():
    assert plan({NODE: {"n": {"state": "offline"}}}, {NODE: {"n": {}}}) == ["set node n state=free"]
