"""A program for PBS's own Python, which may be 3.6: what hooks need that this host lacks.

It reads scripts, by name, as JSON; and answers likewise.
"""

import ast
import importlib.util
import json
import os
import re
import sys
from typing import Any

_NETWORK = re.compile(
    r"(urllib\.request|urllib[23]|http\.client|httplib|httpx|requests|smtplib|ftplib|xmlrpc|ldap3?"
    r"|paramiko|psycopg2?|pymysql|MySQLdb|mysql|pymongo|redis|pika|kafka"
    r"|socket\.(socket|create_connection))\b"
)
_COMMAND = re.compile(
    r"(?:^|[|;&]\s*)(?:/\S*/)?(curl|wget|ssh|scp|sendmail|mailx?|ldapsearch)(?:\s|$)"
)
_RUNNERS = re.compile(r"subprocess|os\.(system|popen)")
_PATH = re.compile(r"/(?!tmp/|proc/|sys/|dev/)[\w.-]+/[\w./-]+$")
_HOOKS_OWN = ("pbs", "_pbs_v1", "_pbs_ifl", "pbs_ifl", "__future__")


def _imported(node: Any, guarded: bool = False) -> Any:
    """Yield each name that is imported, and whether a failure of that is caught."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, guarded) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield from ((f"{node.module}.{alias.name}", guarded) for alias in node.names)
    # A hook's whole body is often in a try that rejects the job; that is no guard.
    caught = [ast.dump(each.type) for each in getattr(node, "handlers", ()) if each.type]
    guards = any("ImportError" in each or "ModuleNotFound" in each for each in caught)
    for child in ast.iter_child_nodes(node):
        yield from _imported(child, guarded or guards)


def needs(script: str) -> Any:
    """Return why a script cannot work here, and the absent files that it names."""
    try:
        tree = ast.parse(script.encode("utf-8", "surrogateescape"))
    except (SyntaxError, ValueError) as error:
        version = ".".join(map(str, sys.version_info[:2]))
        return {"obstacles": [f"it is not Python {version}: {error}"], "paths": []}
    imported = list(_imported(tree))
    nodes: Any = list(ast.walk(tree))
    used = [name for name, _ in imported]
    used += [
        f"{n.value.id}.{n.attr}" for n in nodes if hasattr(n, "attr") and hasattr(n.value, "id")
    ]
    texts = [vars(node).get("value", vars(node).get("s")) for node in nodes]
    texts = [text for text in texts if isinstance(text, str) and "\0" not in text]
    reaching = {match.group(1) for match in map(_NETWORK.match, used) if match}
    if any(map(_RUNNERS.match, used)):
        reaching |= {match.group(1) for match in map(_COMMAND.search, texts) if match}
    required = {name.partition(".")[0] for name, guarded in imported if not guarded}
    folders = [text for text in texts if text.startswith("/") and os.path.isdir(text)]
    missing = [name for name in sorted(required) if not _can_import(name, folders)]
    obstacles = [f"it needs the network ({', '.join(sorted(reaching))})"] * bool(reaching)
    obstacles += [f"PBS's Python here has no module {', '.join(missing)}"] * bool(missing)
    paths = {text for text in texts if _PATH.match(text) and not os.path.exists(text)}
    return {"obstacles": obstacles, "paths": sorted(paths)}


def _can_import(name: str, folders: Any) -> bool:
    """Return whether a module is on the path, or in a folder that the script may add to that."""
    files = (os.path.join(folder, name + end) for folder in folders for end in ("", ".py"))
    known = name in _HOOKS_OWN or name in sys.modules or any(map(os.path.exists, files))
    return known or importlib.util.find_spec(name) is not None


if __name__ == "__main__":
    json.dump({name: needs(script) for name, script in json.load(sys.stdin).items()}, sys.stdout)
