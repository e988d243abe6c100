"""A MoM that loses its node gets time to delete its hooks."""

from types import SimpleNamespace

import pytest

from ptl.lib.cluster.waiting.delivery import deleting_nodes


def looks_taken(before, after, working=True):
    """Delete a node, and count the looks at a MoM whose hook is gone at the third."""
    listings = [{"hooks/a.HK": 1, "hooks/a.PY": 1}, {"hooks/a.HK": 1}, {"hooks/tmp": 1}, {}]
    mom = SimpleNamespace(
        priv_dir="mom_priv",
        host=SimpleNamespace(sizes=lambda folders, user: listings.pop(0)),
        in_touch=lambda: before,
        working=lambda: working,
    )
    context = SimpleNamespace(give_time=lambda done, seconds: any(done() for _ in range(4)))
    with deleting_nodes(SimpleNamespace(moms=[mom], context=context)):
        mom.in_touch = lambda: after
    return 4 - len(listings)


def test_the_wait_lasts_until_the_hooks_are_gone():
    assert looks_taken(before=True, after=None) == 3


@pytest.mark.parametrize(
    ("before", "after", "working"),
    [(True, True, True), (False, None, True), (None, None, True), (True, None, False)],
    ids=["another node", "down", "had no node", "suspended"],
)
def test_a_mom_that_will_delete_nothing_is_not_waited_for(before, after, working):
    assert looks_taken(before, after, working) == 0
