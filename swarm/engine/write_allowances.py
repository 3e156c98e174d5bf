"""Reserving a write in the allowances that cover it, and giving it back.

Each write has a lasting hold in each allowance, whose id follows from the write's key. So any process can give it back,
at any later time, and doing anything twice changes nothing. The hold of a write that stands is simply left where it is.
"""

import time
from collections.abc import Sequence
from decimal import Decimal
from functools import partial

import anyio

from swarm.core import prompts, views
from swarm.core.events import Shortage
from swarm.core.state.state import State, WriteEntry
from swarm.engine.polling import Polls
from swarm.engine.storage import InOrder
from swarm.stores.sharing import Draw, Grants, SharedStore
from swarm_budgets import NOTHING, Allowance, Spent
from swarm_budgets.allowances import MOST_DOLLARS
from swarm_contracts.values import as_number, at_path


class WriteHolds:
    def __init__(self, store: SharedStore, state: State, calls: InOrder) -> None:
        self._store = store
        self._state = state
        self._calls = calls

    async def reserve(self, write: WriteEntry) -> str | None:
        """Why the write must not be made, if it must not. It waits while only writes in flight are in the way."""
        assert write.use
        for allowance in views.allowances_covering(self._state, write.tool, write.use.effect):
            amount = _amount(allowance, write.use.values)
            if amount is None:
                return prompts.BREACHES["missing"].format(argument=allowance.argument)
            id_ = _id(write.key, allowance)
            async for _ in Polls():  # an earlier attempt is known not to have happened, so its hold is replaced
                if (grant := (await self._draw((allowance,), [id_], {id_: amount}))[id_]) is not None:
                    break
            if isinstance(grant, Shortage):
                left = getattr(grant.left, grant.limit)
                described = grant.allowance.describe(grant.limit)
                return prompts.ALLOWANCE_IS_SHORT.format(allowance=described, left=f"{Decimal(left).normalize():f}")
        return None

    async def leave(self, write: WriteEntry, *, is_void: bool) -> None:
        """Its step is over, so nobody need wait for it. A void one frees its part first, or a waiter would give up."""
        if ids := self._ids(write):
            wish = self._wish((), ids, {}, ()) if is_void else self._wish((), (), {}, ids)
            with anyio.CancelScope(shield=True):
                await self._calls.call_at_once(partial(self._store.draw, wish))

    async def give_back(self, keys: Sequence[str]) -> None:
        ids = [_id(key, each) for key in keys for each in self._state.allowances if each.on]
        await self._draw((), ids, {})

    def _ids(self, write: WriteEntry) -> list[str]:
        effect = write.use.effect if write.use else None
        return [_id(write.key, each) for each in views.allowances_covering(self._state, write.tool, effect)]

    async def _draw(self, allowances: tuple[Allowance, ...], over: Sequence[str], new: dict[str, Spent]) -> Grants:
        return await self._calls.call(partial(self._store.draw, self._wish(allowances, over, new, ())))

    def _wish(
        self, allowances: tuple[Allowance, ...], over: Sequence[str], new: dict[str, Spent], left: Sequence[str]
    ) -> Draw:
        settled = dict.fromkeys(over, NOTHING)
        return Draw(allowances, self._state.allowances_at, time.time(), settled, {}, new, tuple(new), tuple(left))


def _id(key: str, allowance: Allowance) -> str:
    return f"{key} {allowance.per} {allowance.name}"


def _amount(allowance: Allowance, values: dict[str, object]) -> Spent | None:
    """None if it cannot be told. A negative value makes no room for others."""
    if allowance.argument is None:
        return Spent(calls=1)
    found = at_path(values, allowance.argument)
    numbers = [number for value in found or () if (number := as_number(value)) is not None]
    if found is None or len(numbers) < len(found):
        return None
    total = sum((max(number, Decimal(0)) for number in numbers), Decimal(0))
    return Spent(calls=1, spend=min(total, Decimal(MOST_DOLLARS + 1)))
