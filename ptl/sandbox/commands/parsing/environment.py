"""The ``Variable_List`` that ``qsub`` sends, with PBS's two rounds of escaping."""

import re

from ptl.lib.core.chunks import unquote
from ptl.lib.core.types import join_variables
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.model.errors import Unmodelled

_INHERITED = ("HOME", "LANG", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ")
_WITHHELD = ("PBS_O_", "PBS_JOBCOOKIE", "PBS_INTERACTIVE_COOKIE")
_ENTRY = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|[^,])*""", re.DOTALL)
_PIECE = re.compile(r""""[^"]*"|'[^']*'|\\,|.""", re.DOTALL)
_REFUSED = "qsub: cannot send environment with the job"


def _literal(text: str) -> str:
    """Escape a value of the environment. An exported function loses the breaks after its ``;``."""
    text = text.replace(";\n", ";") if text.startswith("() {") else text
    return re.sub(r"""["',]|\\(?!,)""", r"\\\g<0>", text)


def _unquoted(text: str) -> str:
    """Escape a value in which quotes are marks."""
    if "\\\\," in text:
        raise Unmodelled("a variable of -v that holds a backslash and a comma")
    pieces = []
    for piece in _PIECE.findall(text):
        if piece in ("'", '"'):
            raise Exit(1, _REFUSED)
        pieces.append(piece if piece == "\\," else _literal(unquote(piece)))
    return "".join(pieces)


def named(call: Call, text: str) -> list[tuple[str, str]]:
    """Return the variables of a ``-v``, escaped once."""
    pairs, at = [], 0
    while at < len(text) and (entry := _ENTRY.match(text, at)):
        (name, equals, value), at = entry[0].partition("="), entry.end() + 1
        if equals:
            pairs.append((name, _unquoted(value)))
        elif name in call.env and not name.startswith(_WITHHELD):
            pairs.append((name, _literal(call.env[name])))
        elif not name.startswith(_WITHHELD):
            raise Exit(1, _REFUSED)
    return pairs


def variable_list(call: Call, pairs: list[tuple[str, str]], *, everything: bool) -> str:
    """Return the list as the server keeps it. A name that is given twice is there twice."""
    usual = {"PBS_O_HOME": "/"} | {f"PBS_O_{n}": call.env[n] for n in _INHERITED if n in call.env}
    usual |= {
        "PBS_O_INTERACTIVE_AUTH_METHOD": "resvport",
        "PBS_O_INTERACTIVE_ENCRYPT_METHOD": "",
        "PBS_O_WORKDIR": call.workdir,
        "PBS_O_SYSTEM": "Linux",
    }
    if not all(name for name, _ in pairs):
        raise Exit(1, _REFUSED)
    sent = [f"{n}={_unquoted(value)}" for n, value in pairs if not n.startswith("PBS_O_")]
    if everything:
        sent += [f"{n}={_literal(v)}" for n, v in call.env.items() if not n.startswith(_WITHHELD)]
    return ",".join([join_variables(usual), *(entry.strip() for entry in sent)])
