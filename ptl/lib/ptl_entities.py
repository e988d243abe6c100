"""Upstream's import path for these names of ``pbs_testlib``."""

from ptl.lib.pbs_testlib import Entity, EquivClass, Holidays, Hook, Limit, Policy, Queue, Resource

__all__ = ["Entity", "EquivClass", "Holidays", "Hook", "Limit", "Policy", "Queue", "Resource"]
