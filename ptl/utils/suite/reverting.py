"""``Reverting``: parts of the reset, for tests that want one again."""

from collections.abc import Mapping

from ptl.lib.cluster.current import current
from ptl.lib.cluster.reset.objects import admins
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.daemons.comm import Comm
from ptl.lib.daemons.mom.handle import MoM
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.daemons.server.handle import Server, follow_schedulers
from ptl.utils.suite.making import Making, daemon_of


class Reverting(Making):
    """The part of ``PBSTestSuite`` that puts daemons back."""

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
        server.restart() if force else daemon_of(server).wake()
        current().baseline.server(daemon_of(server))
        follow_schedulers(server, daemon_of(server))
        current().baseline.nodes(daemon_of(server))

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
        current().baseline.nodes(daemon_of(mom.server))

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
        cls.server.manager(ifl.MGR_CMD_SET, c.SERVER, admins(daemon_of(cls.server)), sudo=True)

    @staticmethod
    def delete_current_state(svr: Server, moms: Mapping[str, MoM]) -> None:
        """Delete all that a server holds, ``workq`` too, and these MoMs' vnodes and scripts."""
        svr.cleanup_jobs_and_reservations()
        svr.delete_site_hooks()
        svr.delete_nodes()
        svr.unset_svr_attrib()
        svr.delete_queues()
        svr.delete_sched_config()
        svr.delete_resources()
        for mom in moms.values():
            mom.delete_vnode_defs()
            mom.delete_pelog()
            mom.restart()
