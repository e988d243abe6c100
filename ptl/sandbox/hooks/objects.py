"""The jobs, queues, vnodes and server that a hook sees. Each notes what the hook sets on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ptl.lib.core.attributes import NOBODY, Attribute, Resource
from ptl.sandbox.hooks import constants, types
from ptl.sandbox.model import schema, values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs, under
from ptl.sandbox.model.world import World
from ptl.sandbox.server import status

_NAMED_TYPES = """
    Job_Name:name Checkpoint:checkpoint Error_Path:path Output_Path:path Hold_Types:hold_types
    Join_Path:join_path Keep_Files:keep_files Mail_Points:mail_points Mail_Users:email_list
    Shell_Path_List:path_list depend:depend exec_host:exec_host project:project schedselect:select
    select:select place:place group_list:group_list User_List:user_list stagein:staging_list
    stageout:staging_list pbs_version:version array_indices_submitted:range software:software
    route_destinations:route_destinations state_count:state_count license_count:license_count
    managers:acl operators:acl acl_users:acl acl_groups:acl acl_hosts:acl acl_roots:acl
"""
_READERS: dict[str, Callable[[str], Any]] = {
    **{w.split(":")[0]: types.TEXT_TYPES[w.split(":")[1]] for w in _NAMED_TYPES.split()},
    "exec_vnode": types.exec_vnode,
    "Variable_List": types.pbs_env,
    "job_state": types.coded("job_state", constants.JOB_STATES),
    "state": types.coded("vnode_state", constants.NODE_STATES),
    "sharing": types.coded("vnode_sharing", constants.SHARING),
    "ntype": types.coded("vnode_ntype", {"PBS": 0}),
    "queue_type": types.coded("queue_type", {"Execution": 1, "E": 1, "Route": 2, "R": 2}),
    "server_state": types.coded("server_state", {"Idle": 0, "Active": 0, "Scheduling": 0}),
    "Mom": types.pbs_str,
}


def unmodelled(world: World, what: str) -> NoReturn:
    """Report a gap at once, in case the hook catches the error."""
    world.layout.report(what)
    raise Unmodelled(what)


def _typed(name: str, kind: str, text: str | None) -> Any:
    if not text:
        return None
    return (_READERS.get(name) or types.BY_KIND.get(kind, types.pbs_str))(text)


@dataclass
class Backing:
    """The attributes behind a hook's object."""

    world: World
    kind: str
    name: str
    attrs: Attrs
    #: What may be set: ``None`` for whatever users and managers may, or else these attributes.
    writable: tuple[str, ...] | None = ()
    #: Whether PBS refuses the rest. If not, it would act on it, which the sandbox does not.
    strict: bool = True
    changes: Attrs = field(default_factory=dict)
    variables: types.pbs_env | None = None

    def put(self, row: Attribute, key: str, text: str) -> None:
        settable = row.writer < NOBODY or row.name == "queue"
        if not (settable if self.writable is None else row.name in self.writable):
            if settable and not self.strict:
                unmodelled(self.world, f"setting a {self.kind}'s {row.name} in this hook event")
            raise types.BadAttributeValueError(f"{self.kind} attribute '{row.name}' is readonly")
        self.attrs[key] = self.changes[key] = text

    def collect(self) -> Attrs:
        before = types.pbs_env(self.attrs.get("Variable_List", ""))
        if self.variables is not None and self.variables != before:
            self.put(schema.attribute("job", "Variable_List"), "Variable_List", str(self.variables))
        return self.changes


class pbs_resource:
    """One attribute's resources. An unset one reads as None."""

    _backing: Backing
    _row: Attribute

    def __init__(self, backing: Backing, row: Attribute) -> None:
        vars(self).update(_backing=backing, _row=row)

    def _resource(self, name: str) -> Resource:
        if (resource := self._backing.world.resource(name)) is None:
            raise types.UnsetResourceNameError(f"resource attribute '{name}' not found")
        return resource

    def __getitem__(self, name: str) -> Any:
        resource = self._resource(name)
        text = self._backing.attrs.get(f"{self._row.name}.{resource.name}")
        return _typed(resource.name, resource.kind, text)

    def __setitem__(self, name: str, value: object) -> None:
        resource = self._resource(name)
        try:
            text = "" if value is None else values.normal(resource.kind, str(value))
        except ValueError:
            raise types.BadResourceValueError(f"bad value {value!r} for {name}") from None
        self._backing.put(self._row, f"{self._row.name}.{resource.name}", text)

    __getattr__ = __getitem__
    __setattr__ = __setitem__

    def __contains__(self, name: str) -> bool:
        return self._backing.world.resource(name) is not None

    def keys(self) -> list[str]:
        known = under(self._backing.attrs, self._row.name)
        order = self._backing.world.resources.values()
        return [resource.name for resource in order if known.get(resource.name)]

    def __str__(self) -> str:
        known = under(self._backing.attrs, self._row.name)
        return ",".join(f"{name}={known[name]}" for name in self.keys())


class _Object:
    _backing: Backing

    def __init__(self, backing: Backing, **fixed: object) -> None:
        vars(self).update(fixed, _backing=backing)

    def __str__(self) -> str:
        return self._backing.name

    def _row(self, name: str) -> Attribute:
        backing = self._backing
        if name.startswith("__"):
            raise AttributeError(name)
        if (row := schema.TABLES[backing.kind].get(name.lower())) is None:
            unmodelled(backing.world, f"a {backing.kind}'s {name} in hooks")
        return row

    def __getattr__(self, name: str) -> Any:
        backing, row = self._backing, self._row(name)
        text = backing.attrs.get(row.name)
        if row.per_resource:
            return pbs_resource(backing, row)
        if row.name == "Variable_List":
            if backing.variables is None:
                backing.variables = types.pbs_env(text or "")
            return backing.variables
        if row.name in ("queue", "default_queue") and text in backing.world.queues:
            return queue(backing.world, text)
        if row.name == "queue" and backing.kind == "job":
            return text or ""
        if row.name == "server":
            return server(backing.world)
        if row.name == "Priority" and backing.kind == "job" and text:
            return types.priority(text)
        return _typed(row.name, row.kind, text)

    def __setattr__(self, name: str, value: Any) -> None:
        row = self._row(name)
        if row.name == "state":
            if value not in (0, 1):
                unmodelled(self._backing.world, "hooks that set states other than offline and free")
            value = "offline" if value else "free"
        elif row.name == "Execution_Time" and value is not None:
            value = int(value)
        self._backing.put(row, row.name, "" if value is None else str(value))


class _job(_Object):
    pass


class _vnode(_Object):
    pass


def seen_job(backing: Backing, **calls: object) -> _job:
    return _job(backing, id=backing.name, **calls)


def seen_vnode(backing: Backing) -> _vnode:
    return _vnode(backing, name=backing.name)


def job(world: World, job_id: str) -> _job | None:
    found = world.find_job(str(job_id))
    if found is None or found.state == "F":
        return None
    return seen_job(Backing(world, "job", found.id, status.job(world, found)))


def node_backing(world: World, name: str, writable: tuple[str, ...] = ()) -> Backing:
    attrs = status.node(world, world.nodes[name])
    return Backing(world, "node", name, attrs, writable, strict=False)


class _Jobs(_Object):
    def job(self, job_id: str) -> _job | None:
        return job(self._backing.world, job_id)

    def jobs(self) -> Iterator[_job | None]:
        backing = self._backing
        for each in backing.world.live_jobs():
            if backing.kind == "server" or each.attrs["queue"] == backing.name:
                yield job(backing.world, each.id)


class _queue(_Jobs):
    pass


def queue(world: World, name: str) -> _queue:
    return _queue(Backing(world, "queue", name, status.queue(world, name)), name=name)


class _server(_Jobs):
    def queue(self, name: str) -> _queue | None:
        world = self._backing.world
        return queue(world, str(name)) if str(name) in world.queues else None

    def queues(self) -> Iterator[_queue]:
        return (queue(self._backing.world, name) for name in self._backing.world.queues)

    def vnode(self, name: str) -> _vnode | None:
        world = self._backing.world
        return seen_vnode(node_backing(world, name)) if name in world.nodes else None

    def vnodes(self) -> Iterator[_vnode]:
        return filter(None, map(self.vnode, self._backing.world.nodes))

    def resvs(self) -> Iterator[object]:
        return iter(())


def server(world: World) -> _server:
    return _server(Backing(world, "server", world.name, status.server(world)), name=world.name)
