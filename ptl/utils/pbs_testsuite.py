"""All that a suite needs: ``PBSTestSuite``, its decorators, and the library."""

import calendar
import inspect
import platform
import subprocess
import textwrap
import unittest
from unittest import SkipTest

from ptl.lib.daemons.instances import PBSServiceInstanceWrapper
from ptl.lib.pbs_testlib import *
from ptl.lib.shell.procutils import ProcMonitor
from ptl.utils.analysis.analyzer import PBSLogAnalyzer
from ptl.utils.suite.case import (
    PBSTestSuite,
    generate_hook_body_from_func,
    setUpClassError,
    tearDownClassError,
)
from ptl.utils.suite.decorators import *

__all__ = [name for name in dir() if not name.startswith("_")]
