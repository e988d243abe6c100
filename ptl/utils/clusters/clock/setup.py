"""Giving a private cluster its clock and time zone."""

import shlex
import sys
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from ptl.lib.cluster.clock import SHARED
from ptl.utils.clusters.base import Clock
from ptl.utils.clusters.clock.build import KEEPER, LIBRARY, MOCK_MOM, SLEEP, built


def keeper_script(clock: Clock) -> str:
    """Return the first process of the namespace that encloses the hosts."""
    start = ""
    if clock.start:
        zone = ZoneInfo(clock.zone) if clock.zone else None
        start = f"{datetime.fromisoformat(clock.start).replace(tzinfo=zone).timestamp():.0f}"
    folder = shlex.quote(str(built()))
    return f"""
        install -m 755 {folder}/{LIBRARY} {folder}/{MOCK_MOM} {folder}/{SLEEP} .
        mount -n -t proc -o X-mount.mkdir ptl proc
        exec {folder}/{KEEPER} "$ready" {start}
    """


def boot_script(clock: Clock) -> str:
    """Return what a new host must do to its own network, while it can still write to /proc/sys."""
    # Closed connections linger for a real minute, in which PBS would use up the reserved ports.
    return "echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets\n" if clock.skips else ""


def host_script(clock: Clock, pbs_exec: str) -> list[str]:
    """Return the commands that put a host's later processes on the clock."""
    lines = []
    if clock.skips:
        theirs = shlex.quote(f"{pbs_exec}/bin/{SLEEP}")
        lines += [
            f"[[ ! -e {theirs} ]] || install {SHARED}/{SLEEP} {theirs}",
            f"echo {SHARED}/{LIBRARY} >>/etc/ld.so.preload",
        ]
    if clock.zone:
        zone = shlex.quote(clock.zone)
        lines += [
            f"ln -sf /usr/share/zoneinfo/{zone} /etc/localtime",
            f"echo {zone} >/etc/timezone",
        ]
    return lines


def skipping_script(clock: Clock, script: str) -> str:
    """Return a script that lets the clock skip while this one runs.

    The keeper can't see what PTL does outside the cluster, so the leave is given from inside.
    """
    if not clock.skips:
        return script
    root = shlex.quote(str(Path(__file__).parents[4]))
    argv = [sys.executable, "-Sm", "ptl.lib.cluster.clock", "bash", "-ec", script]
    return f"cd {root}; exec {shlex.join(argv)}"
