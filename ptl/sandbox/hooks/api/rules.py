"""What a hook may assign to in each event, and with a value of what type."""

import time
from typing import Any

from ptl.sandbox.hooks.api import errors, tables
from ptl.sandbox.hooks.link import run

_AT_RUNJOB = (
    "Hold_Types|Execution_Time|project|Error_Path|Output_Path|Resource_List|Variable_List|depend|"
    "create_resv_from_job"
)
#: The objects that each event may change, and how PBS says so.
_OWNERS = {
    "queuejob": ("_job", "job,resource attributes under queuejob"),
    "modifyjob": ("_job", "job,resource attributes under modifyjob"),
    "runjob": ("_job _vnode", "job,vnode attributes under RUNJOB"),
    "periodic": ("_vnode", "node,resource attributes under periodic"),
    "exechost_periodic": ("_job _vnode", "node,resource,job attributes under exechost_periodic"),
}
_ON_MOM = ("_job _vnode", "job,resource,vnode attributes under mom hook")


def _check_request(name: str, resource: str) -> None:
    if name == "queue" and run.event.name == "queuejob":
        return
    if name not in tables.JOB or name in ("failed_mom_list", "succeeded_mom_list"):
        raise LookupError(f"job attribute '{name}' not found")
    if name == "id":
        raise errors.BadAttributeValueError("attribute 'id' is readonly")
    if name in tables.READ_ONLY or name == "queue":
        raise errors.BadAttributeValueError(f"job attribute '{name}' is readonly")
    if resource == "noop":
        raise LookupError("resource attribute 'noop' not found")
    if tables.JOB[name] == "pbs_resource" and not resource:
        raise AssertionError(f"can't set the head resource '{name}' directly ")


def check_target(owner: str, name: str, resource: str = "", *, readonly: bool) -> None:
    """Refuse an assignment to an attribute of this type of object, or to one of its resources."""
    event = run.event.name
    if run.decided:
        raise AssertionError(
            f"Not permitted to modify attributes (name={name},res={resource}): "
            "an event.accept() or event.reject() already called."
        )
    if readonly:
        raise errors.BadAttributeValueError(f"attribute '{name}' is part of a readonly object")
    if name == "Variable_List":
        raise errors.BadAttributeValueError(f"attribute '{name}' cannot be directly set.")
    if event == "jobobit":
        raise AssertionError("Unexpected event")
    owners, words = _OWNERS.get(event, _ON_MOM)
    if not resource and owner not in owners.split():
        raise AssertionError(f"Can only set {words} event.")
    if event in ("queuejob", "modifyjob"):
        _check_request(name, resource)
    elif event == "runjob" and name not in _AT_RUNJOB.split("|") and name != "state":
        raise AssertionError(
            f"Can only set job's ({_AT_RUNJOB}) attribute, or a vnode's (state) attribute "
            f"under RUNJOB event - got <{name}>"
        )


def converted(owner: str, name: str, kind: Any, value: Any) -> Any:
    """Return what an attribute of this type holds once a hook has assigned a value to it."""
    derived, of_resource = getattr(kind, "_derived_types", ()), owner == "pbs_resource"
    if value is not None and not isinstance(value, (kind, *derived)):
        others = f",{derived[0] if len(derived) == 1 else derived}" if derived else ""
        error = errors.BadResourceValueTypeError
        raise (error if of_resource else errors.BadAttributeValueTypeError)(
            f"value for class <{owner}> attribute <{name}> must be 'None' or '{(kind,)}{others}'"
        )
    if name == "Execution_Time" and isinstance(value, int | float) and value < int(time.time()):
        raise errors.BadAttributeValueError(f"exec_time '{time.ctime(value)}' not in the future")
    if name == "run_count" and (not isinstance(value, int) or value < 0):
        raise errors.BadAttributeValueError("run_count value must be >= 0")
    if value is None:
        return ""
    indirect = of_resource and isinstance(value, str) and value.startswith("@")
    unset = isinstance(value, str) and not value
    return value if indirect or unset or isinstance(value, kind) else kind(value)
