"""Going on after a failure: a holder that fails hands control back, and a caller retries a run that has ended."""

from swarm.core import calls, limits, prompts
from swarm.core.events import Cut, Event, Halted, Retried, Transferred
from swarm.core.model import wrap_up
from swarm.core.state.batch import Attempts
from swarm.core.state.state import Branch, Failure, State
from swarm.core.steps import spending
from swarm_budgets import Spent
from swarm_contracts import Status

RETRIABLE = (Status.failed, Status.cancelled, Status.partial)
_HOP = Spent(hops=1)


def give_up(branch: Branch, failure: Failure, *, cut: Cut = "none") -> Event:
    """Hand control back if the failure is the holder's own, and there is a sender and a hop for that. Else halt."""
    if failure.of_holder and branch.team.roster.recover:
        if back := hand_back(branch, failure.reason):
            return back
        return Halted(failure.status, failure.reason, cut=cut, holder_failed=True, branch=branch.id)
    return Halted(failure.status, failure.reason, failure.stopped_by, cut, branch=branch.id)


def hand_back(branch: Branch, cause: str) -> Transferred | None:
    """The way back from a holder that has failed, if the team recovers and there is one."""
    roster = branch.team.roster
    back = branch.came_from[-1] if branch.came_from else None
    if not (roster.recover and back and back.agent in roster.seats) or spending.shortfall(branch, _HOP):
        return None
    failed = branch.hold.agent
    reason = prompts.HANDED_BACK.format(agent=failed, cause=cause)
    return Transferred(failed, back.agent, reason, back.payload, recovery=True, cause=cause, branch=branch.id)


def is_given_up_on(branch: Branch, agent: str) -> bool:
    return branch.failures.get(agent, 0) >= limits.FAILURES


# Applying.


def retried(state: State, event: Retried) -> None:
    """Open the run again where it stopped. Its writes, facts and usage stay as they are."""
    closed = state.closed
    assert closed
    team = state.team
    root = state.root
    hold = root.hold
    state.closed = state.ended = None
    state.named_doubts = {}
    if event.budget is not None:
        state.ledger.cap = event.budget
        state.ledger.spend_is_default = event.spend_is_default
    if event.allowances is not None:
        state.draw_on(event.allowances, event.at)
    team.remove_message(len(team.messages) - 1)  # the answer that it ended with
    root.chronicles = {}
    del root.transcript[-1:]
    if not root.halt:  # the holder gave up by itself, so its reply is spent
        hold.batch = None
        hold.outdate()
        calls.were_read(root)
    hold.begin_afresh()
    root.halt = None
    root.get_over_failure()
    root.failures = {}
    root.unmet = ()
    if not hold.by_code:  # it may have been told that the budget was running out
        hold.warning = prompts.RETRIED.format(amounts=prompts.amounts(state.ledger))
    for slot in hold.batch.tools if hold.batch else ():
        slot.attempts = Attempts(wait=slot.attempts.wait)
    if team.roster.wrap_up:
        wrap_up.set_aside(state, team)
