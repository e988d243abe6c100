"""``Client``: status, submission and deletion without starting a command.

Every method may decline, by returning None or False; the caller then runs the command.
"""

import contextlib
import itertools
import logging
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence

from ptl.lib.cluster.client.libpbs import qsub
from ptl.lib.cluster.client.libpbs.channel import BridgeError, Channel
from ptl.lib.cluster.client.libpbs.listings import LISTINGS
from ptl.lib.core import ifl
from ptl.lib.core.constants import JOB, RSC, SCHED, SERVER
from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.log import INFOCLI2
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT, Host, Result

logger = logging.getLogger(__name__)

# A test user's bridge leaves soon, as tests look for that user's leftover processes. PTL's own
# leaves long before the server would log its connection as idle.
_OWN_IDLE_SECONDS = 120
_GUEST_IDLE_SECONDS = 2

#: This many jobs of a run of submissions go through qsub, which ordinary tests thus always use.
BURST = 20
_BURST_GAP_SECONDS = 1
_DELETE_BATCH = 100
_DELETE_SECONDS = 120

_UNKNOWN_JOB, _PROTOCOL_ERROR, _FINISHED_JOB = 15001, 15031, 15139
_UNKNOWN_ATTRIBUTE = (15002, 15063)
#: What qstat says of a job that is not there, which is how every wait for a job's end ends.
_MISSING_JOB = {
    _UNKNOWN_JOB: b"qstat: %(text)b %(id)b\n",
    _FINISHED_JOB: b"qstat: %(id)b %(text)b, use -x or -H to obtain historical job information\n",
}
_QSUB_VARIABLES = ("PBS_DPREFIX", "PBS_SHELL")


def open_client(
    host: Host, conf: Mapping[str, str], conf_file: str, server: str | None
) -> "Client | None":
    """Return a client that acts like commands on ``host``, or None if there can be none.

    It needs the local host, a ``libpbs.so``, and ``server`` to be the default one of ``conf``.
    """
    library = os.path.join(conf.get("PBS_EXEC", ""), "lib", "libpbs.so")
    keys = ("PBS_SERVER", "PBS_SERVER_HOST_NAME")
    defaults = {_short(conf[key]) for key in keys if key in conf}
    if host.is_local and os.path.isfile(library) and (not server or _short(server) in defaults):
        return Client(host, library, conf["PBS_EXEC"], conf_file)
    return None


def _short(name: str) -> str:
    return short_name(name.partition(":")[0]).lower()


def _exit_status(code: int) -> int:
    return code & 0xFF


class Client:
    """Asks the default server of one ``pbs.conf``, through one bridge process for each user."""

    def __init__(self, host: Host, library: str, pbs_exec: str, conf_file: str) -> None:
        self._host = host
        self._library = library
        self._qsub = os.path.join(pbs_exec, "bin", "qsub")
        self._conf_file = conf_file
        self._channels: dict[str, Channel] = {}
        self._burst = 0
        self._last_submit = 0.0

    def close(self) -> None:
        """End the bridges. The client stays usable."""
        for channel in list(self._channels.values()):
            channel.close()

    def _channel(self, user: object) -> Channel:
        name = str(user or self._host.login)
        if name not in self._channels:
            idle = _OWN_IDLE_SECONDS if self._is_own(name) else _GUEST_IDLE_SECONDS
            channel = Channel(self._host, self._library, self._conf_file, name, idle)
            self._channels.setdefault(name, channel)
        return self._channels[name]

    def _is_own(self, user: str) -> bool:
        return user in (self._host.login, ROOT)

    # Status.

    def listing(
        self,
        kind: int,
        id: str | None = None,
        extend: str | None = None,
        names: Iterable[str] | None = None,
        user: object = None,
    ) -> Result | None:
        """Return the command's result, unwrapped: a listing, or its words for a missing job.

        With ``names``, other attributes may be left out.
        """
        listing = LISTINGS.get(kind)
        if not listing or (id and (kind == SERVER or not re.fullmatch(listing.ids, id, re.ASCII))):
            return None
        if extend and (kind != JOB or set(extend) - set("xt")):
            return None
        logger.debug("libpbs: %s %s", listing.function, id or "")
        wanted = {name.partition(".")[0].lower(): None for name in names or () if name != "id"}
        channel = self._channel(user)
        try:
            with channel.reserved():
                target = encode(id or "")
                if id and listing.numbered and not (target := channel.call("full_id", target)):
                    return None
                options = (encode(extend) if extend else listing.extend, listing.shown)
                selection = list(map(encode, wanted)) if listing.selective else []
                reply = channel.call("status", listing.function, target, selection, *options)
                if selection and reply and reply[0] in _UNKNOWN_ATTRIBUTE:
                    reply = channel.call("status", listing.function, target, [], *options)
        except BridgeError:
            return None
        if not reply:
            return None
        code, text, objects = reply
        if code:
            if kind != JOB or code not in _MISSING_JOB or not text:
                return None
            words = _MISSING_JOB[code] % {b"id": target, b"text": text}
            return Result(_exit_status(code), b"", words)
        objects = _listed(kind, target, objects)
        if not objects and (id or not listing.may_be_empty):
            return None
        output = listing.render(objects)
        return None if output is None else Result(0, output, b"")

    # Submission.

    def submit(
        self,
        user: object,
        argv: Sequence[str],
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes | None = None,
        *,
        eager: bool = False,
    ) -> str | None:
        """Submit as ``qsub`` with these arguments would; return the id, or None with nothing sent.

        Unless ``eager``, only a long run of submissions is taken on. A job that the server refuses
        raises ``PbsSubmitError`` with ``qsub``'s words: sending it again would run hooks twice.
        """
        in_burst = time.monotonic() - self._last_submit < _BURST_GAP_SECONDS
        self._burst = self._burst + 1 if in_burst else 1
        try:
            if self._burst <= BURST and not eager:
                return None
            request = qsub.parse(argv)
            env = {**(env or {}), "PBS_CONF_FILE": self._conf_file}
            if not request or any(name in env or name in os.environ for name in _QSUB_VARIABLES):
                return None
            channel = self._channel(user)
            with channel.reserved():
                return self._submit(channel, request, user, argv, cwd, env, stdin or b"")
        except BridgeError:
            return None
        finally:
            self._last_submit = time.monotonic()

    def _submit(
        self,
        channel: Channel,
        request: qsub.Request,
        user: object,
        argv: Sequence[str],
        cwd: str | None,
        env: Mapping[str, str],
        stdin: bytes,
    ) -> str | None:
        folder = cwd or os.getcwd()
        script = stdin if request.script == "-" else None
        if request.script not in (None, "-"):
            script = channel.call("read_script", encode(os.path.join(folder, str(request.script))))
        if request.script and (script is None or not qsub.is_plain_script(script)):
            return None
        if _value(channel, "pbs_statserver", "", "default_qsub_arguments") != b"":
            return None
        # The PBS_O_ variables depend on sudo's rules and PBS's version, so qsub shows them once.
        surroundings = (folder, *sorted(env.items()))
        if not (variables := channel.memo.get(surroundings)):
            done = self._host.run(
                [self._qsub, *argv],
                user=str(user or self._host.login),
                stdin=stdin,
                cwd=cwd,
                env=env,
            )
            if done.rc or not done.out:
                raise PbsSubmitError(rc=done.rc, rv=None, msg=done.err)
            with contextlib.suppress(BridgeError):
                sent = _value(channel, "pbs_statjob", done.out[0], ifl.ATTR_v)
                channel.memo[surroundings] = qsub.origin_variables(sent or b"")
            return done.out[0]
        logger.log(INFOCLI2, "libpbs: pbs_submit %s", " ".join(argv))
        attributes = [*request.attributes, (encode(ifl.ATTR_v), None, variables)]
        try:
            reply = channel.call("submit", attributes, script, encode(request.queue))
        except BridgeError:
            reply = _PROTOCOL_ERROR, b"libpbs ended in mid-request; the job may have been queued"
        if not reply:
            return None
        code, text = reply
        if code:
            lines = decode(b"qsub: " + text).splitlines()
            raise PbsSubmitError(rc=_exit_status(code), rv=None, msg=lines)
        return decode(text)

    # Deletion.

    def delete_jobs(
        self, ids: Iterable[str], extend: str | None = None, user: object = None
    ) -> bool:
        """Ask for jobs to be deleted, by their full ids; return whether the server heard of all.

        It may have refused some. ``extend`` is IFL's: ``force``, ``nomailforcedeletehist``, ...
        """
        channel = self._channel(user)
        jobs, words = list(map(encode, ids)), encode(extend or "")
        try:
            with channel.reserved():
                return all(
                    channel.call(
                        "delete", jobs[n : n + _DELETE_BATCH], words, timeout=_DELETE_SECONDS
                    )
                    for n in range(0, len(jobs), _DELETE_BATCH)
                )
        except BridgeError:
            return False


def _value(channel: Channel, function: str, id: str, name: str) -> bytes | None:
    """Return one attribute of one object: empty if it is unset, None on an error."""
    reply = channel.call("status", function, encode(id), [encode(name)], None, {})
    return reply[2][0].partition(b" = ")[2] if reply and reply[2] else None


def _listed(kind: int, id: bytes, objects: list[bytes]) -> list[bytes]:
    """Return those of the server's objects that qmgr lists."""
    if kind == SCHED and id:
        return [item for item in objects if item.partition(b"\0")[0] == id]
    if kind == RSC and not id:  # The built-in resources end with the one named "unknown".
        rest = itertools.dropwhile(lambda item: not item.startswith(b"|unknown|\0"), objects)
        return list(rest)[1:]
    return objects
