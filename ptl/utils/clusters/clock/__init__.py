"""The skipping clock of private clusters. ``data`` has its keeper and its library, in C."""

from ptl.utils.clusters.clock.build import problem
from ptl.utils.clusters.clock.setup import boot_script, host_script, keeper_script, skipping_script

__all__ = ["boot_script", "host_script", "keeper_script", "problem", "skipping_script"]
