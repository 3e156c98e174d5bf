"""Charging a branch's accounts, and halting the branch when one of them says no."""

from decimal import ROUND_DOWN, Decimal
from typing import NamedTuple

from swarm.core.events import ROOT, Halted, RemoteStarted, Shortage, Started
from swarm.core.state.state import Branch, State
from swarm_budgets import NOTHING, Allowance, Cap, Ledger, Spent
from swarm_contracts import Status

A_REPEAT = Spent(repeats=1)
_ANYTHING = Spent(calls=1, tokens=1, spend=Decimal("1e-12"))


class Shortfall(NamedTuple):
    """The account and the limit that an amount would pass."""

    ledger: Ledger
    limit: str


class Remainder(Ledger):
    """What an allowance had left when it declined a step. It only guides planning: the store has the last word."""

    __slots__ = ("allowance",)

    def __init__(self, allowance: Allowance, left: Cap) -> None:
        super().__init__(left)
        self.allowance = allowance


def shortfall(branch: Branch, amount: Spent) -> Shortfall | None:
    if amount is NOTHING:
        return None
    for ledger in branch.hold.ledgers:
        if limit := ledger.short_of(amount):
            return Shortfall(ledger, limit)
    return None


def exhausted(branch: Branch) -> Shortfall | None:
    """The first account that has room for no call at all."""
    return shortfall(branch, _ANYTHING)


def part_of(dollars: Decimal, ways: int) -> Decimal:
    if ways == 1:
        return dollars
    return (dollars / ways).quantize(_ANYTHING.spend, ROUND_DOWN)


def out_of(state: State, branch: Branch, short: Shortfall, waits_for: type[Started] = Started) -> Halted | None:
    """Halt the branch, unless a step in flight may yet give back part of what it holds."""
    ledger, limit = short
    for step in state.open.values():
        if not isinstance(step, waits_for):
            continue
        held = step.reserved
        if (limit == "tokens" and held.tokens) or (limit == "spend" and held.spend):
            return None
        if isinstance(step, RemoteStarted) and getattr(step.grant, limit):
            return None
    if isinstance(ledger, Remainder):  # no other branch would find more
        return Halted(Status.partial, f"Stopped at {ledger.allowance.describe(limit)}.", limit, branch=ROOT)
    amount = getattr(ledger.cap, limit)
    whose = "the default" if limit == "spend" and ledger.spend_is_default else "the"
    if ledger is state.ledger and (whole := _conversations_limit(state, limit)) is not None:
        whose = "the conversation's"
        amount = whole
    reason = f"Stopped at {whose} limit of {amount:,} {limit}"
    if limit == "spend":
        reason = f"Stopped at {whose} limit of ${amount}"
    if ledger is not state.ledger:
        reason += f" for {branch.hold.agent}"
    return Halted(Status.partial, f"{reason}.", limit, branch=branch.id)


def _conversations_limit(state: State, limit: str) -> int | Decimal | None:
    """That of a named conversation, if it is what has left the run no more."""
    whole: int | Decimal | None = getattr(state.standing().conversation_budget or Cap(), limit)
    if whole is None or state.start.conversation is None:
        return None
    if whole - getattr(state.used_by_others, limit) > getattr(state.ledger.cap, limit):
        return None
    return whole


def must_yield(state: State, branch: Branch) -> bool:
    """A branch that has used its share waits while a sibling that has not is still at work."""
    if not _share_is_used(branch):
        return False
    siblings = (each for each in state.live.values() if each.above is branch.above and each is not branch)
    return any((each.busy or each.running) and not _share_is_used(each) for each in siblings)


def _share_is_used(branch: Branch) -> bool:
    return bool(branch.shares and branch.shares[0].short_of(_ANYTHING))


# Applying.


def charge(branch: Branch, amount: Spent) -> None:
    for ledger in () if amount is NOTHING else branch.hold.ledgers:
        ledger.charge(amount)


def settle(branch: Branch, reserved: Spent, actual: Spent) -> None:
    for ledger in () if actual is reserved else branch.hold.ledgers:
        ledger.settle(reserved, actual)


def heed(branch: Branch, shortage: Shortage) -> None:
    """Plan the holder's next steps within what is left, which may do for a shorter reply."""
    hold = branch.hold
    others = (
        each for each in hold.ledgers if not (isinstance(each, Remainder) and each.allowance == shortage.allowance)
    )
    hold.ledgers = (*others, Remainder(shortage.allowance, shortage.left))


def forget_shortages(branch: Branch) -> None:
    hold = branch.hold
    hold.ledgers = tuple(ledger for ledger in hold.ledgers if not isinstance(ledger, Remainder))


def hold_back(state: State, ledgers: tuple[Ledger, ...], amount: Spent) -> None:
    """Keep an amount from being spent on anything else, without counting it as used."""
    state.held_back += amount
    for ledger in ledgers:
        ledger.charge(amount)


def release(state: State, ledgers: tuple[Ledger, ...], held: Spent, used: Spent = NOTHING) -> None:
    state.held_back -= held
    for ledger in ledgers:
        ledger.settle(held, used)


def equal_share(state: State, ways: int) -> Ledger:
    """One of so many equal parts of what the run has left."""
    left = state.ledger.left()
    return Ledger(
        Cap(
            calls=left.calls and left.calls // ways,
            tokens=left.tokens and left.tokens // ways,
            spend=left.spend and left.spend / Decimal(ways),
        )
    )
