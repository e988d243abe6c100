"""PBS's own constants: ``ATTR_*``, ``MGR_*`` and the rest."""

from ptl.lib.core.ifl import *

__all__ = [name for name in dir() if name[0].isupper()]
