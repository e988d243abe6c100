"""What jobs, reservations, queues, hooks and daemons have in common: attributes."""

import logging
import time
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from ptl.lib.cluster.current import get_host
from ptl.lib.formats.batchutils import BatchUtils
from ptl.lib.shell.dshutils import DshUtils


class PBSObject:
    """A named set of attributes.

    ``attributes`` holds the defaults overlaid with ``custom_attrs``, which the caller set.
    """

    logger = logging.getLogger(__name__)
    utils = BatchUtils()
    #: The defaults of every wait, and whether ``status`` updates the objects that it reads.
    ptl_conf: ClassVar[dict[str, Any]] = {
        "max_attempts": 180,
        "attempt_interval": 0.5,
        "update_attributes": True,
    }

    def __init__(
        self,
        name: str | None,
        attrs: Mapping[str, Any] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.du = DshUtils()
        self.platform = get_host().platform
        self.ctime = time.time()
        self.dflt_attributes = dict(defaults or {})
        self.attributes: dict[str, Any] = OrderedDict(self.dflt_attributes)
        self.custom_attrs: dict[str, Any] = {}
        PBSObject.set_attributes(self, attrs)

    @classmethod
    def set_max_attempts(cls, val: int | str) -> None:
        """Set how many attempts a wait makes by default."""
        cls.ptl_conf["max_attempts"] = int(val)

    @classmethod
    def set_attempt_interval(cls, val: float | str) -> None:
        """Set the default number of seconds between attempts."""
        cls.ptl_conf["attempt_interval"] = float(val)

    @classmethod
    def set_update_attributes(cls, val: object) -> None:
        """Set whether ``status`` copies what it reads into the objects that it describes."""
        cls.ptl_conf["update_attributes"] = str(val).lower() in ("1", "true", "t", "yes", "y")

    def set_attributes(self, a: Mapping[str, Any] | Iterable[Any] | None = None) -> None:
        """Add these attributes, given as a mapping or as pairs, to those already set."""
        added = dict(a or {})
        self.attributes.update(added)
        self.custom_attrs.update(added)

    def unset_attributes(self, attrl: Iterable[str] | str = ()) -> None:
        """Remove these attributes, defaults included."""
        for name in [attrl] if isinstance(attrl, str) else list(attrl):
            self.attributes.pop(name, None)
            self.custom_attrs.pop(name, None)

    # Hidden from type checkers, which would otherwise take any name for a field.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Give an attribute as a field: ``job.exec_vnode``, or ``job.Resource_List["mem"]``."""
            attributes = vars(self).get("attributes", {})
            if name in attributes:
                return attributes[name]
            parts = ((key.partition("."), value) for key, value in attributes.items())
            if family := {rest: value for (first, _, rest), value in parts if first == name}:
                return family
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __str__(self) -> str:
        rows = (f"    {name} = {value}" for name, value in sorted(self.attributes.items()))
        return "\n".join([f"{type(self).__name__}: {self.name}", *rows])
