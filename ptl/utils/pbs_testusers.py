"""The users and groups that suites act as."""

from ptl.lib.core.users import *

__all__ = [name for name in dir() if name[0].isupper()]
