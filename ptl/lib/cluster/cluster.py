"""``Cluster``: the cluster under test, as the runner and the suites see it."""

import contextlib
from collections.abc import Callable, Iterator

from ptl.lib.cluster import interventions
from ptl.lib.cluster.context import Context
from ptl.lib.cluster.options import Options
from ptl.lib.cluster.process.daemon import START_SETTINGS
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset import repairs
from ptl.lib.cluster.reset.baseline import Baseline, Reverters
from ptl.lib.cluster.reset.jobs.cleanup import Cleanup
from ptl.lib.cluster.reset.jobs.ids import spent
from ptl.lib.cluster.reset.saved import SavedCluster, save_cluster
from ptl.lib.cluster.testrun import TestRun
from ptl.lib.cluster.waiting.settling import Settling
from ptl.lib.cluster.watch import Watch
from ptl.lib.core.errors import ClusterError, PtlException
from ptl.lib.core.threads import at_once
from ptl.lib.hosts.registry import Hosts, Resolver

_ROLES = ("servers", "moms", "comms", "clients")


@contextlib.contextmanager
def _as_cluster_error() -> Iterator[None]:
    try:
        yield
    except PtlException as error:
        words = " ".join(error.msg) if isinstance(error.msg, list) else error.msg
        raise ClusterError(f"{type(error).__name__}: {words}") from None
    except OSError as error:
        raise ClusterError(str(error)) from None


class Cluster:
    """Owns all state. Making one touches nothing; ``resolver`` makes its hosts."""

    def __init__(self, options: Options | None = None, resolver: Resolver | None = None) -> None:
        self.context = Context(options or Options(), Hosts(resolver))
        self.daemons = Daemons(self.context)
        self.baseline = Baseline(self.context, self.daemons)
        self.settling = Settling(self.context, self.daemons)
        self.watch = Watch(self.context, self.daemons)
        #: Called when a test has been checked for faults, and its jobs are still there.
        self.before_clean_up: Callable[[], None] = lambda: None
        #: Whether the last reset failed.
        self.broken = False
        #: Whether a test has begun whose jobs have not been deleted.
        self._in_use = False
        #: The servers whose jobs have been deleted since the last repairs.
        self._emptied: list[ServerDaemon] = []

    @_as_cluster_error()
    def open(self) -> None:
        """Reach the daemons under test. Raises ``ClusterError``."""
        interventions.check_names(self.context.options.items(interventions.SWITCH))
        self.daemons.open()

    def close(self) -> None:
        """Put normal MoMs back after ``--mock-mom``, and delete the run's temporary files."""
        options, servers = self.context.options, self.daemons.servers.values()
        try:
            at_once(ServerDaemon.remove_extra_moms, servers)
            if options.mock_mom:
                options.mock_mom = False
                at_once(MomDaemon.match_mode, self.daemons.moms.values())
                at_once(repairs.recount, servers)
        finally:
            self.context.temporaries.remove()

    @_as_cluster_error()
    def save(self) -> str:
        """Return the configuration as JSON. A server that is down is started, to be asked."""
        self.open()
        self.daemons.wake_servers()
        params = self.context.options.params
        return save_cluster(self.daemons, {role: params[role] for role in _ROLES if role in params})

    @_as_cluster_error()
    def restore(self, saved: SavedCluster) -> None:
        """Put back a saved configuration."""
        self.open()
        saved.restore(self.daemons)

    # A test's life.

    def new_run(self) -> TestRun:
        """Begin the record of a test or of a suite's fixture. Until it marks them, logs go on."""
        last = self.context.run
        self.context.run = TestRun(logs=dict(last.logs), endings=last.endings.pop_all())
        return self.context.run

    def set_up(self, reverters: Reverters | None = None) -> None:
        """Reset the cluster, and start watching it."""
        self._in_use = self.broken = True
        with self.context.run.doing("reset"):
            if not self.context.options.switch("skip-setup", default=False):
                self.baseline.everything(reverters)
                self.settling.wait(starts=False)
            self.broken = False
            self.watch.begin()

    def tear_down(self) -> None:
        """See what the test did to the daemons, then delete its jobs and reservations."""
        with self.context.run.doing("clean-up"):
            self.watch.end()
        self.before_clean_up()
        with self.context.run.doing("clean-up"):
            if self._in_use and not self.context.options.switch("skip-teardown", default=False):
                self._in_use = False
                for server in self.daemons.servers.values():
                    # Whatever a server that is down holds goes in the next reset.
                    with self._warning_of_errors():
                        if server.working():
                            Cleanup(server).everything()
                            self._emptied.append(server)
            self.context.run.endings.close()

    def finish_test(self) -> None:
        """Clean up after a test, however it ended, and repair what it left hanging."""
        self.tear_down()
        servers, self._emptied = set(self._emptied), []
        with self.context.run.doing("clean-up"), self._warning_of_errors():
            for server in filter(ServerDaemon.working, servers):
                if not self.context.options.mock_mom:
                    repairs.recount(server)
                if server.scheduler(DEFAULT).working():
                    repairs.unstick(server.scheduler(DEFAULT))
                holding = [mom for mom in server.moms if mom.held_jobs() and mom.working()]
                at_once(lambda mom: repairs.clear(mom, hooks=False), holding)
        self.watch.findings.note("during the clean-up after the test")

    @contextlib.contextmanager
    def daemons_ended(self) -> Iterator[None]:
        """Stop the daemons for the block: only as it ends does one write its counts and leaks."""
        extra = [mom for server in self.daemons.servers.values() for mom in server.extra_moms]
        with self.context.run.doing("clean-up"):
            running = [daemon for daemon in (*self.daemons.every(), *extra) if daemon.process()]
            kinds = [[each for each in running if each.kind == kind] for kind in START_SETTINGS]
            for group in reversed(kinds):
                at_once(lambda daemon: daemon.stop(), group)
            self.watch.findings.note("as the daemons were stopped after the test")
            yield
            # One that can't start on what the test has left is the next reset's business.
            with contextlib.suppress(PtlException):
                for group in kinds:
                    at_once(lambda daemon: daemon.start(), group)

    @contextlib.contextmanager
    def _warning_of_errors(self) -> Iterator[None]:
        try:
            yield
        except PtlException as error:
            self.context.run.doubt(f"the clean-up failed: {type(error).__name__}: {error.msg}")

    def worn(self) -> bool:
        """Return whether a cluster made for this run should make way for a new one."""
        options, switch = self.context.options, self.context.options.switch
        own_setup = options.use_current_setup and not options.origin
        keeps_state = own_setup or switch("skip-setup", default=False)
        if not options.new_cluster or keeps_state or not switch("revert-to-defaults"):
            return False
        worn = filter(spent, self.daemons.servers.values())
        return any(self.context.intervene(interventions.REPLACE_CLUSTER, each) for each in worn)

    def usable(self) -> bool:
        """Return whether the next test can be set up. A reset that failed is tried once more."""
        if self.broken:
            chore = self.context.run.doing("reset")
            with contextlib.suppress(ClusterError), _as_cluster_error(), chore:
                self.baseline.everything()
                self.broken = False
        return not self.broken
