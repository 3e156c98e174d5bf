"""A number of places that callers on any thread or event loop take and give back, first come first served."""

import asyncio
import threading
from collections import OrderedDict
from concurrent.futures import Future


class Places:
    """A semaphore. Those of asyncio belong to one event loop, and cannot be given back from a thread."""

    def __init__(self, count: float) -> None:
        self._count = count
        self.reset()

    def reset(self) -> None:
        """Forget who holds a place or waits for one, as a forked process must."""
        self._lock = threading.Lock()
        self._taken = 0
        self._queue: OrderedDict[Future[None], None] = OrderedDict()

    def try_take(self) -> bool:
        with self._lock:
            if self._taken < self._count:
                self._taken += 1
                return True
        return False

    async def take(self, seconds: float | None = None) -> bool:
        """Wait for a place. False if none came free in time."""
        place: Future[None] = Future()
        with self._lock:
            if self._taken < self._count:
                self._taken += 1
                return True
            self._queue[place] = None
        try:
            async with asyncio.timeout(seconds):
                await asyncio.wrap_future(place)
        except TimeoutError:
            self._leave_queue(place)
            return False
        except BaseException:
            self._leave_queue(place)
            raise
        return True

    def _leave_queue(self, place: Future[None]) -> None:
        with self._lock:
            self._queue.pop(place, None)
            was_given = not place.cancel()
        if was_given:
            self.give_back()

    def give_back(self) -> None:
        with self._lock:
            while self._queue:
                place, _ = self._queue.popitem(last=False)
                if place.set_running_or_notify_cancel():
                    place.set_result(None)
                    return
            self._taken -= 1
