"""Finding attributes in PBS's tables, as the server does."""

import functools

from ptl.lib.core import constants as c
from ptl.lib.core.attributes import ATTRIBUTES, Attribute
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled

TABLES = {c.PBS_OBJ_MAP[kind]: table for kind, table in ATTRIBUTES.items()}
#: The rest of PBS's attributes, in lower case: its own bookkeeping, and what is long obsolete.
_OBSCURE = {
    "server": """resources_cost system_cost require_cred_enable require_cred provision_enable
        provision_timeout has_runjob_hook""",
    "queue": "require_cred_enable require_cred rendezvous_retry reserved_expedite reserved_sync",
    "node": "maintenance_jobs license_info topology_info",
    "sched": "",
    "job": """resources_used_acct resources_used_update resv exec_host2 exec_host_acct
        exec_host_orig exec_vnode_acct exec_vnode_deallocated exec_vnode_orig resource_list_orig
        resource_list_acct schedselect_orig hop_count sched_hint security cookie alt_id alt_id2
        reserve_id last_context_refresh gridname cred accounting_id accrue_type sample_starttime
        job_kill_delay prov_vnode destination node_set forward_x11_cookie forward_x11_port ptime gui
        topjob resources_released resource_released_list credential_id credential_validity""",
}


def exists(kind: str, key: str) -> bool:
    """Tell whether PBS has the attribute of ``name`` or ``name.resource``, in any letter case."""
    name = key.partition(".")[0].lower()
    return name in TABLES[kind] or name in _OBSCURE[kind].split()


def attribute(kind: str, key: str) -> Attribute:
    """Return the attribute of ``name`` or ``name.resource``, in any letter case."""
    name = key.partition(".")[0]
    if row := TABLES[kind].get(name.lower()):
        return row
    if exists(kind, name):
        raise Unmodelled(f"the {kind} attribute {name}")
    raise Refusal(Code.UNKNOWN_ATTRIBUTE)


@functools.lru_cache(maxsize=1024)
def listed(kind: str, keys: tuple[str, ...], level: int) -> list[str]:
    """Return those of the keys that a requester of this rank sees, in PBS's order."""
    rows = ((attribute(kind, key), key) for key in keys)
    ranked = ((row.rank, key.lower(), key) for row, key in rows if row.reader <= level)
    return [key for *_, key in sorted(ranked)]
