"""The records of the accounting log."""

from ptl.sandbox.model import schema, values
from ptl.sandbox.model.objects import Attrs, Job, Run, now, under
from ptl.sandbox.model.world import World


def record(world: World, kind: str, job: Job, text: str) -> None:
    world.accounting.append(f"{kind};{job.id};{text}")


def _pairs(prefix: str, attrs: Attrs) -> list[str]:
    return [f"{prefix}.{name}={attrs[name]}" for name in sorted(attrs, key=str.lower)]


def usage(job: Job) -> list[str]:
    """Return ``resources_used`` as words. As in PBS, no value is quoted or escaped."""
    return _pairs("resources_used", under(job.attrs, "resources_used"))


def _describe(job: Job, *extra: str) -> list[str]:
    attrs = job.attrs
    account = [f'account="{attrs["Account_Name"]}"'] if "Account_Name" in attrs else []
    return [
        f"user={attrs['euser']} group={attrs['egroup']}",
        *account,
        f"project={attrs['project']} jobname={attrs['Job_Name']} queue={attrs['queue']}",
        *(f"{name}={attrs.get(name, 0)}" for name in ("ctime", "qtime", "etime")),
        *extra,
        *_pairs("Resource_List", job.resources),
    ]


def _where(job: Job, *, starting: bool = False) -> list[str]:
    attrs = job.attrs
    if job.subjobs:
        places = [f"array_indices={attrs['array_indices_submitted']}"] * starting
    else:
        places = [f"{name}={attrs[name]}" for name in ("exec_host", "exec_vnode")]
    return [f"start={attrs.get('stime', 0)}", *places]


def queued(world: World, job: Job) -> None:
    names = {"depend": "depend", "array_indices": "array_indices_submitted"}
    extra = [f"{label}={job.attrs[name]}" for label, name in names.items() if name in job.attrs]
    record(world, "Q", job, " ".join([*_describe(job, *extra), ""]))


def altered(world: World, job: Job, changes: Attrs) -> None:
    order = sorted(changes, key=lambda key: schema.attribute("job", key).rank)
    quoted = {key: f'"{value}"' if " " in value else value for key, value in changes.items()}
    if words := [f"{key}={quoted[key]}" for key in order]:
        record(world, "a", job, " ".join(words))


def started(world: World, job: Job, run: Run | None) -> None:
    """Write an ``S``. A vnode that a job has to itself counts with all that it offers."""
    assigned: Attrs = {}
    shares = run.shares if run else []
    parts = [node.available for node in dict.fromkeys(s.node for s in shares if s.node.exclusive)]
    for node, amounts in shares:
        if not node.exclusive:
            parts.append({n: values.written(world.kind(n), a) for n, a in amounts.items()})
    for name, value in (pair for part in parts for pair in part.items()):
        if world.resources[name.lower()].consumable:
            assigned[name] = values.add(world.kind(name), assigned.get(name), value)
    words = _describe(job, *_where(job, starting=True)) + _pairs("resource_assigned", assigned)
    record(world, "S", job, " ".join([*words, ""]))


def ended(world: World, kind: str, job: Job) -> None:
    """Write the ``E`` of a job's end, or the ``R`` of a run that is to be repeated."""
    attrs = job.attrs
    status = attrs.get("Exit_status", 0)
    end = f"session={attrs.get('session_id', 0)} end={now()} Exit_status={status}"
    count = f"run_count={attrs.get('run_count', 0)}"
    record(world, kind, job, " ".join([*_describe(job, *_where(job)), end, *usage(job), count]))
