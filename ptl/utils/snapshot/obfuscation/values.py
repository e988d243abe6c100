"""``Values``: what becomes of each attribute, wherever it is written."""

import functools
import re
import shlex
from collections import Counter
from collections.abc import Callable

from ptl.lib.core import attributes, chunks
from ptl.utils.snapshot.facts import ZONE
from ptl.utils.snapshot.obfuscation import names as n
from ptl.utils.snapshot.obfuscation.vocabulary import is_pbs_word, words

AMOUNT = r"\d+(?:\.\d*)?(?:e[-+]?\d+)?(?:[kmgtp]?[bw]|[kmgtp])?"
#: A number, size, duration, truth or date.
PLAIN = re.compile(
    rf"(?i)[-+]?(?:{AMOUNT}|\.\d+)|\d+:\d+(?::\d+)?(?:\.\d+)?|true|false|[tfyn]|0x[\da-f]{{1,8}}"
    r"|(?:mon|tue|wed|thu|fri|sat|sun) (?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
    r" +\d+ [\d:]+ \d{4}|<various>|UNSET|UNKNOWN|unlimited|",
    re.ASCII,
)
_TEXT_TYPES = ("string", "string_array")
_FUNCTIONS = words(
    "abs and ceil else exp fabs floor if int log log10 log2 max min not or pow round sqrt"
)
_ID = re.compile(r"([RSM]?\d+(?:\[[\d,:-]*\])?)(?:\.([^@/]+))?(?:@([^/]+))?(/\d+)?")
_TERM = re.compile(rf"([^\s():+=]+)(?:=({chunks.QUOTED}|[^():+]*))?")
_LIMIT = re.compile(r"\[\s*([ugpo])\s*:(.*?)=\s*([^=\]]*?)\s*\]")
_COUNTS = r"(?:(?:Transit|Queued|Held|Waiting|Running|Exiting|Begun|Expired|Avail_\w+|\w*Used?"
#: The attributes that PBS lets have only such values.
_CLOSED = {
    name: re.compile(pattern, re.ASCII)
    for names, pattern in {
        "state_count array_state_count license_count": _COUNTS + r"|Unused_Sockets):-?\d+ *)*",
        "array_indices array_indices_submitted array_indices_remaining": r"[\d,:%-]*",
        "reserve_rrule recurrence_rrule": r"(?i)(?:(?:FREQ|COUNT|UNTIL|INTERVAL|WKST|BY[A-Z]+)"
        r"=[A-Z\d,+-]+;?)*",
        "pbs_version": r"\d+(?:\.\d+)*",
        "job_state license": r"[A-Za-z]?|<various>",
        "queue_type": r"(?i)e|r|execution|route",
        "hold_types": "[nuosp]*",
        "join_path keep_files remove_files": "[noed]*",
        "mail_points": "[nabejc]*",
        "checkpoint": r"[nsucw](?:=\d+)?",
        "flag": "[nhfqirm]*",
        "preempt_order": r"[SCRD\d ]*",
        "timezone": ZONE.pattern,
        "provision_event": "START|END|FAILURE",
    }.items()
    for name in names.split()
}
#: Free text and paths, of which a clone has no need.
_DELETED = words("""
    comment error_path output_path jobdir submit_arguments executable argument_list stagein stageout
    shell_path_list mail_from mailer sched_priv sched_log pbs_license_info topology_info alt_id
    accounting_id credential_id cred_renew_tool acl_krb_realms acl_krb_submit_realms
    forward_x11_cookie default_qdel_arguments
    """)
_NUMBERS = words("start end duration session count index start_time end_time timestamp sched_port")
_PER_RESOURCE = {"resource_assigned", "resources_used_incr", "next_resource_list"}


class Unsafe(Exception):
    """Something can't be made safe. The text says why, and holds none of it."""


class Values:
    """Rewrites attributes. ``resources`` has the site's own, with their types."""

    def __init__(self, names: n.Names, resources: dict[str, str]) -> None:
        self.names = names
        self._resources = {name.lower(): (name, kind) for name, kind in resources.items()}
        #: How often each attribute that is not known has been left out.
        self.unknown: Counter[str] = Counter()
        self._rewrite = functools.lru_cache(maxsize=1 << 16)(self._rewrite_anew)

        def named(kind: str) -> Callable[[str], str]:
            return functools.partial(names.name, kind=kind)

        rules: dict[str, Callable[[str], str | None]] = {
            """job_owner euser user_list mail_users managers operators acl_users acl_roots owner
            acl_resv_users authorized_users reserve_owner sched_user user requestor
            """: functools.partial(self._at_hosts, named(n.USER)),
            """egroup group group_list acl_groups acl_resv_groups authorized_groups
            """: functools.partial(self._at_hosts, named(n.GROUP)),
            """server_host mom host acl_hosts acl_resv_hosts authorized_hosts sched_host server
            submit_host default_node pbs_server provision_vnode prov_vnode node_set""": self.hosts,
            "project": named(n.PROJECT),
            "account account_name": named(n.ACCOUNT),
            "job_name jobname reserve_name resvname name": named(n.JOB),
            "queue default_queue route_destinations": self.queues,
            "depend jobs resv hashname array_id resvid reserve_id maintenance_jobs": self.ids,
            "exec_host exec_host2 exec_host_acct exec_host_orig next_exec_host": self._exec_host,
            """exec_vnode exec_vnode_acct exec_vnode_orig exec_vnode_deallocated next_exec_vnode
            resv_nodes nodes resources_released""": self._exec_vnode,
            "schedselect schedselect_orig": self._select,
            """job_sort_formula node_group_key pnames restrict_res_to_release_on_suspend
            """: self.formula,
            "variable_list": self._variables,
            "default_qsub_arguments": self._qsub_arguments,
        }
        self._rules = {name: rule for group, rule in rules.items() for name in group.split()}

    # The grammars.

    def hosts(self, text: str) -> str:
        """Rewrite a list of hosts."""
        return re.sub(r"[^\s,+\"'-][^\s,\"']*", lambda found: self.names.host(found[0]), text)

    def _at_hosts(self, rename: Callable[[str], str], text: str) -> str:
        parts = (item.partition("@") for item in text.split(","))
        return ",".join(rename(name) + at + self.hosts(host) for name, at, host in parts)

    def queues(self, text: str) -> str:
        """Rewrite a list of ``queue@server``. A reservation's queue keeps its name."""

        def rename(name: str) -> str:
            return name if re.fullmatch(r"[RSM]\d+", name) else self.names.label(name, n.QUEUE)

        return self._at_hosts(rename, text)

    def ids(self, text: str) -> str:
        """Rewrite ids of jobs and reservations, alone, in lists and in dependencies."""

        def one(found: re.Match[str]) -> str:
            if not (parts := _ID.fullmatch(found[0])):
                return self.names.label(found[0])
            number, server, at, slot = parts.groups("")
            hosts = zip(".@", (server, at), strict=True)
            return number + "".join(m + self.names.host(host) for m, host in hosts if host) + slot

        return re.sub(r"(?:\[[\d,:-]*\]|[^\s,:\\])+", one, text)

    def _exec_host(self, text: str) -> str:
        parts = (re.split(r"(/[\d*,-]+$)", each) for each in text.split("+"))
        return "+".join(self.names.host(host) + "".join(slot) for host, *slot in parts)

    def _terms(self, text: str, bare: Callable[[str], str]) -> str:
        def one(found: re.Match[str]) -> str:
            name, value = found.groups()
            if value is None:
                return bare(name)
            return f"{self.resource(name)}={self._amount(name, value)}"

        return _TERM.sub(one, text)

    def _exec_vnode(self, text: str) -> str:
        return self._terms(text, self.names.host)

    def _select(self, text: str) -> str:
        return self._terms(text, lambda word: word if word.isdecimal() else self.names.host(word))

    def resource(self, name: str) -> str:
        """Rename a resource, in whatever letter case it is written."""
        return self.names.label(self._resources.get(name.lower(), (name,))[0], n.RESOURCE)

    def is_resource(self, name: str) -> bool:
        """Return whether the site defines this resource."""
        return name.lower() in self._resources

    def formula(self, text: str) -> str:
        """Rewrite an expression or a list of resources. Its numbers stay."""

        def one(word: str) -> str:
            if self.is_resource(word):
                return self.resource(word)
            if word in _FUNCTIONS or is_pbs_word(word) or re.fullmatch(AMOUNT, word, re.ASCII):
                return word
            return "-".join(map(one, word.split("-"))) if "-" in word else self.resource(word)

        return n.WORD.sub(lambda found: one(found[0]), text)

    def _amount(self, resource: str, text: str) -> str:
        """Rewrite a resource's value."""
        lower, value = resource.lower(), chunks.unquote(text)
        if value != text:
            return text[0] + self._amount(resource, value) + text[0]
        if value in ("<various>", "UNSET"):
            return value
        if value.startswith("@") or lower in ("host", "vnode"):
            return self.hosts(value)
        if lower in ("select", "nodes"):
            return self._select(value)
        if lower == "exec_vnode":
            return self._exec_vnode(value)
        if lower == "place":
            return self.formula(value)
        built_in = attributes.RESOURCES.get(lower)
        kind = built_in.kind if built_in else self._resources.get(lower, (None, None))[1]
        return (
            value if kind not in _TEXT_TYPES and PLAIN.fullmatch(value) else self.names.label(value)
        )

    def _limits(self, text: str) -> str:
        kinds = {"u": n.USER, "g": n.GROUP, "p": n.PROJECT, "o": n.OTHER}
        limits = _LIMIT.findall(text)
        if _LIMIT.sub("", text).strip(', "') or not all(PLAIN.fullmatch(x[2]) for x in limits):
            raise Unsafe("a limit that can't be read")
        return ",".join(f"[{k}:{self.names.name(who, kinds[k])}={most}]" for k, who, most in limits)

    def _variables(self, text: str) -> str | None:
        """Keep only a standing reservation's time zone."""
        found = re.search(rf"(?:^|,)(PBS_TZID={ZONE.pattern})(?:,|$)", text)
        return found[1] if found else None

    def _qsub_arguments(self, text: str) -> str:
        options = {"P": "project", "A": "account", "q": "queue", "N": "job_name", "p": "priority"}
        options |= {"r": "rerunable", "m": "mail_points", "j": "join_path", "k": "keep_files"}
        given, kept = iter(shlex.split(text)), []
        for word in given:
            if word in ("-V", "-h", "-z"):
                kept.append(word)
                continue
            letter, value = word[1:2], word[2:] or next(given, "")
            if word.startswith("-l"):
                pairs = chunks.pairs(chunks.split(value, ","))
                kept += [
                    "-l",
                    ",".join(f"{self.resource(k)}={self._amount(k, v)}" for k, v in pairs),
                ]
            elif word.startswith("-") and letter in options:
                kept += [word[:2], (self._rewrite(options[letter], value) or ("", ""))[1]]
            else:
                raise Unsafe("an option that may hold any text")
        return shlex.join(kept)

    # Attributes.

    def _rewrite_anew(self, name: str, value: str) -> tuple[str, str] | None:
        base, dot, resource = name.partition(".")
        lower, kind = base.lower(), attributes.type_of(base)
        rewritten: str | None
        if lower in _DELETED:
            return None
        if dot and kind == "resource_limits":
            name, rewritten = f"{base}.{self.resource(resource)}", self._limits(value)
        elif dot and (kind == "resources" or lower in _PER_RESOURCE):
            if lower.startswith("resources_used") and not PLAIN.fullmatch(value):
                return None  # A hook may put any text there.
            name, rewritten = f"{base}.{self.resource(resource)}", self._amount(resource, value)
        elif dot:
            raise KeyError(name)
        elif lower in self._rules:
            rewritten = self._rules[lower](value)
        elif lower in _CLOSED:
            if not (_CLOSED[lower].fullmatch(value) or value == "UNSET"):
                raise Unsafe("a value that PBS would not write")
            rewritten = value
        elif kind == "limits":
            rewritten = self._limits(value)
        elif kind in (*_TEXT_TYPES, "acl") and lower not in _NUMBERS:
            rewritten = self.names.label(value)
        elif kind or lower in _NUMBERS:
            if not PLAIN.fullmatch(value):
                raise Unsafe("a value that PBS would not write")
            rewritten = value
        else:
            raise KeyError(name)
        return None if rewritten is None else (name, rewritten)

    def strictly(self, name: str, value: str) -> tuple[str, str] | None:
        """Return an attribute's new name and value, or None if it goes. Raises ``Unsafe``."""
        try:
            return self._rewrite(name, value)
        except KeyError:
            self.unknown[name] += 1
            return None

    def attribute(self, name: str, value: str) -> tuple[str, str] | None:
        """Do the same, but count a value that can't be read among the unknown."""
        try:
            return self.strictly(name, value)
        except (Unsafe, ValueError):
            self.unknown[name] += 1
            return None
