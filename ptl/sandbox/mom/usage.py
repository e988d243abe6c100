"""``resources_used``: what a MoM measures, and how she adds up what hooks set on each host."""

import contextlib
import json
import resource
import time

import psutil

from ptl.lib.core.hostnames import short_name
from ptl.lib.core.units import NUMERIC, format_duration
from ptl.sandbox.model import children, logs, values
from ptl.sandbox.model.objects import Attrs, Daemon, Job, Run
from ptl.sandbox.model.world import World

_NOTHING = {"cpupercent": "0", "cput": "00:00:00", "mem": "0kb", "vmem": "0kb"}
#: How long a job runs before its processes are first looked at, and then between looks.
_SAMPLE_SECONDS = 1.0


def sample(run: Run) -> None:
    """Look at the job's processes, unless that was done a moment ago."""
    if run.moms[0].mock or time.time() - max(run.sampled, run.started) < _SAMPLE_SECONDS:
        return
    run.sampled = time.time()
    cput = mem = vmem = 0.0
    for pid in children.members(run.session):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            cput += sum(process.cpu_times()[:4])
            memory = process.memory_info()
            mem, vmem = mem + memory.rss, vmem + memory.vms
    for name, amount in {"cput": cput, "mem": mem, "vmem": vmem}.items():
        run.peaks[name] = max(run.peaks.get(name, 0), amount)


def note_exit(run: Run, used: resource.struct_rusage) -> None:
    run.peaks["cput"] = max(run.peaks.get("cput", 0), used.ru_utime + used.ru_stime)


def measured(world: World, job: Job, run: Run) -> Attrs:
    """Return the built-in resources. A mock MoM echoes the request."""
    used = _NOTHING | {"ncpus": job.attrs.get("Resource_List.ncpus", "0")}
    used["walltime"] = format_duration(run.walltime)
    if run.moms[0].mock:
        for name, source in (("cput", "cput"), ("mem", "mem"), ("vmem", "mem")):
            used[name] = job.attrs.get(f"Resource_List.{source}", used[name])
    else:
        used |= {name: values.written(world.kind(name), peak) for name, peak in run.peaks.items()}
        used["cpupercent"] = str(int(100 * run.peaks.get("cput", 0) / max(run.walltime, 1)))
    return used


def _object(job: Job, run: Run, name: str, mom: Daemon, text: str) -> dict | None:
    """Return a JSON object's members, or log why the text has none."""
    try:
        if isinstance(members := json.loads(text), dict):
            return members
        why = "value is not a dictionary"
    except ValueError as error:
        why = str(type(error))
    if len(run.moms) > 1 and run.ended.done():
        message = (
            f"encode_used, Job {job.id} resources_used.{name} cannot be accumulated: "
            f"value '{text}' from mom {short_name(mom.host)} not JSON-format: {why}"
        )
        run.moms[0].log.write(logs.ERROR, "Svr", "pbs_mom", message)
    return None


def _merge(job: Job, run: Run, name: str, own: str, sisters: dict[Daemon, str]) -> str | None:
    """Merge JSON objects: the sisters' in order, then the mother superior's."""
    merged: dict = {}
    members: dict | None = {}
    for mom, text in sisters.items():
        members = _object(job, run, name, mom, text)
        merged |= members or {}
    # PBS forgets a sister's bad value once a later sister has sent a good one.
    if members is None:
        return None
    if len(run.moms) > 1 and not merged:
        return own
    if (members := _object(job, run, name, run.moms[0], own)) is None:
        return None if merged else own
    return f"'{json.dumps(merged | members)}'"


def so_far(world: World, job: Job, run: Run) -> Attrs:
    """Return the job's ``resources_used``. What the mother superior did not set is lost."""
    if not run.ended.done():
        sample(run)
    used = measured(world, job, run)
    own = run.reports.get(run.moms[0].host, {})
    for name, value in own.items():
        reports = ((mom, run.reports.get(mom.host, {})) for mom in run.moms[1:])
        sisters = {mom: report[name] for mom, report in reports if name in report}
        kind = world.kind(name)
        if kind in NUMERIC and sisters:
            for more in sisters.values():
                value = values.add(kind, value, more)
        elif kind == "string":
            if (merged := _merge(job, run, name, value, sisters)) is None:
                continue
            value = merged
        used[name] = value
    return {f"resources_used.{name}": value for name, value in used.items()}
