"""What a suite has ``expect`` do between its attempts."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ptl.lib.core import constants as c
from ptl.lib.core import ifl

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

logger = logging.getLogger(__name__)

#: The name of the action that every server begins with.
KICK = "kicksched"


def start_cycle(server: "Server", obj_type: int, *args: Any, **kwargs: Any) -> None:
    """Start a scheduling cycle, unless scheduling is off."""
    if server.status(c.SERVER, "scheduling", level=logging.DEBUG)[0]["scheduling"] == "True":
        server.manager(ifl.MGR_CMD_SET, c.SERVER, {"scheduling": True}, level=logging.DEBUG)


class ExpectAction:
    """A function for ``expect`` to call, at each interval of a wait for objects of kind ``atype``.

    It gets the server, and the wait's ``obj_type``, ``attrib``, ``id``, ``op`` and ``attrop``.
    """

    def __init__(
        self,
        name: str | None = None,
        enabled: bool = True,
        atype: int | None = None,
        action: Callable[..., object] | None = None,
        level: int = logging.INFO,
    ) -> None:
        self.set_name(name, level)
        self.enabled, self.atype, self.action = enabled, atype, action

    def set_name(self, name: str | None, level: int = logging.INFO) -> None:
        """Name the action."""
        logger.log(level, "expect action: %s", name)
        self.name = name

    def set_enabled(self, enabled: bool) -> None:
        """Switch it on or off."""
        self.enabled = enabled

    def set_type(self, atype: int) -> None:
        """Set the kind of object, such as ``JOB``."""
        self.atype = atype

    def set_action(self, action: Callable[..., object]) -> None:
        """Set the function."""
        self.action = action


class ExpectActions:
    """A server's actions, which it holds as ``server.actions``."""

    def __init__(self, action: ExpectAction | None = None, level: int = logging.INFO) -> None:
        #: Each action, by name.
        self.actions: dict[Any, ExpectAction] = {}
        self.add_action(action, level=level)

    def add_action(
        self,
        action: ExpectAction | None = None,
        hostname: str | None = None,
        level: int = logging.INFO,
    ) -> None:
        """Add an action, in place of any of its name. ``hostname`` goes in the log."""
        if action:
            logger.log(level, "expect action: added %s %s", action.name, hostname or "")
            self.actions[action.name] = action

    def has_action(self, name: str) -> bool:
        """Tell whether there is an action of this name."""
        return name in self.actions

    def get_action(self, name: str) -> ExpectAction | None:
        """Return the action of this name."""
        return self.actions.get(name)

    def get_all_actions(self) -> list[ExpectAction]:
        """Return every action."""
        return list(self.actions.values())

    def get_actions_by_type(self, atype: int | None = None) -> list[ExpectAction]:
        """Return the actions for one kind of object."""
        return [each for each in self.actions.values() if each.atype == atype]

    def list_actions(self, level: int = logging.INFO) -> None:
        """Log the actions' names."""
        logger.log(level, "expect actions: %s", ", ".join(map(str, self.actions)))

    def enable_action(self, action: ExpectAction | None = None, name: str | None = None) -> None:
        """Switch on this action, or the one of this name."""
        (action or self.actions[name]).set_enabled(True)

    def disable_action(self, action: ExpectAction | None = None, name: str | None = None) -> None:
        """Switch off this action, or the one of this name."""
        (action or self.actions[name]).set_enabled(False)

    def enable_all_actions(self) -> None:
        """Switch every action on."""
        for action in self.actions.values():
            action.set_enabled(True)

    def disable_all_actions(self) -> None:
        """Switch every action off."""
        for action in self.actions.values():
            action.set_enabled(False)


class Turns:
    """The actions of one wait. It starts its own cycles, so ``start_cycle`` only allows those."""

    def __init__(self, actions: ExpectActions, cycles: bool, interval: float, *asked: Any) -> None:
        """``asked`` is what each function gets."""
        own = actions.get_actions_by_type(asked[1])
        wanted = [each.action for each in own if each.enabled and (cycles or each.name != KICK)]
        #: Whether the wait may start cycles.
        self.cycles = cycles and (asked[1] != c.JOB or start_cycle in wanted)
        self._functions = [each for each in wanted if each and each is not start_cycle]
        self._asked, self._interval, self._due = asked, interval, interval

    def take(self, waited: float) -> None:
        """Call the functions, if an interval has passed since they were last called."""
        if waited >= self._due:
            self._due = waited + self._interval
            for function in self._functions:
                function(*self._asked)
