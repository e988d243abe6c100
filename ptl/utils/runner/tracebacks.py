"""Tracebacks that show the suite's own code."""

import os
import traceback
import unittest
from importlib.util import find_spec

import ptl
from ptl.lib.core.errors import ClusterError, PtlException, PtlUtilError, TimeOut, WrongCheck

_LIBRARY = os.path.dirname(ptl.__file__) + os.sep
_nose = find_spec("nose")
_HARNESS = (
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(unittest.__file__) + os.sep,
    os.path.dirname(_nose.origin if _nose and _nose.origin else __file__) + os.sep,
    os.path.join(os.path.dirname(os.__file__), "importlib", ""),
    os.path.join(os.path.dirname(os.__file__), "contextlib.py"),
    os.path.join(os.path.dirname(os.__file__), "threading.py"),
    "<frozen importlib",
)
#: What the library raises on purpose. Anything else keeps the library's frames, to be debugged.
_DELIBERATE = (AssertionError, PtlException, PtlUtilError, ClusterError, TimeOut, WrongCheck)


def is_own(filename: str) -> bool:
    """Return whether a file is part of PTL or of what runs its tests."""
    return filename.startswith((_LIBRARY, *_HARNESS))


def _trim(report: traceback.TracebackException, error: BaseException) -> None:
    frames = [frame for frame in report.stack if not frame.filename.startswith(_HARNESS)]
    frames = [frame for frame in frames if f"{os.sep}_pytest{os.sep}" not in frame.filename]
    if isinstance(error, _DELIBERATE):
        users = [not is_own(frame.filename) for frame in frames]
        # Below the suite's last call into the library, even the standard library is ours.
        stdlib = os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(_HARNESS[2]))
        frames = [
            frame
            for index, frame in enumerate(frames)
            if users[index] and (all(users[:index]) or not frame.filename.startswith(stdlib))
        ]
    report.stack[:] = frames
    if report.__cause__ and error.__cause__:
        _trim(report.__cause__, error.__cause__)
    if report.__context__ and error.__context__:
        _trim(report.__context__, error.__context__)


def describe(error: BaseException) -> str:
    """Return an exception's traceback without the framework's frames."""
    report = traceback.TracebackException.from_exception(error)
    _trim(report, error)
    return "".join(report.format()).replace(f"{TimeOut.__module__}.", "")
