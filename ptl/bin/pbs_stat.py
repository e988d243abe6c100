"""``pbs_stat``: list, count and sum a cluster's objects; its utilization, holes and limits."""

import argparse
import configparser
import logging
import logging.config
import sys
from collections.abc import Sequence
from typing import Any

from ptl import __version__
from ptl.lib.cluster.current import current
from ptl.lib.core import constants as c
from ptl.lib.core.errors import ClusterError, NotModelled, PtlException
from ptl.utils.analysis.reading.sources import AnalysisError
from ptl.utils.stat.command import Inquiry

_KINDS = {
    "nodes": c.NODE,
    "queues": c.QUEUE,
    "jobs": c.JOB,
    "resvs": c.RESV,
    "server": c.SERVER,
    "scheduler": c.SCHED,
    "resources": c.RSC,
}
_LISTINGS = {
    "server": "qstat -Bf",
    "queues": "qstat -Qf",
    "nodes": "pbsnodes -av",
    "jobs": "qstat -ft",
    "resvs": "pbs_rstat -f",
}
_CHOOSING = "kind attrs resources id accounting key resolve_indirectness"
#: Each action's flag, the ``Inquiry`` method, the other settings that it takes, and its help.
_ACTIONS = (
    ("-c", "count", _CHOOSING, "count the objects that match"),
    ("-C", "total", _CHOOSING, "add up attributes; nodes out of service don't count"),
    ("-n", "classes", "kind attrs resources totals resolve_indirectness", "classes of nodes"),
    ("-j", "classes", "kind attrs resources", "classes of jobs"),
    ("-b", "holes", "attrs resources dedtime_file", "what is free now, and for how long"),
    ("-U", "utilization", "resources user group project", "utilization"),
    ("--resources-set", "resources_set", "kind id", "the resources that objects have"),
    ("--limits-info", "limits", "user group project form", "each limit, and its use"),
    ("--over-soft-limits", "over_soft_limits", "user group project form", "who is over one"),
    ("--eval-formula", "formula", "id include_running_jobs", "job_sort_formula, for queued jobs"),
    ("--fairshare-tree", "fairshare", "entity form", "shares and usage"),
    ("--pports", "ports", "", "the privileged ports that are in use"),
    ("--mode", "mode", "", "how PTL submits: cli or api"),
    ("--report", "report", "", "a summary of the site"),
    ("--report-twiki", "twiki_report", "", "the same, in TWiki's markup"),
)
_IMPLIED = {"-n": c.NODE, "-j": c.JOB, "-b": c.NODE, "-U": c.NODE, "--eval-formula": c.JOB}


def _parser() -> tuple[argparse.ArgumentParser, dict[str, str]]:
    """Return the parser, and the flags of each setting that only some actions take."""
    parser = argparse.ArgumentParser(
        prog="pbs_stat", description="List, count and sum up PBS's objects. It changes nothing."
    )
    flags: dict[str, str] = {}

    def setting(group: Any, flag: str, dest: str, text: str, **how: Any) -> None:
        group.add_argument(flag, dest=dest, help=text, **how)
        flags[dest] = f"{flags[dest]}, {flag}" if dest in flags else flag

    actions = parser.add_argument_group("actions (by default, list)").add_mutually_exclusive_group()
    for flag, _, _, text in _ACTIONS:
        actions.add_argument(flag, dest="action", action="store_const", const=flag, help=text)
    setting(actions, "--fairshare-info", "entity", "one entity's shares and usage")
    kinds = parser.add_argument_group("objects").add_mutually_exclusive_group()
    for word, kind in _KINDS.items():
        setting(kinds, f"--{word}", "kind", f"the {word}", action="store_const", const=kind)
    kinds.add_argument("--resource", metavar="NAME", help="one resource")
    setting(kinds, "-A", "accounting", "the records of an accounting log", metavar="PATH")
    forms = parser.add_argument_group("forms").add_mutually_exclusive_group()
    for flag, form, text in (
        ("-s", "ids", "only names, as qselect does"),
        ("--sline", "sline", "one object to a line"),
        ("--json", "json", "JSON"),
    ):
        setting(forms, flag, "form", text, action="store_const", const=form)
    narrowing = parser.add_argument_group("narrowing")
    for flag, dest, text in (
        ("-a", "attrs", "NAME or NAME OP VALUE, joined by commas or &&; OP is = != < <= > >= or ~"),
        ("-r", "resources", "the same, for resources"),
        ("--id", "id", "only this object"),
        ("--key", "key", "the type of accounting record (E)"),
        *((f"--{name}", name, f"only this {name}") for name in ("user", "group", "project")),
    ):
        setting(narrowing, flag, dest, text)
    for flag, dest, text in (
        ("-T", "totals", "with -n: all that nodes have, not what is free"),
        ("--include-running-jobs", "include_running_jobs", "with --eval-formula"),
        ("--resolve-indirectness", "resolve_indirectness", "show the value of an @vnode resource"),
    ):
        setting(narrowing, flag, dest, text, action="store_const", const=True)
    sources = parser.add_argument_group("sources (by default, this host's server)")
    sources.add_argument("-t", dest="host", help="this server")
    sources.add_argument("--snap", metavar="PATH", help="a snapshot's folder or archive")
    for word, command in _LISTINGS.items():
        sources.add_argument(f"--{word}-file", metavar="PATH", help=f"the output of {command}")
    setting(sources, "--dedtime-file", "dedtime_file", "with -b: dedicated times", metavar="PATH")
    sources.add_argument("--cli", action="store_true", help="ask by commands, never by libpbs")
    sources.add_argument("--db-access", help=argparse.SUPPRESS)
    parser.add_argument("--log-conf", metavar="FILE", help="a configuration of Python's logging")
    parser.add_argument("--version", action="version", version=__version__)
    return parser, flags


def _parse(argv: Sequence[str] | None) -> tuple[str, argparse.Namespace]:
    """Return the method to call, and the flags."""
    parser, flags = _parser()
    given = parser.parse_args(argv)
    if given.db_access:
        parser.error("PTL does not read PBS's database: leave out --db-access")
    if given.resource:
        given.kind, given.id = c.RSC, given.resource
    files = {_KINDS[word]: getattr(given, f"{word}_file") for word in _LISTINGS}
    given.files = {kind: path for kind, path in files.items() if path}
    action = given.action = "--fairshare-tree" if given.entity else given.action
    rows = {row[0]: row[1:3] for row in _ACTIONS}
    method, takes = rows.get(action, ("listing", f"{_CHOOSING} form"))
    for dest, flag in flags.items():
        if getattr(given, dest) is not None and dest not in takes.split():
            parser.error(f"{action or 'a listing'} does not take {flag}")
    if action in _IMPLIED:
        if given.kind not in (None, _IMPLIED[action]):
            parser.error(f"{action} is about {c.PBS_OBJ_MAP[_IMPLIED[action]]}s")
        given.kind = _IMPLIED[action]
    if given.kind is None and not given.accounting and len(given.files) == 1:
        (given.kind,) = given.files
    if "kind" in takes.split() and given.kind is None and not given.accounting:
        parser.error(f"name the objects: {flags['kind']} or -A")
    if given.key and not (given.accounting and len(given.key) == 1 and given.key.isalpha()):
        parser.error("--key is the letter of a type of record, such as E or Q, and needs -A")
    recorded = given.snap or given.files
    if sum(map(bool, (recorded, given.host, given.accounting))) > 1:
        parser.error("use only one of -t, -A, and --snap or files")
    if (recorded or given.accounting) and (given.cli or action in ("--pports", "--mode")):
        parser.error(f"{'--cli' if given.cli else action} needs a live host")
    if given.resolve_indirectness and given.kind != c.NODE:
        parser.error("--resolve-indirectness is about nodes")
    return method, given


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Exit 2 for bad usage or input, and 3 if the cluster can't be asked."""
    method, given = _parse(argv)
    if given.cli:
        current().context.options.params["mode"] = c.PTL_CLI
    try:
        if given.log_conf:
            with open(given.log_conf, encoding="utf-8-sig") as file:
                logging.config.fileConfig(file, disable_existing_loggers=False)
        else:
            logging.basicConfig(level=logging.WARNING, format="pbs_stat: %(message)s")
    except (OSError, KeyError, ValueError, RuntimeError, ImportError, configparser.Error) as error:
        print(f"pbs_stat: cannot use {given.log_conf}: {error}", file=sys.stderr)
        return 2
    try:
        getattr(Inquiry(given), method)()
    except BrokenPipeError:
        sys.stderr.close()  # or Python complains again as it ends
        return 141
    except (ValueError, OSError, AnalysisError, ClusterError, NotModelled) as error:
        print(f"pbs_stat: {error}", file=sys.stderr)
        return 3 if isinstance(error, ClusterError | NotModelled) else 2
    except PtlException as error:
        words = error.msg if isinstance(error.msg, list) else [str(error.msg)]
        print("pbs_stat:", *words, file=sys.stderr)
        return 3
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
