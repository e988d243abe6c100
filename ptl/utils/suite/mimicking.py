"""``pbs_config --snap``: making an existing cluster like a site."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.reset.jobs.cleanup import Cleanup
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.hostnames import short_name
from ptl.lib.hosts.base import Host
from ptl.utils.clusters import accounts
from ptl.utils.clusters.existing import keep_configuration
from ptl.utils.site.accounts import complete
from ptl.utils.site.adapting import some
from ptl.utils.site.cloning import clone, jobs
from ptl.utils.site.cloning.reservations import Reservations
from ptl.utils.site.model import Attributes, Site, describe_omissions


def _missing(host: Host, table: str, names: list[str]) -> list[str]:
    rows = host.run(["getent", table, "--", *names]).out if names else []
    found = {row.partition(":")[0] for row in rows}
    return [name for name in names if name not in found]


def _to_make(host: Host, site: Site) -> Iterator[accounts.Change]:
    """Yield the accounts that a host lacks. Those that it has are left as they are."""
    for group in _missing(host, "group", site.groups):
        yield accounts.Change(f"group {group} is missing", [["groupadd", group]])
    for user in _missing(host, "passwd", list(site.users)):
        groups = ["-g", site.users[user][0], "-G", ",".join(site.users[user])]
        yield accounts.Change(f"user {user} is missing", [["useradd", "-m", *groups, user]])


def mimic(
    cluster: Cluster,
    site: Site,
    queued: Mapping[str, Attributes] | None,
    make_accounts: bool,
    say: Callable[[str], None],
) -> None:
    """Replace a cluster's jobs and configuration with a site's, and say how that went."""
    complete(site)
    cluster.open()
    server, *others = cluster.daemons.servers.values()
    if others:
        raise ClusterError("a site has one server, and these hosts have several")
    if not server.moms:
        raise ClusterError(
            "none of these hosts starts a MoM, to stand for the nodes: add one to -t"
        )
    say(keep_configuration(Path("ptl_logs"), server.hostname, cluster.save()))
    for host in cluster.daemons.by_host() if make_accounts else ():
        for change in _to_make(host, site):
            accounts.apply(host, change)
            say(f"{short_name(host.name)}: {' '.join(change.commands[0])}")
    for kind, table, names in (("user", "passwd", [*site.users]), ("group", "group", site.groups)):
        if absent := _missing(server.host, table, names):
            site.omit(
                some(absent, kind), "not on this host; --acct-logs or --import-jobs adds them"
            )
    if site.timezone:
        site.omit(f"time zone {site.timezone}", "these hosts keep their own")
    Cleanup(server).everything()
    omissions = clone(server, site, isolated=False)
    reservations = Reservations(server)
    reservations.make(site.reservations)
    omissions += reservations.omissions
    if queued is not None:
        count, refused = jobs.submit(server, queued, reservations.queues)
        omissions += refused
        say(f"Submitted {count:,} of {len(queued):,} jobs")
    say(describe_omissions(omissions))
    if queued or reservations.queues:
        say("Delete these jobs and reservations before you put the old configuration back")
