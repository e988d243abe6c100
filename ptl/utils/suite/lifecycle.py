"""The life of the cluster under test, as the runner and the suites see it."""

import contextlib
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass

from ptl.lib.core import constants as c
from ptl.lib.core.context import notes, options
from ptl.lib.core.errors import ClusterError, PtlException
from ptl.lib.daemons.logwatch import is_poll
from ptl.lib.hosts.registry import get_host
from ptl.lib.hosts.temporaries import remove_temporaries
from ptl.lib.objects import interactive
from ptl.utils.suite import configuration
from ptl.utils.suite.cluster import Daemons, at_once
from ptl.utils.suite.reset import Reset, switch, wake
from ptl.utils.suite.watch import Watch

_ROLES = ("servers", "moms", "comms", "clients")


@contextlib.contextmanager
def _housekeeping() -> Iterator[None]:
    notes.housekeeping = True
    try:
        yield
    finally:
        notes.housekeeping = False


@dataclass
class Lab:
    """The cluster under test."""

    daemons: Daemons
    watch: Watch
    #: Whether a test has begun whose jobs have not been deleted.
    in_use: bool = False
    #: Whether the last reset failed.
    broken: bool = False

    @functools.cached_property
    def reset(self) -> Reset:
        """The reset, which notes the present state when it is first needed."""
        return Reset(self.daemons)

    @_housekeeping()
    def begin_test(self) -> None:
        """Reset the cluster, and start watching it."""
        self.in_use = self.broken = True
        if not switch("skip-setup", default=False):
            self.reset.everything()
        self.broken = False
        self.watch.begin()

    @_housekeeping()
    def end_test(self) -> None:
        """See what the test did to the daemons, then delete its jobs and reservations."""
        self.watch.end()
        if self.in_use and not switch("skip-teardown", default=False):
            self.in_use = False
            for server in self.daemons.servers.values():
                process = server._among(server._host.processes())
                # Whatever a server that is down holds goes in the next reset.
                if process and all(each.state != "T" for each in process):
                    with contextlib.suppress(PtlException):
                        server.cleanup_jobs_and_reservations()
        interactive.close_all()


_lab: Lab | None = None


def lab() -> Lab:
    """Return the cluster that ``-p`` names, or else the one that this host belongs to."""
    global _lab
    if _lab is None:
        if not options.params.get("servers"):
            server = get_host().read_conf()["PBS_SERVER"]
            options.params = dict.fromkeys(("servers", "moms", "comms"), server) | options.params
        daemons = Daemons()
        _lab = Lab(daemons, Watch(daemons))
    return _lab


@contextlib.contextmanager
def _as_cluster_error() -> Iterator[None]:
    try:
        yield
    except PtlException as error:
        words = " ".join(error.msg) if isinstance(error.msg, list) else error.msg
        raise ClusterError(f"{type(error).__name__}: {words}") from None
    except OSError as error:
        raise ClusterError(str(error)) from None


def open_cluster(keep: bool) -> str | None:
    """Reach the cluster. With ``keep``, return its configuration. Raises ``ClusterError``."""
    global _lab
    _lab = None
    with _as_cluster_error():
        lab()
    return save_configuration() if keep else None


def save_configuration() -> str:
    """Return the cluster's configuration as JSON. A server that is down is started, to be asked."""
    with _as_cluster_error():
        daemons = lab().daemons
        at_once(wake, [*daemons.comms.values(), *daemons.servers.values()])
        hosts = {role: options.params[role] for role in _ROLES if role in options.params}
        return configuration.save(daemons, hosts)


def restore_configuration(text: str) -> None:
    """Put back what ``save_configuration`` returned, on the hosts that it names.

    Raises ``ValueError`` for any other text, and ``ClusterError``.
    """
    global _lab
    saved = configuration.Saved(text)
    options.params, _lab = options.params | saved.hosts, None
    with _as_cluster_error():
        saved.restore(lab().daemons)


def after_test() -> None:
    """Clean up after a test, however it ended, and add what was noticed to the notes."""
    if _lab:
        _lab.end_test()


def cluster_usable() -> bool:
    """Return whether the next test can be set up. A reset that failed is tried once more."""
    if _lab and _lab.broken:
        with contextlib.suppress(ClusterError), _as_cluster_error(), _housekeeping():
            _lab.reset.everything()
            _lab.broken = False
    return not (_lab and _lab.broken)


def evidence() -> dict[str, str]:
    """Return, by file name, this test's slice of each log and the state of each server."""
    daemons = lab().daemons
    files = {}
    for daemon in daemons.every():
        name = "-".join(filter(None, (daemon._kind, getattr(daemon, "sc_name", ""))))
        lines = (line for line in daemon._log.fresh() if not is_poll(line))
        files[f"{name}-{daemon.shortname}.log"] = "".join(f"{line.text}\n" for line in lines)
    for server in daemons.servers.values():
        records = "".join(f"{line.text}\n" for line in server._accounting.fresh())
        files[f"accounting-{server.shortname}.log"] = records
        kinds = (c.SERVER, c.SCHED, c.QUEUE, c.NODE, c.JOB, c.RESV, c.HOOK, c.RSC)
        try:
            state: object = {c.PBS_OBJ_MAP[kind]: server._look(kind) for kind in kinds}
        except PtlException as error:
            state = {"error": error.msg}
        files[f"state-{server.shortname}.json"] = json.dumps(state, indent=1)
    return files


def close_cluster() -> None:
    """Put normal MoMs back after ``--mock-mom``, and delete the run's temporary files."""
    try:
        if _lab:
            for server in _lab.daemons.servers.values():
                server._remove_extra_moms()
            if options.mock_mom:
                options.mock_mom = False
                at_once(lambda mom: mom._match_mode(), _lab.daemons.moms.values())
                at_once(lambda server: server._recount_jobs(), _lab.daemons.servers.values())
    finally:
        remove_temporaries()
