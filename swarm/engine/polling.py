"""Waiting for a stored run, or an allowance, to change.

Another process may be what changes it, and a store tells nobody. So whoever waits looks again and again: soon at first,
since most waits are short, and then at a pace that a thousand waiting runs can keep.
"""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import suppress

LONGEST_PAUSE_SECONDS = 0.25
_FIRST_PAUSE_SECONDS = 0.002
_SLOWING = 1.5


class Polls:
    """`async for _ in Polls():` runs its body at once, and again after each pause.

    It ends by itself after `seconds`, or once `unless()` is true, so the loop's `else` is where to give up.
    `until` is for a change that this process will most likely make itself. It ends the polls the moment that it is set,
    so they begin with a pause, and at the slowest pace.
    """

    def __init__(
        self,
        seconds: float = math.inf,
        *,
        unless: Callable[[], bool] = lambda: False,
        until: asyncio.Event | None = None,
    ) -> None:
        self._give_up = time.monotonic() + seconds
        self._unless = unless
        self._until = until
        self._pause = LONGEST_PAUSE_SECONDS if until else None

    def hurry(self) -> None:
        """Something has changed, so more is likely to."""
        self._pause = _FIRST_PAUSE_SECONDS

    def __aiter__(self) -> "Polls":
        return self

    async def __anext__(self) -> None:
        if self._pause is None:
            self.hurry()
            return
        if time.monotonic() > self._give_up or self._unless():
            raise StopAsyncIteration
        pause = self._pause * random.uniform(0.5, 1)  # so that those who wait for the same thing spread out
        self._pause = min(LONGEST_PAUSE_SECONDS, self._pause * _SLOWING)
        if self._until is None:
            await asyncio.sleep(pause)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await self._until.wait()
        if self._until.is_set():
            raise StopAsyncIteration
