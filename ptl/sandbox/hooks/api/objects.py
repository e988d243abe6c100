"""The jobs, queues, vnodes and server that a hook sees. Each notes what the hook sets on it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar, NoReturn

from ptl.sandbox.hooks.api import constants, errors, rules, tables, types
from ptl.sandbox.hooks.api.resources import exec_vnode, loaded, pbs_resource, resources_of, vchunk
from ptl.sandbox.hooks.link import View, ask, run, unchecked, unmodelled
from ptl.sandbox.model.objects import Attrs


class _Object:
    """Attributes become values as they are first read."""

    attributes: ClassVar[dict[str, None]]
    _table: ClassVar[dict[str, str]]
    _view: View
    _set: dict[str, None]
    #: Whether it is one of the server's own objects, as against a request or a MoM's copy.
    _live: bool
    _fixed: bool

    def __init_subclass__(cls) -> None:
        cls.__module__ = "pbs.v1._svr_types"
        cls.attributes = dict.fromkeys(getattr(cls, "_table", ()))

    def __init__(self, name: str, _: object = None) -> None:
        vars(self).update(_view={}, _set={}, _live=False, _fixed=False)
        if run.checking:
            rules.check_target(type(self).__name__, next(iter(self._table)), readonly=False)
        vars(self)[next(iter(self._table))] = name

    def __str__(self) -> str:
        return str(vars(self)[next(iter(self._table))])

    def _read(self, name: str) -> Any:
        kind, text = self._table[name], self._view.get(name, "")
        if text is None:
            unmodelled(f"a {type(self).__name__[1:]}'s {name} in {run.event.name} hooks")
        if kind == "pbs_resource":
            fixed = self._fixed or (self._live and "id" in self._table and name != "Resource_List")
            return resources_of(name, self._view, lazy=self._live, fixed=fixed)
        if self._live and text and name in ("queue", "server"):
            return find(kind[1:], text)
        if kind == "list":
            return text.split() if name in self._view else None
        if kind == "pbs_env" and not text:
            return types.pbs_env("") if name in self._view else None
        return loaded(TYPES[kind], text) if name in self._view else None

    def __getattr__(self, name: str) -> Any:
        if name in self._table:
            return vars(self).setdefault(name, self._read(name))
        if name.startswith(("_readonly", "_attributes_")):
            unmodelled(f"{name}, which is private to the pbs module")
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        owner = type(self).__name__
        if name.startswith("_"):
            unmodelled(f"{name}, which is private to the pbs module")
        if name not in self._table:
            raise errors.UnsetAttributeNameError(f"{owner[1:]} attribute '{name}' not found")
        rules.check_target(owner, name, readonly=self._fixed)
        vars(self)[name] = rules.converted(owner, name, TYPES[self._table[name]], value)
        self._set[name] = None

    def __delattr__(self, name: str) -> NoReturn:
        unmodelled("del on an attribute in a hook")

    def __dir__(self) -> NoReturn:
        unmodelled("dir() of a hook's objects")


def changes(thing: _Object) -> Attrs:
    """Return what hooks have set on an object, as text."""
    held = vars(thing)
    found = {name: str(held[name]) for name in held["_set"]}
    for name, value in held.items():
        if isinstance(value, pbs_resource):
            found |= {f"{name}.{key}": str(vars(value)[key]) for key in vars(value)["_set"]}
    before = types.pbs_env(held["_view"].get("Variable_List") or "")
    if held.get("Variable_List") is not None and held["Variable_List"] != before:
        found["Variable_List"] = str(held["Variable_List"])
    return found


class _job(_Object):
    _table = tables.JOB

    _rerun = _delete = _checkpointed = False
    _msmom = property(lambda self: self._view.get("_msmom", False))
    _stdout_file = property(lambda self: self._view.get("_stdout_file"))
    _stderr_file = property(lambda self: self._view.get("_stderr_file"))

    def _ask_for(self, action: str) -> None:
        if not run.event.on_mom:
            raise NotImplementedError(f"{action}(): only for mom hooks")
        vars(self)[f"_{action}"], self._set[f"_{action}"] = True, None

    def rerun(self) -> None:
        self._ask_for("rerun")

    def delete(self) -> None:
        self._ask_for("delete")

    def is_checkpointed(self) -> bool:
        return False

    def in_ms_mom(self) -> str | bool:
        return self._msmom

    def stdout_file(self) -> str | None:
        return self._stdout_file

    def stderr_file(self) -> str | None:
        return self._stderr_file

    def release_nodes(self, node_list: object = None, keep_select: object = None) -> None:
        if run.event.name == "execjob_prologue":
            unmodelled("releasing a job's nodes")


class _vnode(_Object):
    _table = tables.VNODE

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not str(value):
            raise AssertionError("mark_vnode_set: bad parameter!")
        if self._live:
            run.outcome.vnodes.setdefault(self.name, {})[name] = str(getattr(self, name))

    def extract_state_ints(self) -> list[int]:
        if self.state == 0:
            return [0]
        return [bits for bits in sorted(constants.named("ND_STATE_")) if self.state & bits]

    def extract_state_strs(self) -> list[str]:
        return [constants.named("ND_STATE_")[bits] for bits in self.extract_state_ints()]


class pbs_iter:
    __module__ = "pbs.v1._svr_types"

    def __init__(self, kind: str, queue: str = "") -> None:
        names: Iterable[str] = ask("look", f"{kind}s", queue)
        self._rest = filter(None, (find(kind, name) for name in names))

    def __iter__(self) -> pbs_iter:
        return self

    def __next__(self) -> Any:
        return next(self._rest)


def _job_named(jobid: Any) -> Any:
    return find(
        "job", jobid + "." + ask("look", "server name", "") if jobid.find(".") < 0 else jobid
    )


class _queue(_Object):
    _table = tables.QUEUE

    def job(self, jobid: str) -> _job | None:
        found = _job_named(jobid)
        return found if found and str(found.queue) == self.name else None

    def jobs(self) -> pbs_iter:
        if run.event.on_mom:
            unmodelled("a queue's jobs() in a MoM's hook")
        return pbs_iter("job", self.name)


class _server(_Object):
    _table = tables.SERVER

    def job(self, jobid: str) -> _job | None:
        return _job_named(jobid)

    def queue(self, qname: str) -> _queue | None:
        if qname.find("@") >= 0:
            raise AssertionError(f"Got '{qname}', please specify a queue name only (no @)")
        return find("queue", qname)

    def vnode(self, vname: str) -> _vnode | None:
        return find("vnode", vname)

    def resv(self, resvid: str) -> None:
        """There are no reservations."""

    def jobs(self) -> pbs_iter:
        return pbs_iter("job")

    def queues(self) -> pbs_iter:
        return pbs_iter("queue")

    def vnodes(self) -> pbs_iter:
        return pbs_iter("vnode")

    def resvs(self) -> pbs_iter:
        return pbs_iter("resv")

    def scheduler_restart_cycle(self) -> None:
        run.outcome.restart_cycle = True


class _resv(_Object):
    _table: ClassVar = {"resvid": "str"}


TYPES: dict[str, Any] = types.ALL | {
    kind.__name__: kind
    for kind in (_job, _vnode, _queue, _server, _resv, pbs_resource, exec_vnode, vchunk, str, list)
}


def find(kind: str, name: str = "") -> Any:
    """Return one of the server's objects, or None. A MoM's hook gets a copy each time."""
    live, key = not run.event.on_mom, (kind, name if kind == "queue" else "")
    if not live and not (isinstance(name, str) and name) and kind != "server":
        unmodelled(f"asking for a {kind} with no name in a MoM's hook")
    errors.text(name, f"get_{kind}", 1)
    if key in run.kept:
        return run.kept[key]
    if (view := ask("look", kind, name)) is None:
        return None
    made = seen(kind, view, live=live, fixed=live and kind != "vnode")
    if live and kind in ("queue", "server"):
        run.kept[key] = made
    return made


def seen(kind: str, view: View, *, live: bool = False, fixed: bool = False) -> Any:
    with unchecked():
        made = TYPES[f"_{kind}"](view["id" if kind == "job" else "name"])
    vars(made).update(_view=view, _live=live, _fixed=fixed)
    return made
