"""Log analysis and accounting records, for suites."""

from ptl.lib.formats.accounting import Record, parse_record, parse_records
from ptl.lib.formats.cycles import PBSCycleInfo
from ptl.lib.formats.usage import missing_moms, typed_usage
from ptl.lib.shell.logutils import PBSLogUtils
from ptl.utils.analysis.analyzer import (
    PARSER_ERROR_CONTINUE,
    PARSER_ERROR_STOP,
    PARSER_OK_CONTINUE,
    PARSER_OK_STOP,
    PBSAccountingLog,
    PBSLogAnalyzer,
    PBSMoMLog,
    PBSSchedulerLog,
    PBSServerLog,
)
from ptl.utils.analysis.reading.sources import AnalysisError
from ptl.utils.analysis.summarizing import keys as _keys
from ptl.utils.analysis.summarizing.keys import *
from ptl.utils.analysis.summarizing.scheduler import JobEstimatedStartTimeInfo

__all__ = [
    "PARSER_ERROR_CONTINUE",
    "PARSER_ERROR_STOP",
    "PARSER_OK_CONTINUE",
    "PARSER_OK_STOP",
    "AnalysisError",
    "JobEstimatedStartTimeInfo",
    "PBSAccountingLog",
    "PBSCycleInfo",
    "PBSLogAnalyzer",
    "PBSLogUtils",
    "PBSMoMLog",
    "PBSSchedulerLog",
    "PBSServerLog",
    "Record",
    "missing_moms",
    "parse_record",
    "parse_records",
    "typed_usage",
]
__all__ += [name for name in vars(_keys) if not name.startswith("_")]
