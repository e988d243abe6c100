"""The process that holds a sandbox's state and does its daemons' work.

It makes the sandbox's folder, prints its path when the cluster is ready, and serves commands until
its standard input closes. Then it kills every process that it started and deletes the folder.
"""

import asyncio
import contextlib
import ctypes
import gc
import json
import os
import signal
import sys
import tempfile

import psutil

from ptl.lib.core.hostnames import short_name
from ptl.sandbox import client, daemons, install
from ptl.sandbox.commands import catalogue
from ptl.sandbox.commands.call import Call, receive
from ptl.sandbox.layout import Layout, Shape
from ptl.sandbox.model import children
from ptl.sandbox.model.world import World
from ptl.sandbox.sched import cycle
from ptl.sandbox.server import nodes

_PR_SET_CHILD_SUBREAPER = 36


async def _serve(layout: Layout) -> None:
    loop = asyncio.get_running_loop()
    world = World(layout)
    over = asyncio.Event()
    loop.set_exception_handler(
        lambda _, context: context.get("exception") and world.record(context["exception"])
    )
    loop.add_signal_handler(signal.SIGCHLD, children.reap)
    # Many children may end at once, and one SIGCHLD does for all.
    signal.set_wakeup_fd(signal.set_wakeup_fd(-1), warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, over.set)
    loop.add_reader(sys.stdin, over.set)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                call = Call(world, await receive(reader), reader, writer)
                children.reap()
                call.flush(("exit", await catalogue.run(call)))
                await writer.drain()

    path = client.socket_path(os.open(layout.root, os.O_PATH))
    await asyncio.start_unix_server(answer, path, backlog=1024)
    for mom in world.moms.values():
        nodes.add(world, short_name(mom.host), mom)
    for daemon in world.daemons:
        await daemons.start(world, daemon)
    world.background(cycle.serve(world))
    gc.freeze()
    print(layout.root, flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    await over.wait()


def _kill_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(ChildProcessError):
            os.wait()


def main(description: str) -> None:
    fields = json.loads(description)
    # Orphans, such as what a job leaves running, become this process's children.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    layout = Layout(os.path.realpath(tempfile.mkdtemp(prefix="ptl-sandbox-")))
    try:
        os.umask(0o022)
        os.chdir(layout.root)
        install.install(layout, Shape(**fields))
        asyncio.new_event_loop().run_until_complete(_serve(layout))
    finally:
        _kill_descendants()
        install.remove(layout)
    os._exit(0)
