"""A site's schedulers: their files, and their processes."""

import re
import struct
import time

from ptl.lib.cluster.process.scheduler import SchedulerDaemon
from ptl.lib.cluster.reset import files
from ptl.lib.core.errors import ClusterError, PbsServiceError
from ptl.lib.formats.config.sched_config import format_sched_config, parse_sched_config
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import File
from ptl.utils.site.model import SCHEDULER_FILES, Site

_OUTSIDE = {
    "server_dyn_res": "its script is the site's, so the scheduler takes the resource as it is set",
    "peer_queue": "it would take jobs from another server",
    "mom_resources": "it would ask the site's MoMs",
}
#: The settings that are now attributes of the scheduler.
_MOVED = ("preempt_queue_prio", "preempt_prio", "preempt_order", "preempt_sort")
#: The start of a ``usage`` file: a tag, a version, and the time of the last decay.
_USAGE = struct.Struct("9sdq")
_COMPLAINT = re.compile(r";Fil;([^;]*);(.*(?:Error|Obsolete|[Ii]nvalid|Warning).*)")
_LINE = re.compile(r"Error reading line (\d+)")


def adapt(site: Site, name: str, default_config: bytes) -> None:
    """Settle a scheduler's files, and leave out of them what reaches the site."""
    scheduler = site.schedulers[name]
    for file, data in scheduler.files.items():
        if file != "usage":
            scheduler.files[file] = re.sub(rb"\r\n?", b"\n", data.removeprefix(b"\xef\xbb\xbf"))
    text = decode(scheduler.files.get("sched_config", default_config))
    # The scheduler takes a setting without its colon too.
    text = re.sub(r"(?m)^([ \t]*\w+)(?=[ \t]+[^\s:])", r"\1:", text)
    found = parse_sched_config(text)
    config = found | scheduler.settings
    for key in config.keys() & _OUTSIDE.keys():
        values = config.pop(key)
        for value in values if isinstance(values, list) else [values]:
            site.omit(f"sched {name} {key}: {value}", _OUTSIDE[key])
    for key in config.keys() & _MOVED:
        value = str(config.pop(key)).strip('"')
        if key in scheduler.settings or key not in scheduler.attributes:
            scheduler.attributes[key] = value
    text = format_sched_config(config, text) if config != found else text
    scheduler.files["sched_config"] = encode(text)
    if "usage" in scheduler.files:
        _bring_usage_here(site, name)


def _bring_usage_here(site: Site, name: str) -> None:
    """Have the last decay be as long ago as it was at the capture, so that usage is as it was."""
    own = site.schedulers[name].files
    data = own.pop("usage")
    if len(data) < _USAGE.size or not data.startswith(b"PBS_MAG!"):
        return site.omit(f"sched {name} usage", "it is not a file of fairshare usage")
    tag, version, decayed = _USAGE.unpack_from(data)
    if version == 2:
        age = max(site.captured - decayed, 0) if site.captured and decayed else 0
        data = _USAGE.pack(tag, version, int(max(time.time() - age, 0))) + data[_USAGE.size :]
    own["usage"] = data


def start(daemon: SchedulerDaemon, site: Site) -> None:
    """Start a scheduler, which is stopped, on the site's files; list what it complains of."""
    own = site.schedulers[daemon.name].files
    files.create_folders(daemon)
    given = {
        f"{daemon.priv_dir}/{name}": File(own[name], 0o644)
        for name in SCHEDULER_FILES
        if name in own
    }
    logged = daemon.log.from_now()
    try:
        files.apply(daemon, files.scheduler_defaults(daemon) | given)
    except PbsServiceError as error:
        said = " ".join([*error.msg, *logged(";Fil;")[-3:]])
        raise ClusterError(f"{daemon!r} does not start on the site's files: {said}") from None
    lines = decode(own["sched_config"]).split("\n")
    for file, words in dict.fromkeys(
        m for line in logged(";Fil;") for m in _COMPLAINT.findall(line)
    ):
        number = _LINE.match(words) if file == "sched_config" else None
        quoted = " ".join(["", *lines[int(number[1]) - 1].split()]) if number else ""
        site.omit(f"sched {daemon.name} {file}{quoted}", f"the scheduler says: {words}")
