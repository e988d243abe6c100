"""The ``pbs`` module's lists of resources."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn

from ptl.sandbox.hooks.api import errors, rules, types
from ptl.sandbox.hooks.link import View, run, unchecked, unmodelled


def loaded(kind: Any, text: str) -> Any:
    """Return a value that comes from PBS. One that can't be read stays unset."""
    try:
        with unchecked():
            return kind(text) if text and text[0] != "@" else text
    except (TypeError, ValueError):
        return None


def _proper(name: str) -> str | None:
    return next((known for known in run.resources if known.lower() == name.lower()), None)


class pbs_resource:
    """One attribute's resources. An unset one reads as None.

    Those of the server's own objects all look unset until one is read or set by subscript.
    """

    __module__ = "pbs.v1._base_types"
    attributes: ClassVar[dict[str, None]] = {}
    _name: str
    _waiting: View
    _unknown: list[str]
    #: Those that PBS may have set, and the sandbox can't tell. ``*`` is all.
    _untold: list[str]
    _set: dict[str, None]
    _fixed: bool

    def __init__(self, name: str) -> None:
        vars(self).update(_name=name, _waiting={}, _unknown=[], _untold=[], _set={}, _fixed=False)

    def _load(self) -> None:
        for given, text in self._waiting.items():
            if text is None:
                self._untold.append(given)
            elif name := _proper(given):
                limit = self._name.endswith(("_res", "run_res_soft")) and text.startswith("[")
                vars(self)[name] = text if limit else loaded(run.resources[name], text)
            else:
                self._unknown.append(given)
                vars(self)[given] = text
        self._waiting.clear()

    def __getattr__(self, name: str) -> None:
        if name not in run.resources:
            raise AttributeError(f"'pbs_resource' object has no attribute '{name}'")
        if name in self._untold or "*" in self._untold:
            unmodelled(f"{self._name}.{name} in {run.event.name} hooks")

    def __setattr__(self, given: str, value: Any) -> None:
        if name := _proper(given):
            rules.check_target("pbs_resource", self._name, name, readonly=self._fixed)
            value = rules.converted("pbs_resource", name, run.resources[name], value)
        elif not run.event.on_mom:
            raise errors.UnsetResourceNameError(f"resource attribute '{given}' not found")
        elif given not in self._unknown:
            self._unknown.append(given)
        vars(self)[name or given] = value
        self._set[name or given] = None

    def __getitem__(self, name: str) -> Any:
        self._load()
        return getattr(self, name)

    def __setitem__(self, name: str, value: object) -> None:
        self._load()
        setattr(self, name, value)

    def __delitem__(self, name: str) -> NoReturn:
        raise AttributeError("__delitem__")

    def __delattr__(self, name: str) -> NoReturn:
        unmodelled("del on an attribute in a hook")

    def __contains__(self, name: str) -> bool:
        return hasattr(self, name)

    def keys(self) -> list[str]:
        return [name for name in run.resources if getattr(self, name) is not None]

    def __str__(self) -> str:
        if self._waiting and None not in self._waiting.values():
            return ",".join(f"{name}={text}" for name, text in self._waiting.items())
        self._load()
        held = ((name, getattr(self, name)) for name in [*self.keys(), *self._unknown])
        texts = ((name, str(value)) for name, value in held if value is not None)
        return ",".join(f'{n}="{t}"' if "," in t and '"' not in t else f"{n}={t}" for n, t in texts)


def resources_of(name: str, view: View, *, lazy: bool = False, fixed: bool = False) -> pbs_resource:
    made, start = pbs_resource(name), f"{name}."
    waiting = {key.removeprefix(start): view[key] for key in view if key.startswith(start)}
    vars(made).update(_waiting=waiting, _fixed=fixed)
    if not lazy:
        made["noop"]
    return made


class vchunk:
    __module__ = "pbs.v1._base_types"

    def __init__(self, achunk: str) -> None:
        if run.checking:
            unmodelled("a hook that makes an exec_vnode")
        self.vnode_name, *pairs = achunk.split(":")
        view: View = {f"Resource_List.{k}": v for k, _, v in (p.partition("=") for p in pairs)}
        self.chunk_resources = resources_of("Resource_List", view)


class exec_vnode(types.Text):
    __module__ = "pbs.v1._base_types"

    def __init__(self, value: str) -> None:
        super().__init__(value)
        self.chunks = [vchunk(share.strip("()")) for share in value.split("+")]
