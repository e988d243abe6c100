"""What a test may ask of a cluster, and whether a cluster gives it."""

import contextlib
import datetime
import difflib
import itertools
import zoneinfo
from collections.abc import Iterator, Mapping
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.core.hostnames import short_name
from ptl.utils.clusters.base import ROLES, Topology

#: Every key of ``@requirements``, with its default. ``None`` means "either".
REQUIREMENTS_INFO: dict[str, Any] = {
    "num_servers": 1,
    "num_moms": 1,
    "num_comms": 1,
    "num_clients": 1,
    "min_mom_ram": 0.128,
    "min_mom_disk": 1,
    "min_server_ram": 0.128,
    "min_server_disk": 1,
    "mom_on_server": False,
    "no_mom_on_server": False,
    "no_comm_on_server": False,
    "no_comm_on_mom": True,
    "platform": None,
    "mock_mom": None,
    "real_clock": None,
    "skip_clock": None,
    "start_time": None,
    "timezone": None,
}

PLATFORMS = ("linux", "cray", "craysim", "shasta")
PLACEMENT_FLAGS = ("mom_on_server", "no_mom_on_server", "no_comm_on_server", "no_comm_on_mom")
#: The most hosts that one role may ask for.
MOST_HOSTS = 10_000

Requirements = Mapping[str, Any]

_YEARS = range(1971, 2200)
_GB = 2**20  # in the kilobytes that /proc/meminfo and df count


def platforms(wanted: Requirements) -> list[str]:
    """Return the platforms that the requirements allow."""
    named = wanted["platform"]
    if named is None:
        return list(PLATFORMS)
    return [named] if isinstance(named, str) else list(named)


def _local_time(value: Any) -> datetime.datetime | None:
    """Return the moment that ``start_time`` gives, if it is a valid one."""
    with contextlib.suppress(ValueError):
        value = datetime.datetime.fromisoformat(value) if isinstance(value, str) else value
    valid = isinstance(value, datetime.datetime) and not value.tzinfo and value.year in _YEARS
    return value if valid else None


def _expected(key: str, value: Any) -> str | None:
    """Return what the key takes, if ``value`` is something else."""
    if value is None and REQUIREMENTS_INFO[key] is None:
        return None
    if key.startswith("num_"):
        valid = type(value) is int and 0 <= value <= MOST_HOSTS
        return None if valid else f"a whole number from 0 to {MOST_HOSTS}"
    if key.startswith("min_"):
        return None if type(value) in (int, float) and value >= 0 else "a number of GB"
    if key == "platform":
        names = value if isinstance(value, list | tuple | set | frozenset) else [value]
        valid = bool(names) and all(name in PLATFORMS for name in names)
        return None if valid else f"one of {', '.join(PLATFORMS)}, or a list of them"
    if key == "start_time":
        years = f"from {_YEARS[0]} to {_YEARS[-1]}"
        example = "such as '2027-03-10 09:00', with its zone in timezone="
        return None if _local_time(value) else f"a local date and time {years}, {example}"
    if key == "timezone":
        try:
            zoneinfo.ZoneInfo(value)
        except (KeyError, OSError, TypeError, ValueError):
            return "the name of a time zone that this machine has, such as 'America/New_York'"
        return None
    return None if isinstance(value, bool) else "True or False"


def effective(*layers: Requirements) -> dict[str, Any]:
    """Lay requirements over the defaults, the last on top, and leave out unknown keys.

    Raise ``ValueError`` for a value of the wrong type, or a contradiction.
    """
    wanted = dict(REQUIREMENTS_INFO)
    for layer in layers:
        for key, value in layer.items():
            if key in wanted:
                if expected := _expected(key, value):
                    raise ValueError(f"{key}={value!r}: expected {expected}")
                wanted[key] = sorted(value) if isinstance(value, set | frozenset) else value
    if wanted["mom_on_server"] and wanted["no_mom_on_server"]:
        raise ValueError("mom_on_server=True contradicts no_mom_on_server=True")
    if wanted["mom_on_server"] and not wanted["num_moms"]:
        raise ValueError("mom_on_server=True contradicts num_moms=0")
    _settle_clock(wanted)
    return wanted


def _settle_clock(wanted: dict[str, Any]) -> None:
    """Write ``start_time`` in ISO 8601, and add the skipping clock that it implies."""
    if start := _local_time(wanted["start_time"]):
        for key, refused in (("real_clock", True), ("skip_clock", False)):
            if wanted[key] is refused:
                raise ValueError(
                    f"start_time, which needs the skipping clock, contradicts {key}={refused}"
                )
        if name := wanted["timezone"]:
            zone = zoneinfo.ZoneInfo(name)
            there = start.replace(tzinfo=zone).astimezone(datetime.timezone.utc).astimezone(zone)
            if there.replace(tzinfo=None) != start:
                raise ValueError(f"start_time='{start}': the clocks of {name} skip that time")
        wanted.update(start_time=start.isoformat(timespec="seconds"), skip_clock=True)
    if wanted["real_clock"] and wanted["skip_clock"]:
        raise ValueError("real_clock=True contradicts skip_clock=True")


def misspelt(*layers: Requirements) -> list[str]:
    """Return a warning, with the nearest spelling, for each key that is not known."""
    warnings = []
    for key in dict.fromkeys(itertools.chain(*layers)):
        if key not in REQUIREMENTS_INFO:
            [nearest] = difflib.get_close_matches(key.lower(), REQUIREMENTS_INFO, n=1, cutoff=0)
            warnings.append(f"@requirements has no key {key!r}; did you mean {nearest!r}?")
    return warnings


def shape(wanted: Requirements, names: Iterator[str] | None = None) -> Topology:
    """Return the smallest cluster that meets the requirements, its hosts named from ``names``."""
    fresh = names or (f"ptl{number:02}" for number in itertools.count(1))

    def filled(role: str, hosts: tuple[str, ...]) -> tuple[str, ...]:
        lacking = max(wanted[f"num_{role}"], 1) - len(hosts)
        return hosts + tuple(itertools.islice(fresh, max(lacking, 0)))

    servers = filled("servers", ())
    first = servers[:1]
    beside = servers if wanted["mom_on_server"] else () if wanted["no_mom_on_server"] else first
    moms = filled("moms", beside)
    comms = () if wanted["no_comm_on_server"] else first
    if not wanted["no_comm_on_mom"]:
        moms += (next(fresh),) if moms == beside else ()
        comms += moms[-1:]
    return Topology(servers, moms, filled("comms", comms), filled("clients", first))


def _machines(hosts: tuple[str, ...]) -> set[str]:
    """Return the hosts so that ``h1`` and ``h1.example.org`` count as one."""
    return {short_name(host).lower() for host in hosts}


def _misplaced(wanted: Requirements, topology: Topology) -> Iterator[tuple[str, str]]:
    """Yield each placement flag that the topology breaks, with what was found."""
    servers, moms, comms = map(_machines, (topology.servers, topology.moms, topology.comms))
    offenders = {
        "mom_on_server": (servers - moms, "no MoM on the server's host"),
        "no_mom_on_server": (servers & moms, "a MoM on the server's host"),
        "no_comm_on_server": (servers & comms, "a comm on the server's host"),
        "no_comm_on_mom": (moms & comms - servers, "a comm on the MoM host"),
    }
    for key, (hosts, found) in offenders.items():
        if wanted[key] and hosts:
            yield key, f"{found} {', '.join(sorted(hosts))}"
    if not wanted["no_comm_on_mom"] and not offenders["no_comm_on_mom"][0]:
        yield "no_comm_on_mom", "no comm on a MoM host that is not a server's"


def unmet(wanted: Requirements, topology: Topology, mock_mom: bool) -> list[str]:
    """Return the requirements that can be seen to be unmet without asking a host, and remedies."""
    found = [
        (f"num_{role}", str(count))
        for role in ROLES
        if (count := len(_machines(getattr(topology, role)))) < wanted[f"num_{role}"]
    ]
    found += _misplaced(wanted, topology)
    reasons = [f"wants {key}={wanted[key]}, found {value}" for key, value in found]
    if reasons:
        spare = (f"HOST{number}" for number in itertools.count(len(topology.hosts) + 1))
        reasons.append(f"-p {shape(wanted, itertools.chain(topology.hosts, spare))} would do")
    if wanted["mock_mom"] not in (None, mock_mom):
        kind, remedy = ("mock", "leave out") if mock_mom else ("real", "give")
        reasons.append(f"wants mock_mom={not mock_mom}, found {kind} MoMs: {remedy} --mock-mom")
    return reasons


def wrong_platform(wanted: Requirements, platform: str) -> list[str]:
    """Return the reason why this platform does not suit, if there is one."""
    allowed = platforms(wanted)
    if platform in allowed:
        return []
    simulated = [name for name in allowed if name in ("linux", "craysim")]
    remedy = f": --cluster sandbox --platform {simulated[0]} would do" if simulated else ""
    return [f"wants platform={' or '.join(allowed)}, found {platform}{remedy}"]


def wrong_clock(wanted: Requirements, kind: str, no_skipping: str) -> list[str]:
    """Return why the clock does not suit. ``no_skipping`` is why it can't skip, if it can't."""
    if wanted["skip_clock"] and no_skipping:
        key = "start_time" if wanted["start_time"] else "skip_clock"
        return [f"wants {key}={wanted[key]}, found the real clock: {no_skipping}"]
    if wanted["timezone"] and kind != "private":
        remedy = "--cluster private would do"
        return [f"wants timezone={wanted['timezone']}, found the machine's own: {remedy}"]
    return []


class HostFacts:
    """The platform, free memory and free disk of a cluster's hosts, each learnt once."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._free: dict[str, dict[str, float]] = {}

    def unmet(self, wanted: Requirements) -> list[str]:
        """Return the requirements that the hosts themselves do not meet."""
        reasons = []
        if wanted["platform"] is not None:
            named = [get_host(name).platform for name in self._topology.hosts]
            # A Cray's server may be a plain Linux host.
            reasons += wrong_platform(wanted, next((p for p in named if p != "linux"), "linux"))
        for role, hosts in (("mom", self._topology.moms), ("server", self._topology.servers)):
            for host in hosts:
                for what, free in self._free_on(host).items():
                    key = f"min_{role}_{what}"
                    if free < wanted[key]:
                        reasons.append(
                            f"wants {key}={wanted[key]} GB, found {free:.3f} GB free on {host}: "
                            f"name a larger host in -p {role}s="
                        )
        return reasons

    def _free_on(self, name: str) -> dict[str, float]:
        if name not in self._free:
            host = get_host(name)
            memory = host.read("/proc/meminfo").partition(b"MemAvailable:")[2].split()[0]
            home = host.read_conf(self._topology.conf_file(name)).get("PBS_HOME", "/")
            # Where PBS_HOME is not made yet, only the line for "/" is printed.
            disk = host.run(["df", "-Pk", home, "/"]).out[1].split()[3]
            self._free[name] = {"ram": int(memory) / _GB, "disk": int(disk) / _GB}
        return self._free[name]
