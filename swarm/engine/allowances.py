"""A run's dealings with its allowances: no step that costs anything is sent before it is reserved in all of them.

Each step in flight has a hold in the store. A hold with room to spare is kept when its step is over, for the next.

A remote peer may work on while this process is gone. So its grant has a lasting hold, whose id any process can work
out. The exchange's repeat takes that hold over, or makes it if it never was made, and the peer's report settles it.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeGuard

import anyio

from swarm.core.events import Event, Finished, RemoteFinished, RemoteStarted, Shortage, Started
from swarm.core.state.state import State
from swarm.engine.polling import Polls
from swarm.engine.storage import InOrder
from swarm.engine.write_allowances import WriteHolds
from swarm.errors import StoreError
from swarm.stores import Draw, Grants, SharedStore, Use
from swarm_budgets import NOTHING, Allowance, Spent

_HOUR_SECONDS = 3_600  # every period begins on the hour
Send = Callable[[Draw], Awaitable[Grants]]


@dataclass(slots=True, eq=False)
class _Hold:
    id: str
    hour: float
    step: Started  # the latest that it was used for
    size: Spent = NOTHING
    spent: Spent = NOTHING
    is_granted: bool = False  # for that step. Until we hear, the store may have it or not.

    def fits(self, amount: Spent) -> bool:
        left = self.size - self.spent - amount
        return left.calls >= 0 and left.tokens >= 0 and left.spend >= 0


class Allowances:
    """What a step cost is sent with the next call of the store, or else by `flush`."""

    def __init__(self, store: SharedStore, state: State, calls: InOrder) -> None:
        self.store = store
        self._state = state
        self._calls = calls
        self.writes = WriteHolds(store, state, calls)
        self._in_use: dict[int, _Hold] = {}  # by step
        self._spare: _Hold | None = None
        self._spare_is_noted = True  # the store knows that its step is over
        self._ended: dict[str, Spent] = {}  # the holds to settle
        self._left: set[str] = set()  # the lasting holds whose peers have not reported
        self._drawing = asyncio.Lock()

    async def reserve(self, step: Started) -> Shortage | None:
        """It waits while the reservations of steps in flight, in any run, are all that is in the way."""

        def is_covered() -> bool:
            return not (_costs(step) and self._of_spending()) or self._is_granted(step)

        if is_covered():
            return None
        async for _ in Polls(unless=is_covered):
            grants = await self._draw([step], lambda draw: self._calls.call(partial(self.store.draw, draw)))
            for grant in grants.values():
                if isinstance(grant, Shortage):
                    return grant
        return None

    def _of_spending(self) -> tuple[Allowance, ...]:
        return tuple(each for each in self._state.allowances if not each.on)

    def _is_granted(self, step: Started) -> bool:
        return step.step in self._in_use and self._in_use[step.step].is_granted

    async def draw_along(self, events: Sequence[Event], send: Send) -> bool:
        """Reserve the steps that new events start, which saves each a call of its own. False if nothing was sent."""
        open_steps = self._state.open if self._of_spending() else {}
        steps = [each for each in events if isinstance(each, Started) and each.step in open_steps and _costs(each)]
        if not steps and not self._has_news():
            return False
        await self._draw(steps, send)
        return True

    def finish(self, step: Started, event: Finished) -> None:
        """It may be told twice of one step, and of a step that a process before this one began."""
        if not (_lasts(step) and isinstance(event, RemoteFinished)):
            self.settle(step.step, event.charged)
            return
        self._in_use.pop(step.step, None)
        if event.report:  # a repeat is charged less what its run paid before
            self._ended[_lasting_id(step)] = event.charged + step.granted - step.reserved
        else:
            self._end_unreported(step, sent=event.sent)

    def _end_unreported(self, step: RemoteStarted, *, sent: bool) -> None:
        if sent or step.again:
            self._left.add(_lasting_id(step))
        else:
            self._ended[_lasting_id(step)] = NOTHING

    def settle(self, step: int, cost: Spent | None) -> None:
        """A step whose cost is not known keeps all that it reserved."""
        hold = self._in_use.pop(step, None)
        if hold is None:
            return
        if _lasts(hold.step):
            self._end_unreported(hold.step, sent=cost is None)
            return
        hold.spent += hold.step.reserved if cost is None else cost
        if hold.is_granted and self._spare is None and hold.fits(hold.step.reserved):
            self._spare = hold
            self._spare_is_noted = False
        else:
            self._ended[hold.id] = hold.spent

    async def close(self, sent: Container[int], within: int | None = None) -> None:
        """Settle the steps that will have no outcome: all, or else one and those that its code began."""
        for number, hold in list(self._in_use.items()):
            if within is None or within in (number, hold.step.within):
                self.settle(number, None if number in sent else NOTHING)
        self._end_spare()
        await self.flush()

    async def flush(self) -> None:
        """If the store is down, each step stays counted at all that it reserved."""
        while self._has_news():
            try:
                with anyio.CancelScope(shield=True):
                    await self._draw((), lambda draw: self._calls.call_at_once(partial(self.store.draw, draw)))
            except StoreError:
                return

    def _has_news(self) -> bool:
        return bool(self._ended or self._left) or not self._spare_is_noted

    def _end_spare(self) -> None:
        if self._spare:
            self._ended[self._spare.id] = self._spare.spent
        self._spare = None
        self._spare_is_noted = True

    async def _draw(self, steps: Sequence[Started], send: Send) -> Grants:
        async with self._drawing:
            now = time.time()
            use: dict[str, Use] = {}
            reserve: dict[str, Spent] = {}
            holds = [self._hold_for(step, now // _HOUR_SECONDS) for step in steps]
            for hold in holds:
                if hold.size == NOTHING:
                    reserve[hold.id] = _amount(hold.step)
                else:
                    use[hold.id] = Use(hold.spent, hold.step.reserved)
            spare = self._spare
            if spare and not self._spare_is_noted:
                use[spare.id] = Use(spare.spent, NOTHING)
                self._spare_is_noted = True
            draw = Draw(
                allowances=self._of_spending(),
                stated_at=self._state.allowances_at,
                at=now,
                settle=dict(self._ended),
                use=use,
                reserve=reserve,
                lasting=tuple(hold.id for hold in holds if _lasts(hold.step)),
                leave=tuple(self._left),
            )
            grants = await send(draw)
            self._left.difference_update(draw.leave)
            for id_ in draw.settle:
                self._ended.pop(id_, None)
            for hold in holds:
                self._hear(hold, grants[hold.id])
            if spare and spare is self._spare and grants.get(spare.id, NOTHING) is None:
                self._end_spare()
            return grants

    def _hold_for(self, step: Started, hour: float) -> _Hold:
        hold = self._spare
        if _lasts(step):
            hold = _Hold(_lasting_id(step), hour, step)
        elif hold and hold.hour == hour and hold.fits(step.reserved):
            self._spare = None
            hold.step = step
            hold.is_granted = False
        else:
            hold = _Hold(os.urandom(12).hex(), hour, step)
        self._end_spare()
        self._in_use[step.step] = hold
        return hold

    def _hear(self, hold: _Hold, grant: Spent | Shortage | None) -> None:
        is_new = hold.size == NOTHING
        if isinstance(grant, Spent):
            hold.is_granted = True
            if is_new:
                hold.size = grant
        elif self._in_use.pop(hold.step.step, None) and not is_new:  # the store has taken its room back
            self._ended[hold.id] = hold.spent


def _costs(step: Started) -> bool:
    return _is_counted(_amount(step))


def _amount(step: Started) -> Spent:
    """A repeated exchange reserves nothing in its run's budget. But an allowance may never have heard of the first."""
    if isinstance(step, RemoteStarted) and step.again:
        return step.granted
    return step.reserved


def _is_counted(amount: Spent) -> bool:
    return bool(amount.calls or amount.tokens or amount.spend)


def _lasts(step: Started) -> TypeGuard[RemoteStarted]:
    return isinstance(step, RemoteStarted) and _is_counted(step.granted)


def _lasting_id(step: RemoteStarted) -> str:
    """It names the size, because an exchange that was never sent may be planned again with another grant."""
    size = step.granted
    return f"{step.id} {step.number} {size.calls} {size.tokens} {size.spend}"
