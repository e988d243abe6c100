"""A hook's script and configuration.

Every word that is neither Python's nor PBS's is renamed, in text and in identifiers alike, so a
test for equality comes out as it did. A script that might then behave otherwise is refused.
"""

import ast
import builtins
import collections
import datetime
import json
import math
import re
import time
import warnings
from collections.abc import Iterable
from typing import Any

from ptl.lib.core import attributes
from ptl.lib.formats.text import decode, encode
from ptl.sandbox.hooks.api import constants, errors
from ptl.utils.snapshot.obfuscation.names import IPV4, WORD
from ptl.utils.snapshot.obfuscation.values import AMOUNT, Unsafe, Values
from ptl.utils.snapshot.obfuscation.vocabulary import is_pbs_word, words

_MODULES = words("pbs json math time datetime collections sys os os.path traceback")
_INTERFACE = """
    event accept reject job job_o resv resv_o requestor requestor_host hook_name hook_type src_queue
    vnode_list vnode_list_fail job_list env progname argv pid logmsg logjobmsg server queues vnodes
    resvs name duration hold_types join_path keep_files mail_points email_list checkpoint priority
    group_list user_list path_list staging_list pbs_bool pbs_int pbs_float pbs_str pbs_env args acl
    pbs_resource hook_config_filename get_local_nodename get_local_host_name get_pbs_server_name
    pbs_conf get_pbs_conf in_ms_mom is_checkpointed rerun delete chunks vnode_name chunk_resources
    increment_chunks release_nodes size_to_kbytes duration_to_secs to_bytes resvid
    self cls exit exc_info version_info stderr stdout path environ getenv sep exists isfile isdir
    join basename dirname format_exc print_exc read readline readlines write close encoding key
    reverse indent sort_keys days seconds hours minutes weeks tm_lineno tb_lineno __file__
"""
_REFLECTIVE = {"eval", "exec", "compile", "globals", "locals", "vars", "dir", "__import__"}
_OWNERS = (builtins, json, math, time, time.struct_time, datetime, collections, BaseException)
_TYPES = (str, list, dict, set, float, datetime.datetime, datetime.timedelta, collections.Counter)
_PUBLIC = {
    *_INTERFACE.split(),
    *_MODULES,
    *constants.NAMES,
    *errors.ALL,
    *(name for owner in (*_OWNERS, *_TYPES) for name in dir(owner)),
}
_IN_TEXT = {*constants.FIXED_VARIABLES.split(), "PBS_HOME", "PBS_EXEC", "__main__", "utf-8", "rb"}
_MESSAGES = {"reject", "logmsg", "logjobmsg", "print"}
_SEARCHES = {"startswith", "endswith", "find", "rfind", "index", "count", "replace"}
_IN_PARTS = _SEARCHES | words(
    "split rsplit partition rpartition strip lstrip rstrip lower upper casefold title"
)
_PIECE = re.compile(
    r"(?P<address>\d+(?:\.\d+){2,}|[\da-fA-F:]*::[\da-fA-F:]+|[\da-fA-F]+(?::[\da-fA-F]+){3,})"
    r"|%(?P<key>\([^()]*\))?(?P<form>[-#0+]*\d{0,3}(?:\.\d{1,2})?[a-zA-Z])"
    r"|\{(?P<field>[A-Za-z_]\w*|\d?)(?P<spec>(?:![rsa])?(?::[\d.,<>^+ ]{0,5}[a-z%]?)?)\}"
    rf"|(?P<word>{WORD.pattern})"
)
#: A number of this many digits is taken for a name, if there is such a name.
_NAME_DIGITS = 4
_UNKNOWN = "it uses a function or field that PTL does not know"
_LARGEST = 1 << 20


def _is_public(name: str) -> bool:
    return name in _PUBLIC or is_pbs_word(name)


class _Rewriter:
    """Renames the words of one hook, and notes what it must know to vouch for the result."""

    def __init__(self, values: Values) -> None:
        self._values, self._names = values, values.names
        #: The words in text that have been renamed, other than in messages.
        self.renamed: set[str] = set()

    def identifier(self, name: str) -> str:
        return name if _is_public(name) else self._names.pseudonym(name)

    def _word(self, word: str, whole: str, message: bool) -> str:
        number = re.fullmatch(AMOUNT, word, re.ASCII | re.IGNORECASE)
        if number or len(word) == 1 or word in _IN_TEXT or is_pbs_word(word):
            in_passing = number and len(word) < _NAME_DIGITS and word != whole
            if word not in self._names.named or in_passing:
                return word
            if not message:
                raise Unsafe("a word in it is a name, and also a number or one of PBS's words")
        if not message:
            self.renamed.add(word)
        if self._values.is_resource(word):
            return self._values.resource(word)
        return self._names.pseudonym(word.lower() if word.lower() in self._names.hosts else word)

    def text(self, text: str, message: bool = False) -> str:
        def one(found: re.Match[str]) -> str:
            if address := found["address"]:
                is_whole = IPV4.fullmatch(address)
                return self._names.address(address) if is_whole else self._names.label(address)
            if found["form"]:
                return f"%{self.text(found['key'] or '', message=True)}{found['form']}"
            if (field := found["field"]) is not None:
                field = self.identifier(field) if field.isidentifier() else field
                return f"{{{field}{found['spec']}}}"
            return self._word(found["word"], text, message)

        return _PIECE.sub(one, text)

    def constant(self, value: Any, message: bool = False) -> Any:
        if isinstance(value, str):
            return self.text(value, message)
        if isinstance(value, bytes):
            return encode(self.text(decode(value), message))
        if isinstance(value, dict):
            return {self.text(key): self.constant(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.constant(each) for each in value]
        if type(value) is int and value >= 10 ** (_NAME_DIGITS - 1):
            self._word(str(value), str(value), message=False)
        return value

    def key(self, value: Any) -> Any:
        """Rename a constant without noting its words."""
        return _Rewriter(self._values).constant(value)


def _called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _in_messages(tree: ast.AST) -> set[ast.AST]:
    """Return the parts of what is only shown to people: not the keys looked up on the way."""
    found: set[ast.AST] = set()
    waiting: list[ast.AST] = [
        each
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and _called(node) in _MESSAGES
        for each in node.args
    ]
    while waiting:
        found.add(node := waiting.pop())
        if isinstance(node, ast.BinOp | ast.JoinedStr | ast.Tuple):
            waiting += ast.iter_child_nodes(node)
        elif isinstance(node, ast.Call) and _called(node) == "format":
            waiting.append(getattr(node.func, "value", node.func))
    return found


def _searched(node: ast.AST) -> list[ast.expr]:
    """Return what this expression may look for inside a name."""
    if isinstance(node, ast.Call) and _called(node) in _SEARCHES:
        return node.args[:1]
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
        listed = isinstance(node.comparators[0], ast.List | ast.Tuple | ast.Set | ast.Dict)
        return [] if listed else [node.left]
    return []


def _works_on_parts(node: ast.AST) -> bool:
    builds = isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Add | ast.Mod)
    builds |= isinstance(node, ast.JoinedStr | ast.Slice) or _called(node) in ("format", "join")
    return builds or _called(node) in _IN_PARTS or bool(_searched(node))


#: The fields of syntax that hold an identifier.
_IDENTIFIERS = ("id", "attr", "arg", "name", "asname")


def _vet_syntax(node: ast.AST) -> None:
    if isinstance(node, ast.Import | ast.ImportFrom):
        modules = [getattr(node, "module", None) or each.name for each in node.names]
        if "re" in modules:
            raise Unsafe("it uses regular expressions, which would not match pseudonyms")
        if not _MODULES.issuperset(modules) or getattr(node, "level", False):
            raise Unsafe("it imports a module that may depend on names")
        if not all(each.name == "*" or _is_public(each.name) for each in node.names):
            raise Unsafe(_UNKNOWN)
    if type(node).__name__.startswith(("Match", "Template", "Type")):
        raise Unsafe("it uses syntax that is newer than Python 3.9")
    if isinstance(node, ast.Call) and _called(node) == "dict" and node.keywords:
        raise Unsafe("it makes keys out of identifiers")
    if isinstance(node, ast.Name) and node.id in _REFLECTIVE:
        raise Unsafe("it runs text as code, or looks up variables by name")


def _vet(tree: ast.AST, values: Values) -> None:
    """Refuse a script in which a renamed identifier might no longer find what it did."""
    nodes = list(ast.walk(tree))
    for node in nodes:
        _vet_syntax(node)

    def defined(within: Iterable[ast.AST]) -> set[str | None]:
        stores = (x for x in within if not isinstance(getattr(x, "ctx", None), ast.Load))
        own = (x for x in stores if not isinstance(x, ast.keyword))
        return {getattr(x, field, None) for x in own for field in _IDENTIFIERS}

    classes = (node for node in nodes if isinstance(node, ast.ClassDef))
    variables, members = defined(nodes), defined(x for each in classes for x in ast.walk(each))
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    for node in nodes:
        if isinstance(node, ast.Name):
            known = node.id in variables or _is_public(node.id)
        elif isinstance(node, ast.Attribute) and values.is_resource(node.attr):
            kept = node.attr if _is_public(node.attr) else values.names.pseudonym(node.attr)
            known = values.resource(node.attr) == kept
        elif isinstance(node, ast.Attribute):
            known = node.attr in members or _is_public(node.attr)
        elif isinstance(node, ast.Call) and _called(node) != "format":
            given = filter(None, (each.arg for each in node.keywords))
            known = all(name in parameters or _is_public(name) for name in given)
        else:
            continue
        if not known:
            raise Unsafe(_UNKNOWN)


def _rewrite(tree: ast.AST, rewriter: _Rewriter, messages: set[ast.AST]) -> None:
    formats = {
        part
        for node in ast.walk(tree)
        if isinstance(node, ast.FormattedValue) and node.format_spec
        for part in ast.walk(node.format_spec)
        if isinstance(part, ast.Constant) and re.fullmatch(r"[\d.,<>^+ ]*[a-z%]?", str(part.value))
    }
    remarks = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    # In ``job.Resource_List["gpu"]`` the word is matched whole, whatever else the script does.
    keys = {
        node.slice
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript)
        and attributes.type_of(getattr(node.value, "attr", "")) == "resources"
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node in keys:
            node.value = rewriter.key(node.value)
        elif isinstance(node, ast.Constant) and node not in formats:
            node.value = "" if node in remarks else rewriter.constant(node.value, node in messages)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [*map(rewriter.identifier, node.names)]
        for field in ("asname",) if isinstance(node, ast.alias) else _IDENTIFIERS:
            if isinstance(name := getattr(node, field, None), str):
                setattr(node, field, rewriter.identifier(name))


def rewrite_hook(values: Values, script: bytes, config: bytes) -> tuple[bytes, bytes]:
    """Return a hook's script and configuration, once all names are known. Raises ``Unsafe``."""
    if len(script) + len(config) > _LARGEST:
        raise Unsafe("it is larger than 1 MB")
    try:
        settings = json.loads(config) if config.strip() else None
    except (ValueError, RecursionError):
        raise Unsafe("its configuration is not JSON") from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError):
        raise Unsafe("it is not Python 3") from None
    _vet(tree, values)
    messages, nodes = _in_messages(tree), list(ast.walk(tree))
    names = set(values.names.named)
    if any(getattr(node, "attr", "") in ("Job_Name", "reserve_name") for node in nodes):
        names |= values.names.jobs
    sought = {
        word
        for node in nodes
        for part in (part for each in _searched(node) for part in ast.walk(each))
        if isinstance(part, ast.Constant) and isinstance(part.value, str)
        for word in WORD.findall(part.value)
    }
    rewriter = _Rewriter(values)
    _rewrite(tree, rewriter, messages)
    settings = rewriter.constant(settings)
    if any(_works_on_parts(node) for node in nodes if node not in messages):
        loosely = {word.lower(): word for word in rewriter.renamed}
        for name in names:
            parts = [word for word in sought if word in name]
            parts += [word for lower, word in loosely.items() if lower in name.lower()]
            if set(parts) - {name}:
                raise Unsafe("it may work on parts of names, which pseudonyms do not keep")
    made = encode(json.dumps(settings, indent=4) + "\n") if config.strip() else b""
    return encode(ast.unparse(tree) + "\n") if script else b"", made
