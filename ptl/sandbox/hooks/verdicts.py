"""What each daemon logs of how a hook ended, and what it then tells whoever asked."""

from ptl.sandbox.hooks import script
from ptl.sandbox.hooks.link import Event, Outcome
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code
from ptl.sandbox.model.objects import Daemon, Hook

_MOST_MESSAGE = 3170


def _failure(hook: Hook, event: Event, outcome: Outcome) -> str:
    if outcome.alarm:
        return f"alarm call while running {event.name} hook '{hook.name}', request rejected"
    return f"{event.name} hook '{hook.name}' encountered an exception, request rejected"


def log_exception(daemon: Daemon, hook: Hook, event: Event, outcome: Outcome) -> None:
    """Log what the interpreter itself says of an exception."""
    interrupted = "Python script received a KeyboardInterrupt"
    cause = interrupted if outcome.alarm else "Error evaluating Python script"
    for part in filter(None, outcome.error):
        text = f"PBS server internal error (15011) in {cause}, {part}"
        script.log(daemon, logs.ERROR, "Svr", None, text)
    if outcome.error and event.on_mom:
        script.log(daemon, logs.DEBUG2, "Hook", hook.name, _failure(hook, event, outcome))


def explain(daemon: Daemon, hook: Hook, event: Event, outcome: Outcome) -> None:
    """Log a hook's failure or refusal, and settle the message that the requester gets."""
    if outcome.accepted:
        outcome.message = None
        return
    log, failed = daemon.log, outcome.alarm or outcome.error
    level = logs.DEBUG2 if event.on_mom or failed else logs.DEBUG3
    about = (level, "Hook", hook.name)
    if event.on_mom and event.job:
        about = (logs.JOB, "Job", str(event.job["id"]))
    rejected = f"{event.name} request rejected by '{hook.name}'"
    if failed:
        what = "got an alarm call" if outcome.alarm else "encountered an exception"
        outcome.message = (
            f"request rejected as filter hook '{hook.name}' {what}. Please inform Admin"
        )
        if event.name == "exechost_periodic":
            line = f"Non-zero exit status {254 - outcome.alarm} encountered for periodic hook"
            log.write(*about, line)
        else:
            log.write(*about, _failure(hook, event, outcome))
        if event.name in ("execjob_end", "exechost_periodic"):
            log.write(level, "Hook", hook.name, rejected)
    else:
        log.write(level, "Hook", hook.name, rejected)
        if message := (outcome.message or "")[:_MOST_MESSAGE]:
            log.write(*about, message)
        outcome.message = message or rejected
    if event.name == "periodic":
        log.write(Code.HOOK.value[0], "Hook", "run_periodic_hook", outcome.message)
        for line in ("Hook got rejected", rejected):
            log.write(logs.DEBUG2, "Hook", hook.name, line)
