"""The exceptions that the library raises."""

from collections.abc import Callable
from typing import Any
from unittest import SkipTest


class _Outcome(Exception):
    """An exception that carries a return value, an exit status and a command's error lines."""

    def __init__(
        self,
        rv: Any = None,
        rc: Any = None,
        msg: Any = None,
        post: Callable[..., Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.rv = rv
        self.rc = rc
        self.msg = msg
        if post is not None:
            post(*args, **kwargs)

    def __str__(self) -> str:
        return f"rc={self.rc}, rv={self.rv}, msg={self.msg}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"


class PtlException(_Outcome):
    """PBS refused a request. Uncaught, it makes the test an ERROR."""


class PtlFailureException(_Outcome, AssertionError):
    """Something that a test expected did not hold. Uncaught, it makes the test a FAIL."""

    #: What else is known about the failure: printed after ``msg``, and never compared by suites.
    details = ""

    def __str__(self) -> str:
        return f"{self.msg}\n{self.details}".rstrip()


class PtlExpectError(PtlFailureException):
    """``expect`` gave up."""


class WrongCheck(ValueError):
    """A check could never mean what it says. Unlike a mismatch, it is no ``PtlExpectError``."""


class PtlLogMatchError(PtlFailureException):
    """A log lacks a wanted line, or has an unwanted one."""


class PbsAlterError(PtlException):
    """``qalter`` refused a change."""


class PbsConnectError(PtlException):
    """The server could not be reached."""


class PbsDeleteError(PtlException):
    """A job or reservation could not be deleted."""


class PbsDeljobError(PtlException):
    """``qdel`` failed."""


class PbsDelresvError(PtlException):
    """``pbs_rdel`` failed."""


class PbsFairshareError(PtlException):
    """``pbsfs`` failed, or the fairshare tree is wrong."""


class PbsHoldError(PtlException):
    """``qhold`` failed."""


class PbsInitServicesError(PtlException):
    """PBS's init script failed."""


class PbsManagerError(PtlException):
    """``qmgr`` failed."""


class PbsMessageError(PtlException):
    """``qmsg`` failed."""


class PbsMomConfigError(PtlException):
    """A MoM's configuration could not be changed."""


class PbsMoveError(PtlException):
    """``qmove`` failed."""


class PbsOrderError(PtlException):
    """``qorder`` failed."""


class PbsQdisableError(PtlException):
    """``qdisable`` failed."""


class PbsQenableError(PtlException):
    """``qenable`` failed."""


class PbsQstartError(PtlException):
    """``qstart`` failed."""


class PbsQstopError(PtlException):
    """``qstop`` failed."""


class PbsQtermError(PtlException):
    """``qterm`` failed."""


class PbsRerunError(PtlException):
    """``qrerun`` failed."""


class PbsResourceError(PtlException):
    """A resource definition is wrong."""


class PbsResvAlterError(PtlException):
    """``pbs_ralter`` failed."""


class PbsRunError(PtlException):
    """``qrun`` failed."""


class PbsSchedConfigError(PtlException):
    """The scheduler rejected its configuration."""


class PbsSelectError(PtlException):
    """``qselect`` failed."""


class PbsServiceError(PtlException):
    """A daemon did not start, stop or take a signal."""


class PbsSignalError(PtlException):
    """``qsig`` failed."""


class PbsStatusError(PtlException):
    """An object's status could not be read."""


class PbsSubmitError(PtlException):
    """``qsub`` or ``pbs_rsub`` failed."""


class PbsReleaseError(PbsHoldError):
    """``qrls`` failed. Suites catch this under either name."""


class PtlUtilError(Exception):
    """A file or command operation on a host failed."""

    def __init__(
        self, message: Any = None, rv: Any = None, rc: Any = None, msg: Any = None
    ) -> None:
        super().__init__(message or f"rc={rc}, rv={rv}, msg={msg}")
        self.message = message
        self.rv = rv
        self.rc = rc
        self.msg = msg


class PbsConfigError(PtlUtilError):
    """``pbs.conf`` or ``pbs_environment`` could not be read or written."""


class ClusterError(Exception):
    """The cluster, or one of its hosts, cannot be used. The message names cause and remedy."""


class TimeOut(BaseException):
    """A test ran past its time limit. Not an ``Exception``, so it is only caught by name."""


class NotModelled(SkipTest):
    """The sandbox was asked for something that it does not model."""
