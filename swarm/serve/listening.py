"""Running a served team on uvicorn, until SIGTERM or Ctrl-C."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from swarm.serve.application import App
from swarm.serve.gate import is_loopback
from swarm_budgets import SwarmError

_YOUNG_OBJECTS = 10_000  # between collections; most of those that a turn makes are gone by then


class _Server(uvicorn.Server):
    def __init__(self, served: App, on_ready: Callable[[], None]) -> None:
        seconds = served.limits.stream_seconds
        super().__init__(uvicorn.Config(served, log_config=None, ws="none", timeout_graceful_shutdown=int(seconds)))
        self._served = served
        self._on_ready = on_ready
        self._is_hurried = False

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn tells an app only once its streams have ended, and these end only when their runs do."""
        closing = asyncio.create_task(self._served.close())
        await super().shutdown(sockets)
        if not self.force_exit:
            await closing

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second Ctrl-C interrupts the runs in order. Only a third is left to uvicorn, which drops everything."""
        if self.should_exit and sig == signal.SIGINT and not self._is_hurried:
            self._is_hurried = True
            asyncio.get_running_loop().call_soon_threadsafe(self._served.runs.driver.interrupt)
        else:
            super().handle_exit(sig, frame)


def listen(served: App, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """`on_ready` is given the server's address."""
    if not is_loopback(host) and served.authenticate is None:
        raise SwarmError(
            f"--host {host} would let other machines run this team. "
            "Set SWARM_TOKEN or --token, or serve an app that has authenticate=."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SwarmError(f"Cannot listen on {host}, port {port}: {error}. Try another --port.") from None
    name = f"[{host}]" if ":" in host else host
    address = f"http://{name}:{listening.getsockname()[1]}"
    # After an orderly shutdown, uvicorn raises the signal again for the handler that it found.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    gc.freeze()  # or else every full collection goes over all that was imported
    gc.set_threshold(_YOUNG_OBJECTS)
    with listening:
        _Server(served, lambda: on_ready(address)).run([listening])
