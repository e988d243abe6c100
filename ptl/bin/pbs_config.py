"""``pbs_config``: test accounts, and saving, restoring and resetting a cluster's configuration."""

import argparse
import io
import logging
import logging.config
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ptl import __version__
from ptl.lib.cluster.current import get_host
from ptl.lib.core.errors import (
    ClusterError,
    NotModelled,
    PbsConfigError,
    PtlException,
    PtlFailureException,
)
from ptl.lib.objects.config import PtlConfig
from ptl.utils.clusters import accounts
from ptl.utils.suite import admin

_LEVELS = ("DEBUG", "INFOCLI2", "INFOCLI", "INFO", "WARNING", "ERROR", "FATAL")
_YES, _NO = ("y", "yes", "true", "1"), ("n", "no", "false", "0")
_DAEMONS = {"server": "server", "scheduler": "sched", "mom": "mom"}
#: ``--vnodify``'s arguments to ``MoM.create_vnodes``, before its own flags.
_VNODE_DEFAULTS = {
    "attrib": {"resources_available.ncpus": "8", "resources_available.mem": "8gb"},
    "sharednode": False,
    "vname": "vnode",
}
_MOM_DEFAULTS = {
    "conf_prefix": "/etc/pbs.conf_m",
    "home_prefix": "/var/spool/PBS_m",
    "init_port": 15011,
    "step_port": 2,
    "delall": True,
}
_LAST_PORT = 65535


def _truth(text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise argparse.ArgumentTypeError(f"{text!r} is neither y nor n")
    return text.lower() in _YES


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return int(text)


def _names(text: str) -> list[str]:
    if names := [name.strip() for name in text.split(",") if name.strip()]:
        return names
    raise argparse.ArgumentTypeError("nothing is named")


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("expected a path")
    return Path(text)


def _numbers(text: str) -> list[int]:
    spans = [
        re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", each) for each in _names(text.strip("[]"))
    ]
    ranges = [span and range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans]
    if not all(ranges):
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers, such as 0,2-4")
    return [number for each in ranges for number in each or ()]


def _attributes(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in _names(text)]
    if not all(name and value for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE,...")
    return {name: value for name, _, value in pairs}


def _parse(argv: Sequence[str] | None) -> tuple[str, argparse.Namespace]:
    """Return the action, and the flags that were given."""
    parser = argparse.ArgumentParser(
        prog="pbs_config",
        description="Set up test accounts; save, restore and reset a PBS cluster's configuration.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    action = parser.add_argument_group("actions").add_mutually_exclusive_group(required=True)
    for word, text in {
        "--make-ug": "make the test users and groups that are missing",
        "--check-ug": "report what is wrong with the test users and groups",
        "--del-ug": "delete the test users, their homes and the test groups",
        "--revert-config": "reset the cluster, as before a test",
        "--vnodify": "give a MoM vnodes",
        "--multi-mom": "make, restart or stop more MoMs on a host",
    }.items():
        action.add_argument(word, action="store_true", help=text)
    for flags, text in {
        ("--save", "--save-config"): "save the cluster's configuration",
        ("--restore", "--load-config"): "put a saved configuration on its own hosts, or -t's",
    }.items():
        action.add_argument(*flags, type=Path, metavar="FILE", help=text)
    mimicked = "replace the cluster's jobs and configuration with a snapshot's"
    action.add_argument("--snap", type=_path, metavar="SNAPSHOT", help=mimicked)
    add = parser.add_argument
    hosts = add(
        "-t", "-M", dest="hosts", type=_names, help="host[@pbs.conf],... (default: this one)"
    )
    force = add("--force", action="store_true", help="go on despite other people's jobs")
    add("-l", dest="level", type=str.upper, choices=_LEVELS, default="WARNING", help="log level")
    add("--log-conf", type=_path, metavar="FILE", help="a configuration of Python's logging")
    add("--version", action="version", version=__version__)
    add = parser.add_argument_group("with --revert-config").add_argument
    reverting = [
        *(add(f"--{name}", action="store_true", help=f"only the {name}") for name in _DAEMONS),
        add("--del-hooks", type=_truth, metavar="y|n", help="n disables hooks instead"),
        add("--del-queues", type=_truth, metavar="y|n", help="n disables queues instead"),
    ]
    add = parser.add_argument_group("with --vnodify").add_argument
    vnodes = [
        add("-N", dest="num", type=_count, help="how many (required)"),
        add("-a", dest="attrib", type=_attributes, help="NAME=VALUE,... (default: 8 cpus, 8gb)"),
        add("-p", dest="vname", metavar="PREFIX", help="their name, before [N] (default: vnode)"),
        add("-P", dest="vnodes_per_host", type=_count, metavar="N", help="how many pose as a host"),
        add("-s", dest="sharednode", action="store_true", help="all are on the MoM's own host"),
        add("-n", dest="natvnode", metavar="NAME", help="the natural vnode's name"),
        add("-u", dest="usenatvnode", action="store_true", help="the natural vnode is one of them"),
        add("-A", dest="additive", action="store_true", help="keep the MoM's other definitions"),
        add("-d", dest="delall", type=_truth, metavar="y|n", help="delete all nodes first (y)"),
        add("-r", dest="restart", type=_truth, metavar="y|n", help="restart the MoM (y)"),
    ]
    delall = next(flag for flag in vnodes if flag.dest == "delall")
    add = parser.add_argument_group(
        "with --snap; each adds the accounts that are missing"
    ).add_argument
    snapping = [
        add("--acct-logs", type=_path, metavar="PATH", help="accounting logs that name more users"),
        add("--import-jobs", action="store_true", help="submit its jobs, as ones that sleep"),
    ]
    add = parser.add_argument_group("with --multi-mom").add_argument
    steps = [
        add(
            "--create", type=_count, metavar="N", help="start N MoMs, after deleting all nodes (-d)"
        ),
        add("--restart", dest="restarted", type=_numbers, metavar="0,2-4", help="restart these"),
        add("--stop", dest="stopped", type=_numbers, metavar="0,2-4", help="stop these"),
    ]
    prefix = add(
        "--conf-prefix", type=_path, metavar="PATH", help=f"({_MOM_DEFAULTS['conf_prefix']})"
    )
    creating = [
        add("--home-prefix", type=_path, metavar="PATH", help=f"({_MOM_DEFAULTS['home_prefix']})"),
        add("--init-port", type=_count, metavar="N", help="the first MoM's port (15011)"),
        add("--step-port", type=_count, metavar="N", help="from one MoM's port to the next's (2)"),
        add("--serverhost", metavar="HOST", help="refuse unless this is their server"),
    ]
    given = parser.parse_args(argv)
    chosen = next(name for name in _ACTIONS if name in given)
    allowed = {
        "restore": [hosts, force],
        "revert_config": [hosts, force, *reverting],
        "vnodify": [hosts, force, *vnodes],
        "snap": [hosts, force, *snapping],
        "multi_mom": [hosts, *steps, prefix, *[force, delall, *creating] * ("create" in given)],
    }.get(chosen, [hosts])
    if chosen == "multi_mom" and sum(flag.dest in given for flag in steps) != 1:
        parser.error("--multi-mom needs one of --create, --restart and --stop")
    for flag in (hosts, force, *reverting, *vnodes, *snapping, *steps, prefix, *creating):
        if flag.dest in given and flag not in allowed:
            parser.error(f"{flag.option_strings[0]} does not go with --{chosen.replace('_', '-')}")
    if chosen == "vnodify" and "num" not in given:
        parser.error("--vnodify needs -N, the number of vnodes")
    given.vnodes = {flag.dest: getattr(given, flag.dest) for flag in vnodes if flag.dest in given}
    if _ACTIONS[chosen] is not _accounts:
        admin.enter_sandbox()
    given.named = "hosts" in given
    given.hosts = getattr(given, "hosts", [get_host().name])
    given.force = "force" in given
    return chosen, given


def _accounts(given: argparse.Namespace) -> int:
    wrong = 0
    for host in [get_host(entry.partition("@")[0]) for entry in given.hosts]:
        changes = list((accounts.to_delete if "del_ug" in given else accounts.to_make)(host))
        for change in changes:
            if "check_ug" in given:
                print(f"{host.name}: {change.reason}")
                wrong += 1
            else:
                accounts.apply(host, change)
                print(f"{host.name}: {' '.join(change.commands[0])}")
        if not changes:
            state = "absent" if "del_ug" in given else "as expected"
            print(f"{host.name}: the test users and groups are {state}")
    if wrong:
        print("Run pbs_config --make-ug to put this right")
    return int(wrong > 0)


def _save(given: argparse.Namespace) -> None:
    admin.save(admin.roles_of(given.hosts), given.save)
    print(f"Saved the configuration of {', '.join(given.hosts)} in {given.save}")


def _restore(given: argparse.Namespace) -> None:
    admin.restore(given.restore, given.force, admin.roles_of(given.hosts) if given.named else None)
    print(f"Restored the configuration in {given.restore}")


def _revert(given: argparse.Namespace) -> None:
    switches = {
        name.replace("_", "-"): str(getattr(given, name))
        for name in ("del_hooks", "del_queues")
        if name in given
    }
    if any(name in given for name in _DAEMONS):
        switches |= {
            f"{kind}-revert-to-defaults": str(name in given) for name, kind in _DAEMONS.items()
        }
    admin.revert(admin.roles_of(given.hosts), switches, given.force)
    print(f"Reset {', '.join(given.hosts)}")


def _vnodify(given: argparse.Namespace) -> None:
    admin.vnodify(admin.roles_of(given.hosts), given.force, **_VNODE_DEFAULTS | given.vnodes)
    print(f"Defined {given.num} vnodes on {', '.join(given.hosts)}")


def _snap(given: argparse.Namespace) -> None:
    logs, with_jobs = getattr(given, "acct_logs", None), "import_jobs" in given
    admin.snap(admin.roles_of(given.hosts), given.force, given.snap, logs, with_jobs)


def _multi_mom(given: argparse.Namespace) -> None:
    chosen: dict[str, Any] = {
        key: getattr(given, key, usual) for key, usual in _MOM_DEFAULTS.items()
    }
    chosen |= {key: os.path.abspath(chosen[key]) for key in ("conf_prefix", "home_prefix")}
    if any("@" in host for host in given.hosts):
        raise ValueError("--multi-mom takes hosts without @pbs.conf: see --conf-prefix")
    if "create" not in given:
        verb = "restarted" if "restarted" in given else "stopped"
        files = [f"{chosen['conf_prefix']}{number}" for number in getattr(given, verb)]
        admin.control_moms(given.hosts, files, restart=verb == "restarted")
        return print(f"{verb.capitalize()} {len(files)} MoMs on {', '.join(given.hosts)}")
    last = chosen["init_port"] + chosen["step_port"] * (given.create - 1) + 1
    if chosen["step_port"] < 2 or last > _LAST_PORT:
        raise ValueError(
            f"each MoM needs two ports, up to {_LAST_PORT}: see --init-port, --step-port"
        )
    roles = admin.roles_of(given.hosts)
    own = roles["servers"].partition(":")[0]
    if "serverhost" in given and get_host(given.serverhost) is not get_host(own):
        raise ValueError(f"the pbs.conf of these hosts names {own}, not {given.serverhost}")
    admin.add_moms(roles, given.force, given.hosts, num=given.create, **chosen)
    print(f"Started {given.create} MoMs on {', '.join(given.hosts)}")


def _configure_logging(path: Path) -> None:
    text = path.read_text(encoding="utf-8-sig")
    try:
        logging.config.fileConfig(io.StringIO(text), disable_existing_loggers=False)
    except Exception as error:
        raise ValueError(f"--log-conf: {type(error).__name__}: {error}") from None


_UNUSABLE = (ClusterError, NotModelled, PtlException, PtlFailureException)
_ACTIONS: dict[str, Callable[[argparse.Namespace], int | None]] = {
    "make_ug": _accounts,
    "check_ug": _accounts,
    "del_ug": _accounts,
    "save": _save,
    "restore": _restore,
    "revert_config": _revert,
    "vnodify": _vnodify,
    "snap": _snap,
    "multi_mom": _multi_mom,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Exit 1 if a check fails, 2 for bad usage, 3 for an unusable cluster."""
    action, given = _parse(argv)
    logging.basicConfig(level=given.level, format="%(levelname)s %(message)s")
    try:
        if "log_conf" in given:
            _configure_logging(given.log_conf)
        PtlConfig()
        return _ACTIONS[action](given) or 0
    except (*_UNUSABLE, ValueError, OSError, PbsConfigError) as error:
        print(f"pbs_config: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | OSError | PbsConfigError) else 3
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
