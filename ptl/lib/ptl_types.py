"""Upstream's import path for the value types."""

from ptl.lib.core.types import *

__all__ = [
    "PbsAttribute", "PbsTypeArray", "PbsTypeAttribute", "PbsTypeChunk", "PbsTypeDuration",
    "PbsTypeExecHost", "PbsTypeExecVnode", "PbsTypeFGCLimit", "PbsTypeJobId", "PbsTypeLicenseCount",
    "PbsTypeList", "PbsTypeSelect", "PbsTypeSize", "PbsTypeVariableList",
]  # fmt: skip
