"""``PBSTestSuite``, the base of every suite."""

import glob
import inspect
import logging
import sys
import textwrap
import time
import unittest
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NoReturn

from ptl.lib.cluster import interventions
from ptl.lib.cluster.clock import RealClock
from ptl.lib.cluster.current import current
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset.objects import admins
from ptl.lib.core import constants as c
from ptl.lib.core import ifl, users
from ptl.lib.daemons.comm import Comm
from ptl.lib.daemons.instances import PBSServiceInstanceWrapper
from ptl.lib.daemons.mom.handle import MoM
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.daemons.server.handle import Server, follow_schedulers
from ptl.lib.shell.dshutils import DshUtils
from ptl.lib.shell.procutils import ProcMonitor
from ptl.utils.suite.admin import claim
from ptl.utils.suite.decorators import skip_if_unsuited
from ptl.utils.suite.handles import Handles
from ptl.utils.suite.surroundings import Surroundings, fields, items

#: The ``-p`` keys that put other accounts in the test users' places.
_USER_KEYS = {
    "test-users": users.PBS_USERS,
    "oper-users": users.PBS_OPER_USERS,
    "mgr-users": users.PBS_MGR_USERS,
    "data-users": users.PBS_DATA_USERS,
    "root-users": users.PBS_ROOT_USERS,
    "build-users": users.PBS_BUILD_USERS,
    "daemon-users": users.PBS_DAEMON_SERVICE_USERS,
}


class setUpClassError(Exception):
    """A suite could not be set up."""


class tearDownClassError(Exception):
    """A suite could not be torn down."""


def generate_hook_body_from_func(hook_func: Callable[..., Any], *args: Any) -> str:
    """Return a hook script that defines the function and calls it with these arguments."""
    source = textwrap.dedent(inspect.getsource(hook_func))
    return f"{source}{hook_func.__name__}({', '.join(map(repr, args))})"


def _daemon(server: Server) -> ServerDaemon:
    return current().daemons.get(ServerDaemon, server.hostname, server.pbs_conf_file)


class PBSTestSuite(unittest.TestCase):
    """A suite of tests on a PBS cluster. Each test begins with the cluster reset."""

    logger = logging.getLogger(__name__)
    #: Commands and files on any host.
    du = DshUtils()
    #: Every ``-p`` pair; ``param`` is their text.
    conf: dict[str, Any] = {}  # noqa: RUF012
    param: ClassVar[str | None] = None
    use_cur_setup = False
    start_time = 0
    #: The first server. ``scheduler``, ``mom`` and ``comm`` are likewise the first of their kinds.
    server: Server
    scheduler: Scheduler
    mom: MoM
    comm: Comm
    #: Every server, by host; ``moms`` and ``comms`` are alike.
    servers: PBSServiceInstanceWrapper[Server]
    moms: PBSServiceInstanceWrapper[MoM]
    comms: PBSServiceInstanceWrapper[Comm]
    #: The first server's schedulers, by name; ``schedulers`` has each server's.
    scheds: dict[str, Scheduler]
    schedulers: dict[str, dict[str, Scheduler]]
    #: The cluster's clock.
    clock: RealClock
    #: The names of the client hosts.
    clients: list[str]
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
        daemons = cls._handles = Handles(current())
        options = current().context.options
        cls.clock = current().context.clock
        cls.conf = dict(options.params)
        cls.use_cur_setup = options.use_current_setup
        cls.start_time = int(time.time())
        for key, accounts in _USER_KEYS.items():
            for account, name in zip(accounts, cls.conf.get(key, "").split(":"), strict=False):
                account.rename(name or account.name)
        cls.servers, cls.moms, cls.comms = daemons.servers, daemons.moms, daemons.comms
        cls.server = daemons.servers.values()[0]
        cls.clients = [entry.partition("@")[0] for entry in options.items("clients")]
        cls.schedulers = {key: server.schedulers for key, server in cls.servers.items()}
        cls.scheds = cls.server.schedulers
        cls.scheduler = cls.scheds["default"]
        cls.mom = next(iter(cls.moms.values()), None)  # type: ignore[assignment]
        cls.comm = next(iter(cls.comms.values()), None)  # type: ignore[assignment]
        if any("setUpClass" in vars(base) for base in cls.__mro__ if base not in _BASES):
            # The suite's own fixture is about to use them.
            current().baseline.start_all()
        skip_if_unsuited(cls)

    def run(self, result: Any = None) -> Any:
        """Run the test, then undo what it did to this process and to the suite's daemon objects."""
        own = [fields(self.du), items(self.conf)]
        with self._handles.kept(own) if self._handles else Surroundings(own):
            return super().run(result)

    def setUp(self) -> None:
        """Reset the cluster."""
        claim(current())
        skip_if_unsuited(type(self), self._testMethodName)
        (self._handles or Handles(current())).set_up()
        if not self.nudges:
            current().context.run.unwanted.add(interventions.NUDGES)
        elif any(base.__name__ == "TestPerformance" for base in type(self).__mro__):
            # OpenPBS's benchmarks count on the cycles that its own ``expect`` starts.
            current().context.run.unwanted.add(interventions.WAKE_MOM.name)
        if names := self.conf.get("procmon") or self.conf.get("procinfo"):
            names = names.replace("_all_", "pbs_server:pbs_sched:pbs_mom").replace(":", "|")
            self.start_proc_monitor(names, True, float(self.conf.get("procmon-freq", 10)))

    def tearDown(self) -> None:
        """Delete the test's jobs and reservations."""
        self.stop_proc_monitor()
        current().tear_down()

    def skipTest(self, reason: Any = None) -> NoReturn:
        """Skip this test."""
        raise unittest.SkipTest(reason or "unknown")

    skip_test = skipTest

    # Parts of the reset, for tests that want one again.

    def revert_pbsconf(self) -> None:
        """Put back every ``pbs.conf``, and have the daemons that it names running on it."""
        current().baseline.pbs_conf()
        current().baseline.start_all()

    def revert_servers(self, force: bool = False) -> None:
        """Delete all jobs, and put back each server's settings."""
        for server in self.servers.values():
            self.revert_server(server, force)

    def revert_server(self, server: Server, force: bool = False) -> None:
        """Delete a server's jobs, and put back its settings; with ``force`` restart it first."""
        server.restart() if force else _daemon(server).wake()
        current().baseline.server(_daemon(server))
        follow_schedulers(server, _daemon(server))
        current().baseline.nodes(_daemon(server))

    def revert_schedulers(self, force: bool = False) -> None:
        """Put back each scheduler's files."""
        for schedulers in self.schedulers.values():
            self.revert_scheduler(schedulers["default"], force)

    def revert_scheduler(self, scheduler: Scheduler | MoM | Comm, force: bool = False) -> None:
        """Put back a daemon's files; with ``force`` restart it too."""
        scheduler.revert_to_defaults()
        if force:
            scheduler.restart()

    def revert_moms(self, force: bool = False) -> None:
        """Put back each MoM's files, and the nodes."""
        for mom in self.moms.values():
            self.revert_mom(mom, force)

    def revert_mom(self, mom: MoM, force: bool = False) -> None:
        """Put back a MoM's files, and the nodes."""
        self.revert_scheduler(mom, force)
        current().baseline.nodes(_daemon(mom.server))

    def revert_comms(self, force: bool = False) -> None:
        """Have each comm running."""
        for comm in self.comms.values():
            self.revert_comm(comm, force)

    def revert_comm(self, comm: Comm, force: bool = False) -> None:
        """Have a comm running."""
        self.revert_scheduler(comm, force)

    @classmethod
    def add_mgrs_opers(cls) -> None:
        """Make the caller and the test manager the only managers, and likewise the operator."""
        cls.server.status(c.SERVER)
        cls.server.manager(ifl.MGR_CMD_SET, c.SERVER, admins(_daemon(cls.server)), sudo=True)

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


_BASES = PBSTestSuite.__mro__
