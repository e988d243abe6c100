"""pytest's ways of ending a test, which unittest takes for errors."""

import contextlib
import sys
import unittest
from collections.abc import Iterator

#: What starts the message of a skip that stands for an expected failure.
EXPECTED = "expected failure\n"
#: And that of a skip for something that is not modelled.
UNMODELLED = "the sandbox does not model "


@contextlib.contextmanager
def as_unittest() -> Iterator[None]:
    """Turn the outcome of pytest's ``skip``, ``xfail``, ``fail`` or ``raises`` into unittest's."""
    try:
        yield
    except BaseException as error:
        pytest = sys.modules.get("pytest")
        if pytest is None or not isinstance(error, pytest.skip.Exception | pytest.fail.Exception):
            raise
        if isinstance(error, pytest.xfail.Exception):
            raise unittest.SkipTest(EXPECTED + str(error)) from None
        kind = unittest.SkipTest if isinstance(error, pytest.skip.Exception) else AssertionError
        raise kind(str(error)).with_traceback(error.__traceback__) from None


def full_name(kind: type) -> str:
    """Return what names a class of exception in another process."""
    return f"{kind.__module__}.{kind.__qualname__}"
