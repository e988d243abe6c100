"""``pbs_alloc``: keep an allocation ledger, and bind it to PBS."""

import argparse
import errno
import os
import re
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from dateutil.parser import isoparse

from ptl.lib.core.units import duration_seconds
from ptl.utils.allocation import commands
from ptl.utils.allocation.binding.install import LONGEST_SWEEP, SWEEP_SECONDS
from ptl.utils.allocation.ledger import CHARGE_BY, Ledger
from ptl.utils.allocation.records import LedgerError


def _whole(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,30}", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _duration(text: str) -> int:
    try:
        return duration_seconds(text)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not seconds or HH:MM:SS") from None


def _time(text: str) -> int | None:
    """Read an ISO date or time, seconds since the epoch, ``now``, or Gold's ``infinity``."""
    word = text.strip()
    if word.lower() in ("infinity", "-infinity"):
        return None
    if word.lower() == "now":
        return int(datetime.now().timestamp())
    try:
        # Not qsub's 203001311800, which as seconds is in the year 8402.
        if re.fullmatch(r"0|(?!20[0-9]{10})[0-9]{9,12}", word):
            return int(word)
        if re.match(r"\d{4}-?\d\d-?\d\d", word):
            return int(isoparse(word).timestamp())
    except (ValueError, OverflowError):
        pass
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a time, such as 2030-01-31, '2030-01-31 18:00' or 1896112800"
    )


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _names(text: str) -> list[str]:
    return re.split(r"\s*,\s*|\s+", text.strip())


def _switch(help_text: str, **more: Any) -> dict[str, Any]:
    return {"action": "store_true", "help": help_text, **more}


def _value(kind: Callable[[str], Any], name: str, help_text: str, **more: Any) -> dict[str, Any]:
    return {"type": kind, "metavar": name, "help": help_text, **more}


#: Every option, under its spellings. A command names an option by the first.
_OPTIONS: dict[str, dict[str, Any]] = {
    "-p --project": _value(str, "PROJECT", "the project"),
    "-u --user": _value(str, "USER", "the user"),
    "-J --job": _value(str, "JOB", "the job's id"),
    "-n -J --job": _value(str, "JOB", "the job's id"),
    "-P --processors": _value(_whole, "N", "processors (default 1)", default=1),
    "-N --nodes": _value(_whole, "N", "nodes, priced by the rate for nodect"),
    "-M --memory": _value(str, "SIZE", "megabytes or a size, priced by the rate for mem"),
    "-X --resource": _value(_pair, "NAME=VALUE", "another resource", action="append", default=[]),
    "-C --queue": _value(str, "QUEUE", "the queue, priced by the rate for queue:QUEUE"),
    "-t --seconds": _value(_duration, "DURATION", "seconds, or HH:MM:SS"),
    "-z --amount": _value(_whole, "CREDITS", "credits"),
    "-L --credit-limit": _value(_whole, "CREDITS", "how far the allocation may go negative"),
    "-s --start": _value(_time, "TIME", "from this time: ISO 8601, or seconds since the epoch"),
    "-e --end": _value(_time, "TIME", "until this time"),
    "--run": _value(_whole, "N", "which run of the job (PBS's run_count)"),
    "--json": _switch("print JSON"),
    "--cost-only --costOnly": _switch("don't check the project's funds"),
    "-A --active": _switch("only holds that count", default=None),
    "--inactive -I": _switch("only expired holds", dest="active", default=None)
    | {"action": "store_false"},
    "-I --expired": _switch("every expired hold"),
    "-r --id": _value(_whole, "ID", "the hold with this id"),
    "bare_id": _value(_whole, "ID", "the same as -r", nargs="?"),
    "--summarize": _switch("one line for each action, project and user"),
    "name": _value(str, "NAME", "a resource, queue:QUEUE or fee", nargs="?"),
    "value": _value(str, "VALUE", "a number with up to six decimals", nargs="?"),
    "--remove": _switch("remove the rate"),
    "--charge-only": _switch("charge jobs at their end, and reserve nothing"),
    "--sweep": _value(
        _duration,
        "DURATION",
        f"time between sweeps (default {SWEEP_SECONDS}, at most {LONGEST_SWEEP})",
    ),
    "--grace": _value(
        _duration, "DURATION", "how long a hold outlasts its walltime (at first 600)"
    ),
    "--default-walltime": _value(
        _duration, "DURATION", "what to reserve for a job with no walltime (at first 3600)"
    ),
    "--charge-by": {
        "choices": CHARGE_BY,
        "type": str.lower,
        "help": "which of qsub -P, qsub -A and the group names a job's account (at first project)",
    },
    "--from --fromProject": _value(str, "PROJECT", "the project that gives", dest="source"),
    "--to --toProject": _value(str, "PROJECT", "the project that receives", dest="target"),
    "--add": _value(_names, "USER,...", "users to add", action="extend", default=[]),
    "--drop": _value(_names, "USER,...", "users to take out", action="extend", default=[]),
    "--anyone": _switch("drop the list, and let anybody draw on the project"),
    "file": _value(str, "FILE", "the backup"),
    "logs": _value(str, "LOG", "accounting files or folders (default: the server's)", nargs="*"),
    "--offline": _switch("don't ask the server which jobs are running"),
    "--dry-run": _switch("show the repairs, and make none"),
}

_JOB = "-u -P -N -M -X -C"
#: Each command's options. "!" marks what is required, and "|" joins those that exclude each other.
_COMMANDS: dict[Callable[..., int | None], str] = {
    commands.deposit: "-p! -z -L -s -e",
    commands.withdraw: "-p! -z!",
    commands.transfer: "--from! --to! -z!",
    commands.members: "-p! --add --drop --anyone",
    commands.balance: "-p -u --json",
    commands.mybalance: "-p",
    commands.quote: f"-p -t! -J {_JOB} --cost-only",
    commands.reserve: f"-J! -p! -t! {_JOB} -s -e --run",
    commands.charge: f"-J! -p! -t {_JOB} -s -e --run",
    commands.release: "-J!",
    commands.refund: "-J! -z --run",
    commands.lsres: "-A|--inactive -n -p -u --json",
    commands.rmres: "-I|-n|-r|bare_id!",
    commands.statement: "-p -u -s -e --summarize --json",
    commands.rate: "name value --remove",
    commands.install_hooks: "--charge-only --charge-by --sweep --grace --default-walltime",
    commands.remove_hooks: "",
    commands.reconcile: "logs -s --offline --dry-run",
    commands.backup: "file",
    commands.restore: "file",
}
#: The commands after which other jobs may be funded than before.
_CHANGE_FUNDS = {
    *(commands.deposit, commands.withdraw, commands.transfer, commands.members, commands.refund),
    *(commands.rate, commands.reconcile, commands.restore),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pbs_alloc", description="Keep an allocation ledger, and bind it to PBS."
    )
    parser.add_argument("--db", metavar="FILE", help="the ledger's SQLite file")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    spellings = {flags.split()[0]: flags for flags in _OPTIONS}
    for function, words in _COMMANDS.items():
        name = function.__name__.replace("_", "-")
        command = subparsers.add_parser(name, help=function.__doc__, description=function.__doc__)
        command.set_defaults(function=function)
        for word in words.split():
            required: dict[str, Any] = {"required": True} if word.endswith("!") else {}
            options = [spellings[first] for first in word.rstrip("!").split("|")]
            if len(options) == 1:
                command.add_argument(*options[0].split(), **_OPTIONS[options[0]] | required)
            else:
                group = command.add_mutually_exclusive_group(**required)
                for flags in options:
                    group.add_argument(*flags.split(), **_OPTIONS[flags])
    return parser


def _run(args: argparse.Namespace) -> int:
    if args.db is None:
        return args.function(args) or 0
    with Ledger(args.db) as ledger:
        status = args.function(ledger, args) or 0
        if args.function in _CHANGE_FUNDS and not _only_looks(args):
            commands.tell_pbs(ledger)
        commands.warn_of_old_hooks(ledger)
    return status


def _only_looks(args: argparse.Namespace) -> bool:
    if args.function is commands.members:
        return not (args.add or args.drop or args.anyone)
    if args.function is commands.reconcile:
        return bool(args.dry_run or args.offline)
    return args.function is commands.rate and args.name is None


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0, or 1 if the ledger refused it; bad usage exits with 2."""
    parser = _parser()
    args = parser.parse_args(argv)
    if args.function is commands.mybalance and args.db is not None:
        parser.error("mybalance asks the PBS server, and takes no --db")
    if args.function is not commands.mybalance and args.db is None:
        parser.error("the following arguments are required: --db")
    try:
        status = _run(args)
        sys.stdout.flush()
        return status
    except LedgerError as error:
        print(f"pbs_alloc: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        if error.filename or error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT):
            print(f"pbs_alloc: {error}", file=sys.stderr)
            return 1
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            return 141
        print(f"pbs_alloc: output lost, though changes stand: {error.strerror}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
