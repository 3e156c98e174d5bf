"""Keeping a process's leases and holds alive, from a thread, which a busy event loop cannot hold up."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from swarm.errors import StoreError
from swarm.stores.protocol import Lease

_RENEW_SECONDS = 1.0
Held = Lease | str  # or the id of a hold


class Renewer:
    """Calls `renew` every second with all that is held. Its thread ends when nothing is."""

    def __init__(self, renew: Callable[[list[Held]], None]) -> None:
        self._renew = renew
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._held: set[Held] = set()
        self._idle = threading.Event()
        self._at_work = False

    def add(self, held: Iterable[Held]) -> None:
        if self._pid != os.getpid():  # a fork has neither the thread nor its parent's leases
            self._start_afresh()
        with self._lock:
            self._held.update(held)
            if self._held:
                self._idle.clear()
            if self._held and not self._at_work:
                self._at_work = True
                threading.Thread(target=self._work, name="swarm-lease", daemon=True).start()

    def remove(self, held: Iterable[Held]) -> None:
        with self._lock:
            self._held.difference_update(held)
            if not self._held:
                self._idle.set()

    def has(self, held: Held) -> bool:
        return held in self._held

    def _work(self) -> None:
        while True:
            self._idle.wait(_RENEW_SECONDS)
            with self._lock:
                held = list(self._held)
                if not held:
                    self._at_work = False
                    return
            with suppress(StoreError):  # the next append reports a broken store
                self._renew(held)
