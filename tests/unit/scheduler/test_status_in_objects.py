"""What suites read from a job or a reservation after ``status``."""

import copy

import pytest

from ptl.lib.objects.job import Job
from ptl.lib.objects.reservation import Reservation


def test_attributes_are_fields_too():
    job = Job()
    with pytest.raises(AttributeError, match="exec_vnode"):
        _ = job.exec_vnode
    job.attributes["exec_vnode"] = "(a:ncpus=1)+(b:ncpus=1)"
    assert job.get_vnodes(copy.copy(job).exec_vnode) == ["a", "b"]


def test_reserved_nodes_are_text():
    reservation = Reservation()
    assert reservation.resvnodes() is None
    reservation.attributes["resv_nodes"] = "(a:ncpus=1)"
    assert reservation.resvnodes() == "(a:ncpus=1)"
