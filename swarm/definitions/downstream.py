"""Limits on a service that every run in the process shares: concurrency, rate, waiting and a circuit breaker."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from swarm.calling.places import Places
from swarm.errors import ModelError, ToolError
from swarm_budgets import SwarmError


class Refused(SwarmError):
    """The downstream's limits kept a call from being made."""


class Downstream:
    """Pass one to any tools and models that share a service.

    At most `concurrency` calls run at once and `rate` begin per second; a call that would wait more than `wait`
    seconds is refused. After `failures` faults in a row, all are refused for `cooldown` seconds, then one is tried.
    """

    def __init__(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: float | None = None,
        wait: float = 10.0,
        failures: int | None = None,
        cooldown: float = 30.0,
    ) -> None:
        positive = {"concurrency": concurrency, "rate": rate, "failures": failures, "cooldown": cooldown}
        for option, value in positive.items():
            if value is not None and not (isinstance(value, int | float) and value > 0):
                raise SwarmError(f"Downstream {name!r}: {option}={value!r}. Give a number above zero.")
        if not (isinstance(wait, int | float) and 0 <= wait < math.inf):
            raise SwarmError(f"Downstream {name!r}: wait={wait!r}. Give seconds, zero or more.")
        self.name = name
        self._wait = wait
        self._cooldown = cooldown
        self._failures = failures or math.inf
        self._interval = 1 / rate if rate else 0
        self._places = Places(concurrency or math.inf)
        self._lock = threading.Lock()  # runs may be on different event loops
        self._faults = 0
        self._next_start = self._open_until = 0.0

    @asynccontextmanager
    async def admit(
        self, *, until: Callable[[Callable[[], None]], None] | None = None, unless: tuple[type[Exception], ...] = ()
    ) -> AsyncIterator[None]:
        """Wait for a place, or raise `Refused`. An exception in the block counts as a fault unless it is a plain no.

        A call may outlast the block, as a thread does after a timeout. `until` is then given the function that frees
        the place. Exceptions of the kinds in `unless` say nothing about the service.
        """
        give_up = time.monotonic() + self._wait
        self._check_circuit(probe=False)
        if not await self._places.take(self._wait):
            raise Refused(f"{self.name} is busy, and no place came free in {self._wait:g} s")
        try:
            await asyncio.sleep(self._book_start(give_up))
            self._check_circuit(probe=True)
            try:
                yield
            except unless:
                raise
            except Exception as error:
                self._record(fault=not _is_a_plain_no(error))
                raise
            self._record(fault=False)
        finally:
            if until:
                until(self._places.give_back)
            else:
                self._places.give_back()

    def _check_circuit(self, *, probe: bool) -> None:
        with self._lock:
            if self._faults >= self._failures:
                if (left := self._open_until - time.monotonic()) > 0:
                    raise Refused(
                        f"{self.name} has failed {self._faults} times in a row, and is left alone for {left:.1f} s"
                    )
                if probe:
                    self._open_until = time.monotonic() + self._cooldown

    def _record(self, fault: bool) -> None:
        with self._lock:
            self._faults = self._faults + 1 if fault else 0
            self._open_until = time.monotonic() + self._cooldown

    def _book_start(self, give_up: float) -> float:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next_start)
            if start > max(now, give_up):
                raise Refused(f"{self.name} is at its rate limit for more than {self._wait:g} s")
            self._next_start = start + self._interval
            return start - now


def _is_a_plain_no(error: Exception) -> bool:
    return isinstance(error, ToolError) or (isinstance(error, ModelError) and error.retry_after is None)
