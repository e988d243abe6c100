"""``pbs_lab``: private clusters of real PBS, to keep, enter and run commands on."""

import argparse
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ptl import __version__
from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.lab import life, records, returning, session
from ptl.utils.clusters.lab.handle import SETTINGS, Lab
from ptl.utils.clusters.private.cluster import MAX_HOSTS, PrivateCluster, is_system
from ptl.utils.clusters.private.login import tester
from ptl.utils.runner import inputs, instruments
from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.site.model import describe_omissions

_EPILOG = "exit status: that of the command or shell; else 0 success, 2 bad usage, 3 no cluster"
#: The flags that say how a cluster is made, and their defaults.
_MAKING: dict[str, Any] = SETTINGS | {"moms": 1, "ncpus": None, "show": [], "site": None}


def _count(most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or not 1 <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most}")
        return int(text)

    return read


def _name(text: str) -> str:
    if not records.NAME.fullmatch(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a name: up to 64 letters, digits and, after the first, _ . -"
        )
    return text


def _folder(text: str) -> str:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return os.path.abspath(text)


def _add_making(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the new cluster", argument_default=argparse.SUPPRESS)
    option = add.add_argument
    option("--moms", type=_count(MAX_HOSTS), metavar="N", help="hosts that run jobs (1)")
    option("--ncpus", type=_count(10**6), metavar="N", help="CPUs of each (the machine's)")
    option("--site", metavar="SNAPSHOT", help="clone this snapshot, or folder of PBS's output")
    option("--mock-mom", action="store_true", help="run every MoM as pbs_mom -m")
    option("--platform", choices=("linux", "craysim"))
    option("--pbs-exec", type=os.path.abspath, metavar="DIR", help="the PBS to run")
    instruments.add_options(add)
    shown = "let the hosts read this folder, as they can the current one"
    option("--show", type=_folder, action="append", metavar="FOLDER", help=shown)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pbs_lab", description=__doc__.replace("``", ""), epilog=_EPILOG
    )
    parser.add_argument("--version", action="version", version=__version__)
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, do: Callable[[Any], int], text: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=text, description=text, allow_abbrev=False)
        added.set_defaults(do=do)
        return added

    def named(added: argparse.ArgumentParser, text: str, bare: bool = True) -> Any:
        group = added.add_mutually_exclusive_group()
        if bare:
            group.add_argument("bare_name", nargs="?", type=_name, metavar="NAME", help=text)
        group.add_argument("-n", "--name", type=_name, help="the same" if bare else text)
        return group

    only = "the lab (default: the only one)"
    up = action("up", _up, "start a lab: a private cluster that stays until it is ended")
    named(up, "its name (default: lab)")
    _add_making(up)

    shell = action("shell", _shell, "open a shell on one of a lab's hosts")
    shell.add_argument("host", nargs="?", metavar="HOST", help="by default, the server's")
    named(shell, only, bare=False)
    shell.add_argument("-u", "--user", help=f"the account (default: {tester().user})")

    run = action("run", _run, "run a command on a cluster made for it, or on a lab")
    run.usage = "pbs_lab run [options] [-- COMMAND ...]"
    named(run, "use this lab, and not a new cluster", bare=False)
    run.add_argument("--host", help="by default, the server's")
    run.add_argument("-u", "--user", help=f"the account (default: root; {tester().user} in a lab)")
    run.add_argument("command", nargs="*", metavar="COMMAND", help="by default, your shell")
    _add_making(run)

    action("list", _list, "list the labs that are up")
    named(action("resume", _resume, "let a lab that is stopped in time go on"), only)
    down = named(action("down", _down, "end a lab; its files are lost"), only)
    down.add_argument("--all", action="store_true", help="end every lab")
    return parser


def _note(text: str) -> None:
    print(f"pbs_lab: {text}", file=sys.stderr)


@contextlib.contextmanager
def _started(name: str, args: Any) -> Iterator[tuple[Lab, PrivateCluster]]:
    given = _MAKING | vars(args)
    settings = {key: given[key] for key in SETTINGS}
    if given["site"] is not None and given["ncpus"]:
        raise UsageError("--ncpus cannot go with --site, whose nodes have their own")
    if given["site"] == "":
        raise UsageError("--site: expected a snapshot, or a folder")
    site = given["site"] and inputs.read_site(given["site"])
    with life.started(name, given["moms"], given["ncpus"], given["show"], settings, site) as made:
        if omissions := made[1].cloned.omissions:
            print(describe_omissions(omissions), file=sys.stderr)
        yield made


def _up(args: Any) -> int:
    name = args.bare_name or args.name or "lab"
    life.check_unused(name)
    with _started(name, args) as (lab, cluster):
        life.keep(lab, cluster)
    test = f"  {'Test on it:':14}{life.command('--lab', name, program='pbs_benchpress')} -f SUITES"
    print(f"{name} is up: {', '.join(lab.hosts)}", *life.describe(lab), test, sep="\n")
    return Exit.OK


def _host(lab: Lab, host: str | None) -> str:
    if host is None or host in lab.hosts:
        return host or lab.server
    hint = f"; for the lab {host}, give --name {host}" if records.get(host) else ""
    raise UsageError(f"there is no host {host!r}, only {', '.join(lab.hosts)}{hint}")


def _enter(lab: Lab, host: str, user: str, command: Sequence[str]) -> int:
    account, folder = session.login(lab, host, user), os.getcwd()
    if not session.can_enter(lab, host, account, folder):
        home = account.home if session.can_enter(lab, host, account, account.home) else "/"
        _note(f"{user} cannot see {folder} on {host}, and begins in {home}")
        folder = home
    return session.run(lab, host, account, folder, command)


def _enter_lab(args: Any, command: Sequence[str]) -> int:
    if args.name is None and args.host and len(records.running()) > 1 and records.get(args.host):
        raise UsageError(f"{args.host} is a lab, and not a host: give --name {args.host}")
    lab = records.find(args.name)
    host = _host(lab, args.host)
    lab.refresh()
    if lab.stopped is not None:
        _note(
            f"{lab.name} is stopped at the failure of {lab.failure}. The server answers; "
            f"schedulers, MoMs and jobs wait for: {life.command('resume', lab.name)}"
        )
    return _enter(lab, host, args.user or tester().user, command)


def _shell(args: Any) -> int:
    return _enter_lab(args, ["/bin/bash"])


def _run(args: Any) -> int:
    command = args.command or [os.environ.get("SHELL", "/bin/bash")]
    if args.name:
        for key in sorted(_MAKING.keys() & vars(args)):
            raise UsageError(
                f"--{key.replace('_', '-')} is for a new cluster, and --name is not one"
            )
        return _enter_lab(args, command)
    with _started("the cluster", args) as (lab, _), contextlib.ExitStack() as afterwards:
        host, folder = _host(lab, args.host), Path.cwd()
        if "site" not in args:
            lab.run(lab.server, "qmgr -c 'set server acl_roots = root'")
        if is_system(folder, lab.settings["pbs_exec"]):
            _note(f"{folder} holds the cluster's own files, so what is written there is not kept")
        else:
            afterwards.enter_context(returning.changes(lab, host, folder))
        return _enter(lab, host, args.user or "root", command)


def _row(lab: Lab) -> list[str]:
    hosts = list(lab.hosts)
    state = "running" if lab.stopped is None else "stopped"
    notes = ["mock MoMs" * lab.settings["mock_mom"], lab.failure and f"kept for {lab.failure}"]
    return [
        lab.name,
        state,
        ",".join(hosts) if len(hosts) <= 4 else f"{hosts[0]},...,{hosts[-1]}",
        time.strftime("%F %H:%M", time.localtime(lab.started)),
        lab.settings["pbs_exec"],
        ", ".join(filter(None, notes)),
    ]


def _list(args: Any) -> int:
    rows = [["NAME", "STATE", "HOSTS", "SINCE", "PBS", "NOTES"], *map(_row, records.running())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return Exit.OK


def _resume(args: Any) -> int:
    print(f"{life.resume(args.bare_name or args.name).name} is running")
    return Exit.OK


def _down(args: Any) -> int:
    names = [lab.name for lab in records.running()] if args.all else [args.bare_name or args.name]
    for name in names:
        print(f"{life.end(name).name} has ended")
    return Exit.OK


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = _parser().parse_args(argv)
    try:
        return int(args.do(args))
    except (UsageError, ClusterError, OSError) as error:
        _note(str(error))
        return int(Exit.USAGE if isinstance(error, UsageError) else Exit.CLUSTER)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
