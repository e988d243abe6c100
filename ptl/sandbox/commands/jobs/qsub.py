"""``qsub``."""

import asyncio
import html
import os
import re
from pathlib import Path

from ptl.lib.formats.commands import QSUB_DEFAULTS
from ptl.lib.formats.text import decode, encode
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.parsing import environment, jobflags, words
from ptl.sandbox.commands.parsing.jobflags import Illegal, Pairs
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs
from ptl.sandbox.server.intake import request
from ptl.sandbox.server.intake.submit import submit

_LETTERS = "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW:Xz"
_USAGE = """\
usage: qsub [-a date_time] [-A account_string] [-c interval]
\t[-C directive_prefix] [-e path] [-f ] [-h ] [-I [-X]] [-j oe|eo] [-J X-Y[:Z]]
\t[-k keep] [-l resource_list] [-m mail_options] [-M user_list]
\t[-N jobname] [-o path] [-p priority] [-P project] [-q queue] [-r y|n]
\t[-R o|e|oe] [-S path] [-u user_list] [-W otherattributes=value...]
\t[-v variable_list] [-V ] [-z] [script | -- command [arg1 ...]]
       qsub --version"""
#: Where an option stands. One that was given at a higher place is ignored at a lower.
_DEFAULT, _SCRIPT, _TYPED = range(3)
#: The attributes of ``-W`` for which that holds too. For the rest, the last to be read counts.
_RANKED = ("depend", "stagein", "stageout", "sandbox", "group_list", "tolerate_node_failures")
_SWITCHES = ("block", "interactive")
#: What ``qsub`` or the server works out for itself.
_OWN = ("submit_arguments", "executable", "argument_list", "variable_list", "submit_host")
_OWN_TOO = (
    "job_name",
    "array",
    "array_indices_submitted",
    "reserve_start",
    "reserve_end",
    *_SWITCHES,
)
#: PBS cuts some values short as it reads them, and shows a wrong directive so.
_CUT = re.compile(r"(?:(\0-a\0?[^.\0]*)|(\0-J\0?[^%\0]*)|(\0-W\0?\s*[^\s=\0]+))[^\0]*")
_BLAMED = jobflags.LETTERS | dict.fromkeys(("release_nodes_on_stageout", *_RANKED), "W")


class _Conflict(Exception):
    """Options that exclude each other."""


class _Wishes:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.pairs: Pairs = []
        self.variables: Pairs = []
        #: The options that are not attributes, by letter.
        self.flags: Attrs = {}
        self._places: dict[str, int] = {}

    def _counts(self, option: str, place: int) -> bool:
        self._places[option] = max(place, self._places.get(option, place))
        return self._places[option] == place

    def _attribute(self, name: str, value: str, place: int) -> None:
        if name in (*_RANKED, *_SWITCHES) and not self._counts(name, place):
            return
        if name in _SWITCHES:
            if value.lower() not in ("true", "false"):
                raise Illegal
            if (name, value.lower()) == ("interactive", "true"):
                raise Unmodelled("interactive jobs")
            self.pairs += [(name, "True")] * (value.lower() == "true")
        elif name.lower() in (*_OWN, *_OWN_TOO):
            raise Unmodelled(f"qsub -W {name}")
        elif name == "max_run_subjobs" and name in dict(self.pairs):
            raise _Conflict("multiple max_run_subjobs values found")
        else:
            self.pairs.append((name, value))

    def _option(self, letter: str, value: str, place: int) -> None:
        if letter in "IX":
            raise Unmodelled("interactive jobs")
        if (letter == "J" and ("Rerunable", "n") in self.pairs) or (
            (letter, value) == ("r", "n") and "J" in self._places and self._counts("r", place)
        ):
            raise _Conflict(" cannot submit non-rerunable Array Job")
        if letter == "W":
            for pair in jobflags.assignments(value):
                self._attribute(*pair, place)
        elif letter == "l":
            for key, text in jobflags.resources(value):
                self.pairs += [(key, text)] * (place == _TYPED or key not in dict(self.pairs))
        elif not self._counts(letter, place):
            return
        elif letter in "CfqVz":
            self.flags[letter] = value
        elif letter == "v":
            self.variables = environment.named(self.call, value)
        elif letter == "J":
            indices, percent, most = value.partition("%")
            self.pairs.append(("array_indices_submitted", indices))
            if percent:
                self._attribute("max_run_subjobs", most, place)
        else:
            self.pairs += jobflags.attributes(letter, "u" if letter == "h" else value)

    def take(self, args: list[str], place: int) -> list[str] | None:
        """Add options to those taken before. Return the operands, or None after a complaint."""
        operands, is_wrong = [], False
        for letter, value in self.call.scan(_LETTERS, args, "qsub" * (place != _TYPED)):
            try:
                if letter not in ("", "?"):
                    self._option(letter, value, place)
                operands += [value] * (not letter)
                is_wrong |= letter == "?"
            except Illegal as illegal:
                jobflags.complain(self.call, letter, illegal)
                is_wrong = True
            except _Conflict as conflict:
                self.call.complain(f"qsub: {conflict}")
                is_wrong = True
        mail = next((value for name, value in self.pairs if name == "Mail_Points"), "")
        if "j" in mail and "J" not in self._places and not is_wrong:
            raise Exit(1, "qsub: mail option 'j' can not be used without array job")
        if "PBS_SHELL" in self.call.env and "S" not in self._places:
            self.pairs.append(("Shell_Path_List", self.call.env["PBS_SHELL"]))
        return None if is_wrong else operands

    def take_directive(self, line: str) -> None:
        args = words.arguments(line)
        if self.take(args, _SCRIPT) != [] or "--" in args:
            shown = _CUT.sub(lambda match: "".join(match.groups("")), "\0".join(["", *args, ""]))
            raise Exit(1, "qsub: directive error:" + shown.replace("\0", " "))

    def take_script(self, script: bytes) -> bytes:
        """Take the directives above the first command. Return the script with them unfolded."""
        lines, kept, begun = iter(re.findall(r".*\n|.+", decode(script))), [], False
        prefix = self.flags.get("C", self.call.env.get("PBS_DPREFIX", "#PBS"))
        for line in lines:
            if not begun and prefix and line.lstrip().startswith(prefix):
                while line.rstrip().endswith("\\"):
                    line = line.rstrip()[:-1] + next(lines, "")
                self.take_directive(line.lstrip()[len(prefix) :])
            elif line.strip() and not line.startswith(":") and not line.lstrip().startswith("#"):
                begun = True
            if line.endswith("\r\n"):
                raise Exit(1, "qsub: script contains cr, lf")
            kept.append(line)
        return encode("".join(kept))

    def take_defaults(self) -> None:
        """Add what ``qsub`` assumes, and then the server's ``default_qsub_arguments``."""
        self.pairs += [
            p for p in QSUB_DEFAULTS.items() if jobflags.LETTERS[p[0]] not in self._places
        ]
        args = words.arguments(self.call.world.server.get("default_qsub_arguments", ""))
        if self.take(args, _DEFAULT) != [] or "--" in args:
            raise Unmodelled("default_qsub_arguments that qsub refuses")


def _tagged(tag: str, word: str) -> str:
    text = html.escape(word).replace("&#x27;", "&apos;") if tag == "Argument" else word
    return f"<jsdl-hpcpa:{tag}>{text}</jsdl-hpcpa:{tag}>"


async def _script(call: Call, name: str) -> bytes:
    if name in ("", "-"):
        return await call.read()
    if call.host != call.world.host:
        raise Unmodelled("a script file on a host other than the server's, since hosts share files")
    try:
        if os.path.exists(call.path(name)) and not os.path.isfile(call.path(name)):
            raise Exit(1, "qsub: script not a file")
        return Path(call.path(name)).read_bytes()
    except OSError as error:
        raise Exit(1, f"qsub: script file:: {error.strerror}") from None


async def _read(call: Call, wishes: _Wishes) -> bytes | None:
    """Take the command line, and return the script if there is one. Operands must come last."""
    operands = wishes.take(call.args, _TYPED)
    options = call.args[: len(call.args) - len(operands or ())]
    is_command = options[-1:] == ["--"]
    fits = bool(operands) if is_command else len(operands or ()) <= 1
    if operands is None or options + operands != call.args or not fits:
        raise Exit(2, _USAGE)
    if "--" in options[:-1] or options[-2:] in (
        [f"-{c}", "--"] for c in re.findall(r"(.):", _LETTERS)
    ):
        raise Unmodelled("-- as an option's value, or after a script's name")
    path = "" if is_command else "".join(operands)
    if "Job_Name" not in dict(wishes.pairs):
        wishes.pairs.append(("Job_Name", "STDIN" if path in ("", "-") else os.path.basename(path)))
    if not is_command:
        return wishes.take_script(await _script(call, path))
    wishes.pairs.append(("executable", _tagged("Executable", operands[0])))
    if operands[1:]:
        wishes.pairs.append(
            ("argument_list", "".join(_tagged("Argument", w) for w in operands[1:]))
        )
    return None


def _attributes(call: Call, wishes: _Wishes) -> Attrs:
    variables = environment.variable_list(call, wishes.variables, everything="V" in wishes.flags)
    # A later -N overwrites the name, so that only the last is checked.
    name = dict(wishes.pairs)["Job_Name"]
    pairs = [(key, name if key == "Job_Name" else value) for key, value in wishes.pairs]
    try:
        attrs = jobflags.verified(call, pairs, _BLAMED, _USAGE)
    except jobflags.Rejected as rejected:
        refusal = rejected.refusal
        text = refusal.text if rejected.letter else f"Error ({refusal.number}) submitting job"
        raise Exit(refusal.number, f"qsub: {text}") from None
    if call.args:
        attrs["Submit_arguments"] = " ".join(filter(None, call.args))
    return attrs | {"Variable_List": variables}


async def qsub(call: Call) -> int:
    wishes = _Wishes(call)
    script = await _read(call, wishes)
    if call.destination(wishes.flags.get("q", "")) is None:
        raise Exit(2, f"qsub: illegally formed destination: {wishes.flags['q']}")
    wishes.take_defaults()
    attrs = _attributes(call, wishes)
    queue = call.destination(wishes.flags.get("q", "")) and wishes.flags["q"]
    if queue is None or (queue or "").startswith(" "):
        raise Unmodelled("a malformed default destination")
    try:
        async with call.server(1) as who:
            request.check_chunk_access(call.world, attrs.get("Resource_List.select", ""))
            job = await submit(call.world, who, attrs, queue, script)
    except Refusal as refusal:
        status = 32 if refusal.code is Code.HOOK else refusal.number
        raise Exit(status, f"qsub: {refusal.text}") from None
    if "z" not in wishes.flags:
        call.print(job.id)
    if job.attrs.get("block") != "True" or "job_state" not in job.attrs:
        return 0
    call.flush()
    job.over = asyncio.get_running_loop().create_future()
    outcome = None if job.state == "F" else await job.over
    told = f"check_block_wt: Write successful to client {call.host} for job {job.id}"
    call.world.log_job(job, told, logs.DEBUG)
    if outcome is None or job.deleted:
        raise Exit(3, f"qsub: {job.id} job deleted")
    return outcome
