"""``PBSTestSuite``, the base of every suite."""

import glob
import inspect
import logging
import sys
import textwrap
import time
import unittest
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from ptl.lib.cluster import interventions
from ptl.lib.cluster.clock import RealClock
from ptl.lib.cluster.current import current
from ptl.lib.core import constants as c
from ptl.lib.daemons.server.actions import KICK, start_cycle
from ptl.lib.daemons.server.handle import Server
from ptl.lib.shell.dshutils import DshUtils
from ptl.lib.shell.procutils import ProcMonitor
from ptl.utils.analysis.analyzer import PBSLogAnalyzer
from ptl.utils.suite.admin import claim
from ptl.utils.suite.decorators import skip_if_unsuited
from ptl.utils.suite.handles import Handles
from ptl.utils.suite.preparing import Preparing
from ptl.utils.suite.reverting import Reverting
from ptl.utils.suite.surroundings import Surroundings, fields, items


class tearDownClassError(Exception):
    """A suite could not be torn down."""


def generate_hook_body_from_func(hook_func: Callable[..., Any], *args: Any) -> str:
    """Return a hook script that defines the function and calls it with these arguments."""
    source = textwrap.dedent(inspect.getsource(hook_func))
    return f"{source}{hook_func.__name__}({', '.join(map(repr, args))})"


class PBSTestSuite(Preparing, Reverting, unittest.TestCase):
    """A suite of tests on a PBS cluster. Each test begins with the cluster reset."""

    logger = logging.getLogger(__name__)
    #: Commands and files on any host.
    du = DshUtils()
    start_time = 0
    #: The cluster's clock.
    clock: RealClock
    #: What the test needs of its cluster: its ``@requirements``, over the defaults.
    requirements: dict[str, Any]
    #: The values of the test's ``@testparams``.
    testconf: dict[str, Any]
    #: Whether PTL may hurry PBS while a test waits. A benchmark of PBS sets this to False.
    nudges = True
    _handles: Handles | None = None

    # Python 3.12 dropped these names, which suites use.
    assertEquals = unittest.TestCase.assertEqual
    assertNotEquals = unittest.TestCase.assertNotEqual
    assertAlmostEquals = unittest.TestCase.assertAlmostEqual
    assertRegexpMatches = unittest.TestCase.assertRegex
    assertNotRegexpMatches = unittest.TestCase.assertNotRegex
    assertRaisesRegexp = unittest.TestCase.assertRaisesRegex
    assert_ = unittest.TestCase.assertTrue

    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)
        self.measurements: list[Mapping[str, Any]] = []
        self.additional_data: dict[str, Any] = {}
        self.metrics_data: dict[str, Any] = {}
        self._monitor: ProcMonitor | None = None

    @classmethod
    def setUpClass(cls) -> None:
        """Give the suite its daemons."""
        claim(current())
        before = Surroundings([fields(cls.du)])
        cls.addClassCleanup(lambda: before.undoer()())
        cls.log_enter_setup(True)
        current().open()
        cls.clock = current().context.clock
        cls.start_time = int(time.time())
        cls.parse_param()
        cls.init_param()
        if cls._overrides("check_users_exist"):  # Many suites need none of the test users.
            cls.check_users_exist()
        cls.init_daemons()
        cls._handles = Handles(current(), cls)
        for server in cls.servers.values():
            server.actions.actions[KICK].set_action(cls.kicksched_action)
        if cls._overrides("setUpClass"):  # The suite's own fixture is about to use them.
            current().baseline.start_all()
        cls.populate_test_dict()
        cls.heeded_marks = set()
        cls.skip_cray_tests()
        cls.skip_shasta_tests()
        cls.skip_cpuset_tests()
        cls.run_only_on_linux()
        cls.check_mom_bash_version()
        cls.log_end_setup(True)

    @classmethod
    def tearDownClass(cls) -> None:
        """End the suite. Its last test has cleaned up after itself."""
        cls.log_enter_teardown(True)
        cls.log_end_teardown(True)

    @classmethod
    def _overrides(cls, step: str) -> bool:
        return any(step in vars(base) for base in cls.__mro__ if base not in PBSTestSuite.__mro__)

    kicksched_action = staticmethod(start_cycle)

    def run(self, result: Any = None) -> Any:
        """Run the test, then undo what it did to this process and to the suite's daemon objects."""
        own = [fields(self.du), items(self.conf)]
        with self._handles.kept(own) if self._handles else Surroundings(own):
            return super().run(result)

    def setUp(self) -> None:
        """Reset the cluster."""
        claim(current())
        skip_if_unsuited(type(self), self.heeded_marks, self._testMethodName)
        self.log_enter_setup()
        (self._handles or Handles(current())).set_up()
        if not self.nudges:
            current().context.run.unwanted.add(interventions.NUDGES)
        elif any(base.__name__ == "TestPerformance" for base in type(self).__mro__):
            # OpenPBS's benchmarks count on the cycles that its own ``expect`` starts.
            current().context.run.unwanted.add(interventions.WAKE_MOM.name)
        self.init_proc_mon()
        self.log_end_setup()

    def init_proc_mon(self) -> None:
        """Start sampling the processes that ``-p procmon`` names, if it names any."""
        if names := self.conf.get("procmon") or self.conf.get("procinfo"):
            names = names.replace("_all_", "pbs_server:pbs_sched:pbs_mom").replace(":", "|")
            self.start_proc_monitor(names, True, float(self.conf.get("procmon-freq", 10)))

    def tearDown(self) -> None:
        """Delete the test's jobs and reservations."""
        self.log_enter_teardown()
        self.stop_proc_monitor()
        current().tear_down()
        self.log_end_teardown()

    def skipTest(self, reason: Any = None) -> NoReturn:
        """Skip this test."""
        raise unittest.SkipTest(reason or "unknown")

    skip_test = skipTest

    @classmethod
    def is_server_licensed(cls, server: Server) -> bool:
        """Return whether the server has licences to run jobs with."""
        counts = server.status(c.SERVER, "license_count", level=logging.DEBUG)
        words = (word.partition(":") for s in counts for word in s["license_count"].split())
        return any(name.startswith("Avail") and int(number) > 0 for name, _, number in words)

    def add_pbs_python_path_to_sys_path(self) -> None:
        """Let the test import the ``pbs`` and ``pbs_ifl`` modules of the PBS under test."""
        for folder in glob.glob(f"{self.server.pbs_conf['PBS_EXEC']}/lib*/python/altair"):
            if folder not in sys.path:
                sys.path.append(folder)

    # Measurements.

    def set_test_measurements(self, mdic: Mapping[str, Any] | None = None) -> bool:
        """Add a measurement to the test's results; return False if it is not a dict."""
        if not mdic or not isinstance(mdic, Mapping):
            return False
        self.measurements.append(mdic)
        return True

    def add_additional_data_to_report(self, datadic: Mapping[str, Any] | None = None) -> bool:
        """Add entries to the run's results; return False if they are not a dict."""
        if not datadic or not isinstance(datadic, Mapping):
            return False
        self.additional_data.update(datadic)
        return True

    def analyze_logs(self) -> None:
        """Add to ``metrics_data`` a summary of today's logs, since the suite began."""
        analyzer, server = PBSLogAnalyzer(), self.server
        logs = [
            (analyzer.analyze_server_log, server, server.logfile),
            (analyzer.analyze_accounting_log, server, server.acctlogfile),
            (analyzer.analyze_scheduler_log, self.scheduler, self.scheduler.logfile),
            *[(analyzer.analyze_mom_log, mom, mom.logfile) for mom in self.moms.values()[:1]],
        ]
        for read, daemon, path in logs:
            if self.du.isfile(daemon.hostname, path=path, sudo=True):
                read(path, self.start_time, None, daemon.hostname, False)
        self.metrics_data |= analyzer.summary()

    def start_proc_monitor(
        self, name: str | None = None, regexp: bool = False, frequency: float = 60
    ) -> None:
        """Sample the processes of this name until the test ends, or ``stop_proc_monitor``."""
        self.stop_proc_monitor()
        self._monitor = ProcMonitor(name, regexp, frequency)
        self._monitor.start()

    def stop_proc_monitor(self) -> None:
        """Stop sampling, and add the samples to the test's measurements."""
        if self._monitor:
            self._monitor.stop()
            self.metrics_data["procs"] = self._monitor.db_proc_info
            self.set_test_measurements({"procs": self._monitor.db_proc_info})
            self._monitor = None
