"""The logging levels that suites use besides the standard ones."""

import functools
import logging

INFOCLI = logging.INFO - 1
INFOCLI2 = logging.INFO - 2
DEBUG2 = logging.DEBUG - 1


def _add_level(name: str, level: int) -> None:
    """Give ``logging`` the constant ``name``, and every logger a method of that name."""
    logging.addLevelName(level, name)
    setattr(logging, name, level)
    setattr(logging.Logger, name.lower(), functools.partialmethod(logging.Logger.log, level))


_add_level("INFOCLI", INFOCLI)
_add_level("INFOCLI2", INFOCLI2)
_add_level("DEBUG2", DEBUG2)
