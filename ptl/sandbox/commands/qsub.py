"""``qsub``."""

import asyncio
import html
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from ptl.lib.core.chunks import split, unquote
from ptl.lib.core.types import join_variables
from ptl.lib.formats.commands import QSUB_DEFAULTS
from ptl.lib.formats.text import decode, encode
from ptl.sandbox.commands import jobflags
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs
from ptl.sandbox.server.submit import submit

_LETTERS = "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW:Xz"
_USAGE = """\
usage: qsub [-a date_time] [-A account_string] [-c interval]
\t[-C directive_prefix] [-e path] [-f ] [-h ] [-I [-X]] [-j oe|eo] [-J X-Y[:Z]]
\t[-k keep] [-l resource_list] [-m mail_options] [-M user_list]
\t[-N jobname] [-o path] [-p priority] [-P project] [-q queue] [-r y|n]
\t[-R o|e|oe] [-S path] [-u user_list] [-W otherattributes=value...]
\t[-v variable_list] [-V ] [-z] [script | -- command [arg1 ...]]
       qsub --version"""
_INHERITED = ("HOME", "LANG", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ")


@dataclass
class _Wishes:
    attrs: Attrs = field(default_factory=dict)
    #: The options that are not attributes, by letter.
    flags: Attrs = field(default_factory=dict)

    def take(self, call: Call, args: list[str]) -> list[str]:
        """Lay options over those taken before; return the operands."""
        options, operands = call.options(_LETTERS, _USAGE, args)
        for letter, value in options:
            if letter in "IX":
                raise Unmodelled("interactive jobs")
            if letter in "CfqvVz":
                self.flags[letter] = value
            else:
                self.attrs |= jobflags.attributes(call, letter, value or "u", _USAGE)
        return operands


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError as error:
        raise Exit(1, f"qsub: directive error: {text.strip()}: {error}") from None


def _directives(script: bytes, prefix: str) -> list[list[str]]:
    """Return the words of each directive above the script's first command."""
    found = []
    for line in decode(script).removeprefix("\ufeff").replace("\\\n", "").split("\n"):
        line = line.strip()
        if prefix and line.startswith(prefix):
            found.append(_words(line[len(prefix) :]))
        elif line and not line.startswith(("#", ":")):
            break
    return found


def _variables(call: Call, flags: Attrs) -> str:
    variables = {f"PBS_O_{name}": call.env[name] for name in _INHERITED if name in call.env}
    variables |= {
        "PBS_O_INTERACTIVE_AUTH_METHOD": "resvport",
        "PBS_O_INTERACTIVE_ENCRYPT_METHOD": "",
        "PBS_O_WORKDIR": call.cwd,
        "PBS_O_SYSTEM": "Linux",
    }
    named, refused = {}, Exit(1, "qsub: cannot send environment with the job")
    if set("\"'") & set(re.sub(r""""[^"]*"|'[^']*'""", "", flags.get("v", ""))):
        raise refused
    for word in split(flags.get("v", "").replace("\\,", "\0"), ","):
        name, equals, value = word.strip().replace("\0", ",").partition("=")
        if not equals and name not in call.env:
            raise refused
        # As in PBS, a backslash reaches the job doubled.
        named[name] = unquote(value).replace("\\", "\\\\") if equals else call.env[name]
    if "V" in flags:
        variables |= {k: v for k, v in call.env.items() if not k.startswith("PBS_O_")}
    return join_variables(variables | named)


def _tagged(tag: str, word: str) -> str:
    return f"<jsdl-hpcpa:{tag}>{html.escape(word, quote=False)}</jsdl-hpcpa:{tag}>"


async def _script(call: Call, operands: list[str]) -> bytes:
    if operands in ([], ["-"]):
        return await call.read()
    try:
        return Path(call.path(operands[0])).read_bytes()
    except IsADirectoryError:
        raise Exit(1, "qsub: script not a file") from None
    except OSError as error:
        raise Exit(1, f"qsub: script file:: {error.strerror}") from None


async def qsub(call: Call) -> int:
    cut = call.args.index("--") if "--" in call.args else len(call.args)
    options, command = call.args[:cut], call.args[cut + 1 :]
    typed = _Wishes()
    operands = typed.take(call, options)
    if len(operands) + (cut < len(call.args)) > 1 or (cut < len(call.args) and not command):
        raise Exit(2, _USAGE)
    script = None if command else await _script(call, operands)
    if script and script.partition(b"\n")[0].endswith(b"\r"):
        raise Exit(1, "qsub: script contains cr, lf")
    wishes = _Wishes()
    wishes.take(call, _words(call.world.server.get("default_qsub_arguments", "")))
    prefix = typed.flags.get("C", call.env.get("PBS_DPREFIX", "#PBS"))
    for words in _directives(script or b"", prefix):
        if wishes.take(call, words):
            raise Exit(1, f"qsub: directive error: {' '.join(words)}")
    if script and prefix:
        continued = re.escape(encode(prefix)) + rb"(?:.*\\\n)+"
        script = re.sub(b"(?m)^" + continued, lambda m: m[0].replace(b"\\\n", b""), script)
    flags = wishes.flags | typed.flags
    name = os.path.basename(operands[0]) if operands not in ([], ["-"]) else "STDIN"
    attrs = QSUB_DEFAULTS | {"Job_Name": name} | wishes.attrs | typed.attrs
    if "array_indices_submitted" in attrs and attrs["Rerunable"] == "False":
        raise Exit(2, f"qsub:  cannot submit non-rerunable Array Job\n{_USAGE}")
    attrs["Variable_List"] = _variables(call, flags)
    if call.args:
        attrs["Submit_arguments"] = " ".join(call.args)
    if command:
        attrs["executable"] = _tagged("Executable", command[0])
    if command[1:]:
        attrs["argument_list"] = "".join(_tagged("Argument", word) for word in command[1:])
    try:
        async with call.server(1) as who:
            job = await submit(call.world, who, attrs, flags.get("q", ""), script)
    except Refusal as refusal:
        status = 32 if refusal.code is Code.HOOK else refusal.number
        raise Exit(status, f"qsub: {refusal.text}") from None
    if "z" not in flags:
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
