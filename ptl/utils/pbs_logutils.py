"""Log analysis and accounting records, for suites."""

from ptl.lib.formats.accounting import Record, parse_record, parse_records
from ptl.lib.formats.cycles import PBSCycleInfo
from ptl.lib.formats.usage import missing_moms, typed_usage
from ptl.utils.analysis.logutils import PBSLogUtils

__all__ = [
    "PBSCycleInfo",
    "PBSLogUtils",
    "Record",
    "missing_moms",
    "parse_record",
    "parse_records",
    "typed_usage",
]
