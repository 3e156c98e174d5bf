"""Waiting for a stored run to change.

Another process may be what changes it, and a store tells nobody. So whoever waits looks again and again: soon at first,
since most waits are short, and then at a pace that a thousand waiting runs can keep.
"""

import asyncio
import math
import time
from collections.abc import Callable

LONGEST_PAUSE_SECONDS = 0.25
_FIRST_PAUSE_SECONDS = 0.002
_SLOWING = 1.5


class Polls:
    """`async for _ in Polls():` runs its body at once, and again after each pause.

    It ends by itself after `seconds`, or once `unless()` is true, so the loop's `else` is where to give up.
    """

    def __init__(self, seconds: float = math.inf, *, unless: Callable[[], bool] = lambda: False) -> None:
        self._give_up = time.monotonic() + seconds
        self._unless = unless
        self._pause: float | None = None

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
        await asyncio.sleep(self._pause)
        self._pause = min(LONGEST_PAUSE_SECONDS, self._pause * _SLOWING)
