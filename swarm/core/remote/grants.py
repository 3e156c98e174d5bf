"""How much of what a run has left is granted to a remote peer for one exchange."""

from msgspec.structs import replace

from swarm.core.state.state import Branch, State
from swarm.core.steps import spending
from swarm_budgets import Cap, Ledger
from swarm_budgets.limits import lowest


def grant(state: State, branch: Branch) -> Cap:
    """An equal part of what is left, among the branches that have yet to draw on it."""
    left = _within_allowances(state, lowest([_left(ledger) for ledger in branch.hold.ledgers]))
    ways = max(1, sum(map(_claims, state.live.values())))
    hops = left.hops
    if hops and branch.hold.seat.peers:  # one is kept for handing control on
        hops -= 1
    return Cap(
        hops=hops and hops // ways,
        calls=left.calls and max(1, left.calls // ways),
        tokens=left.tokens and left.tokens // ways,
        spend=left.spend and spending.part_of(left.spend, ways),
        repeats=left.repeats and left.repeats // ways,
    )


def _left(ledger: Ledger) -> Cap:
    return replace(ledger.left(), spend=None) if ledger.spend_is_default else ledger.left()


def _within_allowances(state: State, left: Cap) -> Cap:
    """Where only an allowance or the default's dollars set a limit, a peer gets half, as silence forfeits the grant."""
    caps = [left]
    if state.ledger.spend_is_default and (dollars := state.ledger.left().spend) is not None:
        caps.append(Cap(spend=spending.part_of(dollars, 2 if left.spend is None else 1)))
    for allowance in state.allowances:
        caps.append(allowance.cap)
        if left.calls is None and allowance.calls:
            caps.append(Cap(calls=max(1, allowance.calls // 2)))
        if left.tokens is None and allowance.tokens:
            caps.append(Cap(tokens=allowance.tokens // 2))
        if left.spend is None and allowance.spend:
            caps.append(Cap(spend=spending.part_of(allowance.spend, 2)))
    return lowest(caps)


def _claims(branch: Branch) -> int:
    hold = branch.hold
    if hold.batch and hold.batch.fan and branch.running:
        return sum(slot.due for slot in hold.batch.delegations)
    if hold.visit and hold.visit.at_work:
        return 0
    return 1
