"""The build under test in a private host: that one alone, with whatever instruments it has."""

from collections.abc import Iterable

from ptl.utils.clusters.private.build.instruments import with_sanitizers
from ptl.utils.clusters.private.build.others import exclusion_script
from ptl.utils.clusters.private.installation import Installation


def with_build(view: str, installation: Installation, visible: Iterable[str]) -> str:
    """Return the script ``view``, which gives a host its files, with what the build needs there."""
    return with_sanitizers(view + exclusion_script(installation, visible), installation)
