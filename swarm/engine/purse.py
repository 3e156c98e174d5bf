"""A run's dealings with its allowances: no step that costs anything is sent before it is reserved in all of them."""

import asyncio
import os
import random
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import partial

import anyio

from swarm.core.events import Event, Shortage, Started
from swarm.core.state import State
from swarm.engine.storage import InOrder
from swarm.errors import StoreError
from swarm.stores import Draw, Refusals, SharedStore
from swarm_budgets import NOTHING, Spent

_LONGEST_WAIT_SECONDS = 0.5


class Purse:
    """Reservations by step. A settlement is sent with the next call of the store, or else by `flush`."""

    def __init__(self, store: SharedStore, state: State, calls: InOrder) -> None:
        self.store = store
        self._state = state
        self._calls = calls
        self._name = os.urandom(8).hex()
        self._asked: dict[int, Started] = {}  # the store may have reserved these, whatever we have heard
        self._granted: set[int] = set()
        self._due: dict[str, Spent] = {}

    def _id(self, step: int) -> str:
        return f"{self._name}-{step}"

    async def reserve(self, step: Started) -> Shortage | None:
        """It waits while the reservations of steps in flight, in any run, are all that is in the way."""
        wait = 0.005
        while _costs(step) and step.step not in self._granted:
            draw = self._draw([step])
            refusals = await self._calls.call(partial(self.store.draw, draw))
            self.drawn(draw, refusals)
            if shortage := refusals.get(self._id(step.step)):
                return shortage
            if refusals:
                await asyncio.sleep(wait * random.uniform(0.5, 1))
                wait = min(_LONGEST_WAIT_SECONDS, wait * 2)
        return None

    def settle(self, step: int, cost: Spent | None) -> None:
        """A step whose cost is not known keeps all that it reserved."""
        if step in self._asked:
            reserved = self._asked.pop(step).reservation
            self._granted.discard(step)
            self._due[self._id(step)] = reserved if cost is None else cost

    def draw_for(self, events: Sequence[Event]) -> Draw | None:
        """What to send along with new events: the steps that they start, which saves each a call of its own."""
        open_steps = self._state.open
        steps = [each for each in events if isinstance(each, Started) and each.step in open_steps and _costs(each)]
        if steps or self._due:
            return self._draw(steps)
        return None

    def _draw(self, steps: Sequence[Started]) -> Draw:
        state = self._state
        self._asked |= {step.step: step for step in steps}
        reserve = {self._id(step.step): step.reservation for step in steps}
        return Draw(state.allowances, state.allowances_at, time.time(), dict(self._due), reserve)

    def drawn(self, draw: Draw, refusals: Refusals) -> None:
        for id_ in draw.settle:
            self._due.pop(id_, None)
        for id_ in draw.reserve.keys() - refusals.keys():
            self._granted.add(int(id_.rpartition("-")[2]))

    async def close(self, sent: Container[int], within: int | None = None) -> None:
        """Settle the steps that will have no outcome: all, or else one and those that its code began."""
        for number, step in list(self._asked.items()):
            if within is None or within in (number, step.within):
                self.settle(number, None if number in sent else NOTHING)
        await self.flush()

    async def flush(self) -> None:
        """If the store is down, each reservation stays counted in full."""
        if self._due:
            draw = self._draw(())
            with anyio.CancelScope(shield=True), suppress(StoreError):
                self.drawn(draw, await self._calls.call_at_once(lambda: self.store.draw(draw)))


def _costs(step: Started) -> bool:
    amount = step.reservation
    return bool(amount.calls or amount.tokens or amount.spend)
