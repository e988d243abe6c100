"""``qenable``, ``qdisable``, ``qstart`` and ``qstop``."""

from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.model.errors import Refusal
from ptl.sandbox.server.admin import manage
from ptl.sandbox.server.admin.settings import Change

_SWITCHES = {
    "qenable": Change("enabled", "=", "TRUE"),
    "qdisable": Change("enabled", "=", "FALSE"),
    "qstart": Change("started", "=", "TRUE"),
    "qstop": Change("started", "=", "FALSE"),
}


async def switch_queue(call: Call) -> int:
    if not call.args:
        raise Exit(1, f"Usage: {call.name} [queue][@server] ...\n       {call.name} --version")
    result = 0
    for text in call.args:
        if (name := call.destination(text)) is None:
            call.complain(f"{call.name}: illegally formed destination: {text}")
            result = 1
            continue
        try:
            async with call.server(9) as who:
                for queue in [name] if name else list(call.world.queues):
                    manage.set_queue(call.world, who, queue, [_SWITCHES[call.name]])
        except Refusal as refusal:
            call.complain(f"{call.name}: {refusal.text} {text}")
            result = 2
    return result
