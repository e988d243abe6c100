"""Upstream's import path for the errors."""

from ptl.lib.core.errors import *

__all__ = [
    "PbsAlterError", "PbsConfigError", "PbsConnectError", "PbsDeleteError", "PbsDeljobError",
    "PbsDelresvError", "PbsFairshareError", "PbsHoldError", "PbsInitServicesError",
    "PbsManagerError", "PbsMessageError", "PbsMomConfigError", "PbsMoveError", "PbsOrderError",
    "PbsQdisableError", "PbsQenableError", "PbsQstartError", "PbsQstopError", "PbsQtermError",
    "PbsReleaseError", "PbsRerunError", "PbsResourceError", "PbsResvAlterError", "PbsRunError",
    "PbsSchedConfigError", "PbsSelectError", "PbsServiceError", "PbsSignalError", "PbsStatusError",
    "PbsSubmitError", "PtlException", "PtlExpectError", "PtlFailureException", "PtlLogMatchError",
    "PtlUtilError",
]  # fmt: skip
