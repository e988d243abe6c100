"""Queues, hooks, resources, and the entities that limits apply to."""

from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.core import ifl
from ptl.lib.core.constants import QUEUE
from ptl.lib.objects.base import PBSObject

_DEFAULT_QUEUE = {ifl.ATTR_qtype: "Execution", ifl.ATTR_enable: "True", ifl.ATTR_start: "True"}
_KEPT_BY_SERVER = {"id", ifl.ATTR_count, ifl.ATTR_total, ifl.ATTR_rescassn, ifl.ATTR_HasNodes}


class _Managed(PBSObject):
    """Something that ``qmgr`` makes on ``server``."""

    def __init__(
        self, name: str | None = None, attrs: Mapping[str, Any] | None = None, server: Any = None
    ) -> None:
        super().__init__(name, attrs)
        self.server = server


class Hook(_Managed):
    """A hook's attributes."""


class Queue(_Managed):
    """A queue's attributes."""

    def revert_to_defaults(self) -> None:
        """Unset all that can be unset, and leave the queue enabled and started."""
        (found,) = self.server.status(QUEUE, id=self.name)
        kept = _KEPT_BY_SERVER | _DEFAULT_QUEUE.keys()
        if extra := [name for name in found if name.partition(".")[0] not in kept]:
            self.server.manager(ifl.MGR_CMD_UNSET, QUEUE, extra, id=self.name)
        self.server.manager(ifl.MGR_CMD_SET, QUEUE, _DEFAULT_QUEUE, id=self.name)
        self.unset_attributes(extra)
        self.attributes.update(_DEFAULT_QUEUE)


def _mirrored(attribute: str) -> Any:
    """Return a property that reads and writes one entry of ``attributes``."""
    return property(
        lambda self: self.attributes.get(attribute),
        lambda self, value: self.attributes.update({attribute: value}),
    )


class Resource(PBSObject):
    """A resource's definition."""

    type = _mirrored("type")
    flag = _mirrored("flag")

    def __init__(
        self, name: str | None = None, type: str | None = None, flag: str | None = None
    ) -> None:
        super().__init__(name)
        self.attributes.update(id=name, type=type, flag=flag)

    def set_name(self, name: str) -> None:
        """Rename the resource."""
        self.name = self.attributes["id"] = name

    def set_type(self, type: str | None) -> None:
        """Set the type, such as ``long``."""
        self.type = type

    def set_flag(self, flag: str | None) -> None:
        """Set the flags, such as ``nh``."""
        self.flag = flag

    def __str__(self) -> str:
        """The resource's line in ``resourcedef``."""
        given = (f"{key}={self.attributes[key]}" for key in ("type", "flag") if getattr(self, key))
        return " ".join([str(self.name), *given])


class Policy:
    """A rule that the server or scheduler applies."""


class Entity:
    """A user, group or project, with its limits and usage."""

    def __init__(self, etype: str | None = None, name: str | None = None) -> None:
        self.type = etype
        self.name = name
        self.limits: list[Limit] = []
        self.resource_usage: dict[Any, dict[Any, Any]] = {}
        self.fairshare_usage = 0

    def set_limit(self, limit: "Limit | None" = None) -> None:
        """Put a limit on the entity, once."""
        if limit is not None and limit not in self.limits:
            self.limits.append(limit)

    def set_resource_usage(
        self, container: Any = None, resource: str | None = None, usage: Any = None
    ) -> None:
        """Add to what the entity uses of a resource in a queue or server."""
        used = self.resource_usage.setdefault(container, {})
        used[resource] = used.get(resource, 0) + (usage or 0)

    def set_fairshare_usage(self, usage: int = 0) -> None:
        """Record the entity's fairshare usage."""
        self.fairshare_usage = usage

    def __repr__(self) -> str:
        return f"{self.type}:{self.name}"


class Limit(Policy):
    """A limit such as ``max_run_res.ncpus``, on one entity in one queue or server."""

    def __init__(
        self,
        limit_type: str | None = None,
        resource: str | None = None,
        entity_obj: Entity | None = None,
        value: Any = None,
        container: Any = None,
        container_id: str | None = None,
    ) -> None:
        self.set_limit_type(limit_type)
        self.set_container(container, container_id)
        self.resource = resource
        self.entity = entity_obj
        self.value = value

    def set_container(self, container: Any, container_id: str | None) -> None:
        """Say which kind of object, and which one, holds the limit."""
        self.container = container
        self.container_id = container_id

    def set_limit_type(self, t: str | None) -> None:
        """Name the attribute that holds the limit."""
        self.limit_type = t
        self.soft_limit = "_soft" in (t or "")
        self.hard_limit = not self.soft_limit

    def set_resource(self, resource: str | None) -> None:
        """Name the resource that is limited."""
        self.resource = resource

    def set_value(self, value: Any) -> None:
        """Set the amount."""
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Limit) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.limit_type, self.resource, self.container_id))

    def __repr__(self) -> str:
        name = ".".join(filter(None, (self.limit_type, self.resource)))
        return f"{self.container_id}: {name} = [{self.entity}={self.value}]"


class EquivClass(PBSObject):
    """Objects that agree in ``attributes``."""

    def __init__(
        self,
        name: Any,
        attributes: Mapping[str, Any] | None = None,
        entities: Iterable[Any] = (),
    ) -> None:
        super().__init__(name, attributes)
        self.entities = list(entities)

    def add_entity(self, entity: Any) -> None:
        """Add a member, once."""
        if entity not in self.entities:
            self.entities.append(entity)

    def show(self, showobj: bool = False) -> str:
        """Print and return the class's name and size, or with ``showobj`` its members."""
        name = " && ".join(map(str, self.name)) if isinstance(self.name, tuple) else self.name
        text = f"{name}: {self.entities if showobj else len(self.entities)}"
        print(text)
        return text

    def __str__(self) -> str:
        return f"{len(self.entities)}:" + ":".join(f"{k}={v}" for k, v in self.attributes.items())
