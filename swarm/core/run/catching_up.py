"""A run that goes on after later turns of its conversation.

It takes over their messages, rules, facts, state and spending, and becomes what the next turn follows. So a
conversation stays one line, and a rule that was stated while a write waited for approval binds that write.
"""

from collections.abc import Sequence

from swarm.core.contract import constraints, facts
from swarm.core.events import CaughtUp
from swarm.core.run import inherited, turns
from swarm.core.state.state import State
from swarm.core.writes import approvals, awaiting
from swarm_contracts import Fact


def caught_up(state: State, event: CaughtUp) -> None:
    earlier = event.earlier
    _pin_writes(state)
    for slot, awaited in list(awaiting.held_up(state)):
        slot.lapsed = approvals.has_expired(awaited, event.at)
    state.caught_up = event
    state.last_at_work = event.standing.last_at_work if state.closed else None
    if event.standing.allowances_at > state.allowances_at:
        state.draw_on(event.standing.allowances, event.standing.allowances_at)
    state.versions = max(state.versions, earlier.contract.version)
    inherited.adopt(state, earlier, _without_those_to_come(state, earlier.contract.facts[:]))
    constraints.record_the_teams(state)
    state.awaited = tuple(each for each in earlier.awaited if each.run_id != state.start.run_id)
    turns.keep_within_conversation(state)
    state.own_budget = turns.budget_within(state, state.own_budget)
    for branch in state.live.values():
        branch.chronicles = {}
        if not branch.hold.by_code:
            branch.hold.outdate()


def _without_those_to_come(state: State, later: Sequence[Fact]) -> Sequence[Fact]:
    """The later turns have all that this run's root had. The facts of its branches come with their join."""
    coming = {fact.id for fact in facts.unjoined(state)}
    if not coming:
        return later
    coming -= {fact.id for fact in state.root.facts}
    return [fact for fact in later if fact.id not in coming]


def _pin_writes(state: State) -> None:
    """A write may take its subject from the contract. It must find there what it would have when it was asked for."""
    for branch in state.live.values():
        hold = branch.hold
        for slot in hold.batch.tools if hold.batch else ():
            if hold.seat.tools[slot.call.name].effect and slot.as_asked is None:
                slot.as_asked = state.contract(branch)
                slot.state_as_asked = state.user_state.values
