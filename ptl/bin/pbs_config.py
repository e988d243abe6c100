"""``pbs_config``: test accounts, and saving, restoring and resetting a cluster's configuration."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ptl import __version__
from ptl.lib.cluster.current import get_host
from ptl.lib.core.errors import ClusterError, NotModelled, PtlException, PtlFailureException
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
    }.items():
        action.add_argument(word, action="store_true", help=text)
    for flags, text in {
        ("--save", "--save-config"): "save the cluster's configuration",
        ("--restore", "--load-config"): "put a saved configuration on its own hosts, or -t's",
    }.items():
        action.add_argument(*flags, type=Path, metavar="FILE", help=text)
    add = parser.add_argument
    hosts = add(
        "-t", "-M", dest="hosts", type=_names, help="host[@pbs.conf],... (default: this one)"
    )
    force = add("--force", action="store_true", help="go on despite other people's jobs")
    add("-l", dest="level", type=str.upper, choices=_LEVELS, default="WARNING", help="log level")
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
    given = parser.parse_args(argv)
    chosen = next(name for name in _ACTIONS if name in given)
    allowed = {
        "restore": [hosts, force],
        "revert_config": [hosts, force, *reverting],
        "vnodify": [hosts, force, *vnodes],
    }.get(chosen, [hosts])
    for flag in (hosts, force, *reverting, *vnodes):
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


_UNUSABLE = (ClusterError, NotModelled, PtlException, PtlFailureException)
_ACTIONS: dict[str, Callable[[argparse.Namespace], int | None]] = {
    "make_ug": _accounts,
    "check_ug": _accounts,
    "del_ug": _accounts,
    "save": _save,
    "restore": _restore,
    "revert_config": _revert,
    "vnodify": _vnodify,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Exit 1 if a check fails, 2 for bad usage, 3 for an unusable cluster."""
    action, given = _parse(argv)
    logging.basicConfig(level=given.level, format="%(levelname)s %(message)s")
    try:
        return _ACTIONS[action](given) or 0
    except (*_UNUSABLE, ValueError, OSError) as error:
        print(f"pbs_config: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | OSError) else 3
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
