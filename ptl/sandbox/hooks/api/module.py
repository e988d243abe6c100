"""The ``pbs`` module itself, and its event."""

import operator
import os
import re
from types import ModuleType
from typing import Any, ClassVar, NoReturn

from ptl.lib.core.hostnames import short_name
from ptl.sandbox.hooks.api import constants, errors, objects, types
from ptl.sandbox.hooks.link import Event, ask, run, unmodelled
from ptl.sandbox.model import logs
from ptl.sandbox.model.objects import Attrs

#: The rest of what PBS's module names: its own workings, and what hooks seldom call.
_UNMODELLED = """
    BackendError EXPORTED_TYPES_DICT InternalError PbsAttributeDescriptor PbsReadOnlyDescriptor
    Power get_job get_job_static get_queue get_queue_static get_resv get_resv_static
    get_server_data_file get_server_data_fp get_server_static get_vnode get_vnode_static
    is_attrib_val_settable iter_nextfunc key load_resource_value management mark_vnode_set pbs
    pbs_iter pbs_statobj reboot release_nodes resource_str_value scheduler_restart_cycle
    server_attribute set_c_mode set_pbs_statobj set_python_mode str_to_vnode_ntype
    str_to_vnode_sharing str_to_vnode_state svr_types sys use_static_data v1 validate_input value
    vnode_ntype_to_str vnode_sharing_to_str vnode_state_to_str
"""
#: On a MoM, the module also holds all that ``libpbs`` declares.
_LIBPBS = re.compile(
    "ATTR_|PBS|pbs[e_]|MGR_|RESV_|RM_|PREEMPT_|preempt_|TYPE_|SHUT_|MS|MAX|NO|ND_RESC|attr|batch_|"
    "ecl_|new_|delete_|get_pbs_|[A-Z_]*(HOLD|_HOOK|MAIL|_ABORT|_UNSPECIFIED|HISTORY)$|"
    "(UNSET|SET|INCR|DECR|DFLT|EQ|NE|GE|GT|LE|LT|FORCE|INTERNAL)$"
)
_REVERSED = {
    **{f"{name}S": f"{name}_" for name in ("MGR_CMD", "MGR_OBJ", "BRP_CHOICE", "BATCH_OP")},
    **{name: f"{name}_" for name in ("JOB_STATE", "JOB_SUBSTATE", "RESV_STATE", "HOOK_EVENT")},
    "ATR_VFLAGS": "ATR_VFLAG_",
    "NODE_STATE": "ND_STATE_",
}


class _event:
    __module__ = "pbs.v1._svr_types"
    attributes: ClassVar = dict.fromkeys(
        ("type", "hook_name", "hook_type", "requestor", "requestor_host", "_param", "freq")
    )
    _param: dict[str, Any]

    def __init__(self, event: Event) -> None:
        param: dict[str, Any] = {}
        if event.job is not None:
            live = event.name in ("runjob", "jobobit")
            param["job"] = objects.seen("job", event.job, live=live, fixed=event.name == "jobobit")
        if event.job_o is not None:
            param["job_o"] = objects.seen("job", event.job_o, live=True, fixed=True)
        for kind, views in (("vnode", event.vnode_list), ("job", event.job_list)):
            if views is not None:
                param[f"{kind}_list"] = {n: objects.seen(kind, view) for n, view in views.items()}
        if empty := {"periodic": "resv_list", "execjob_prologue": "vnode_list_fail"}.get(
            event.name
        ):
            param[empty] = {}
        vars(self).update(_param=param, type=constants.EVENTS[event.name], hook_type="site")
        vars(self).update(requestor=event.requestor, requestor_host=event.requestor_host)

    def accept(self, ecode: object = 0) -> NoReturn:
        run.outcome.accepted = run.decided = True
        raise SystemExit(str(ecode))

    def reject(self, emsg: str = "", ecode: object = 255) -> NoReturn:
        run.outcome.message = errors.text(emsg, "_event_reject", 1)
        run.outcome.accepted, run.decided = False, True
        raise SystemExit(str(ecode))

    def __getattr__(self, name: str) -> Any:
        if name not in self._param:
            raise errors.EventIncompatibleError(f'"{name}" not found in self._param')
        return self._param[name]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        if name in self._param:
            raise errors.BadAttributeValueError(f"event attribute '{name}' is readonly")
        if name not in self.attributes:
            raise errors.UnsetAttributeNameError(f"event attribute '{name}' not found")
        raise errors.BadAttributeValueError(f"attribute '{name}' is part of a readonly object")


def event() -> _event:
    if ("event", "") not in run.kept:
        run.kept["event", ""] = _event(run.event)
    return run.kept["event", ""]


def _words(message: object) -> str:
    if not isinstance(message, str | bytes):
        raise TypeError(f"a bytes-like object is required, not '{type(message).__name__}'")
    text = message.decode(errors="surrogateescape") if isinstance(message, bytes) else message
    return text.partition("\0")[0]


def _arguments(function: str, names: tuple[str, str], args: tuple, named: dict) -> list[Any]:
    if len(args) + len(named) > 2:
        raise TypeError(f"{function}() takes at most 2 arguments ({len(args) + len(named)} given)")
    given = dict(zip(names, args, strict=False)) | named
    for position, name in enumerate(names, 1):
        if name not in given:
            raise TypeError(f"{function}() missing required argument '{name}' (pos {position})")
    return [given[name] for name in names]


def logmsg(*args: Any, **named: Any) -> None:
    for first in args[:1]:
        operator.index(first)
    level, message = _arguments("logmsg", ("loglevel", "message"), args, named)
    text = _words(message)
    if level in constants.named("LOG_"):
        level = logs.SYSTEM | logs.ADMIN
    elif level not in constants.named("EVENT_"):
        raise TypeError(f"Invalid severity or eventtype value <{level}>")
    ask("log", int(level), "Hook", None, text)


def logjobmsg(*args: Any, **named: Any) -> None:
    job_id, message = _arguments("logjobmsg", ("jobid", "message"), args, named)
    job_id, text = errors.text(job_id, "logjobmsg", 1), _words(message)
    if not job_id:
        raise ValueError("no jobid given!")
    ask("log", logs.JOB, "Job", job_id, text)


def _missing(name: str) -> NoReturn:
    if name in _UNMODELLED.split() or (run.event.on_mom and _LIBPBS.match(name)):
        unmodelled(f"pbs.{name} in hooks")
    raise AttributeError(f"module 'pbs' has no attribute '{name}'")


def make(host: str, daemon: str, conf: Attrs) -> ModuleType:
    """Return the module for a daemon with this name, and these settings in its ``pbs.conf``."""
    home = conf["PBS_HOME"]
    settings = {
        "PBS_HOME": home,
        "PBS_EXEC": conf["PBS_EXEC"],
        "PBS_ENVIRONMENT": f"{home}/pbs_environment",
        "PBS_RCP": f"{conf['PBS_EXEC']}/sbin/pbs_rcp",
        "PBS_CP": "/bin/cp",
        "PBS_SCP": "/usr/bin/scp",
        **dict.fromkeys(("PBS_SCP_ARGS", "PBS_MOM_HOME"), ""),
        "PBS_TMPDIR": "/var/tmp",
        **dict.fromkeys(("PBS_SERVER", "PBS_SERVER_HOST_NAME", "PBS_PRIMARY", "PBS_SECONDARY"), ""),
    }
    settings = {name: conf.get(name, usual) for name, usual in settings.items()}
    module = ModuleType("pbs")
    vars(module).update(
        constants.NAMES | types.EXPORTED | errors.ALL,
        **{f"REVERSE_{name}": constants.named(prefix) for name, prefix in _REVERSED.items()},
        **{name: objects.TYPES[name] for name in ("pbs_resource", "exec_vnode", "vchunk")},
        vnode=objects.TYPES["_vnode"],
        event=event,
        server=lambda: objects.find("server"),
        logmsg=logmsg,
        logjobmsg=logjobmsg,
        to_bytes=types.to_bytes,
        size_to_kbytes=types.size_to_kbytes,
        duration_to_secs=lambda time_str: int(types.duration(time_str)),
        wordsize=lambda: 4,
        in_python_mode=lambda: True,
        in_site_hook=lambda: True,
        get_local_nodename=lambda: short_name(host),
        get_local_host_name=lambda: short_name(host),
        get_pbs_server_name=lambda: settings["PBS_SERVER"],
        get_python_daemon_name=lambda: daemon,
        pbs_conf=dict(settings),
        get_pbs_conf=lambda: dict(settings),
        os=os,
        __getattr__=_missing,
    )
    names = [*vars(module), *_UNMODELLED.split(), "hook_config_filename"]
    vars(module)["__dir__"] = lambda: unmodelled("dir(pbs) on a MoM") if run.event.on_mom else names
    return module
