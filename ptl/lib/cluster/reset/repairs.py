"""Getting daemons out of states that no request gets them out of."""

import re

from ptl.lib.cluster import interventions
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.scheduler import SchedulerDaemon
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PtlException
from ptl.lib.hosts.base import ROOT

_COUNTS = ("total_jobs", "state_count", "resources_assigned")
_RECOUNT_SECONDS = 0.3
_EMPTY_CYCLE_SECONDS = 5
_RELEASE_SECONDS = 1


def recount(server: ServerDaemon) -> None:
    """Restart an empty server that still counts jobs, or resources assigned to them.

    Mock jobs leave ``state_count`` wrong, and some reservations ``resources_assigned``. An array
    that a dependency aborts leaves a suspended subjob that only the scheduler sees, and tries for
    ever to resume.
    """
    connection = server.connection

    def has_jobs() -> bool:
        look = connection.every_job()
        return bool(look(c.JOB, names=["job_state"], extend=connection.with_history()))

    def right() -> bool:
        (status,) = connection.look(c.SERVER, names=list(_COUNTS))
        counts = " ".join(value for name, value in status.items() if name.startswith(_COUNTS))
        return not re.search("[1-9]", counts) or has_jobs()

    context = server.context
    wrong = not context.give_time(right, _RECOUNT_SECONDS)
    if wrong and context.intervene(interventions.RESTART_SERVER, server):
        server.restart()


def restart_scheduler(scheduler: SchedulerDaemon) -> None:
    """Kill a scheduler that is stuck in a cycle, and start another."""
    if scheduler.context.intervene(interventions.RESTART_SCHEDULER, scheduler):
        scheduler.terminate()
        scheduler.start()


def unstick(scheduler: SchedulerDaemon) -> None:
    """Restart a scheduler that still waits for an answer about a job that has gone."""
    if not scheduler.give_time_to_finish(_EMPTY_CYCLE_SECONDS):
        restart_scheduler(scheduler)


def clear(mom: MomDaemon, hooks: bool) -> None:
    """Restart a MoM that is still busy with deleted jobs or, with ``hooks``, with those.

    It would hold up the next test's jobs, and write lines that the test could take for its own.
    """

    def idle() -> bool:
        return not mom.held_jobs() and not (hooks and mom.in_hook())

    try:
        if idle() or not mom.connection or mom.connection.look(c.JOB, None, ["job_state"]):
            return
    except PtlException:
        return
    if mom.context.give_time(idle, _RELEASE_SECONDS):
        return
    # A MoM that the test has stopped, or keeps in a hook, is not at fault.
    hung = mom.working() and not mom.in_hook()
    if mom.context.intervene(interventions.RESTART_MOM if hung else interventions.CLEAR_MOM, mom):
        mom.terminate()
        mom.forget_jobs()
        mom.start()


def forget_resources(mom: MomDaemon) -> None:
    """Stop a MoM and take its copy of the custom resources: it never changes one's type."""
    if mom.context.intervene(interventions.FORGET_RESOURCES, mom):
        mom.stop()
        mom.host.remove([f"{mom.priv_dir}/hooks/resourcedef"], user=ROOT)
