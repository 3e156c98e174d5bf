"""Getting the holder's next reply: brief it, warn it, reserve the call and make it."""

from decimal import Decimal

from swarm.core import limits, prompts, reserve, thread
from swarm.core.events import Briefed, CodeStarted, Event, Halted, Job, ModelStarted, WaitStarted, Warned, Why
from swarm.core.messages import Purpose
from swarm.core.plan import notes
from swarm.core.plan.answers import out_of
from swarm.core.state import Branch, State
from swarm_budgets import Spent
from swarm_contracts import Status
from swarm_routing.returns import may_return

_ANYTHING = Spent(calls=1, tokens=1, spend=Decimal("1e-12"))


def next_turn(state: State, branch: Branch) -> Event | None:
    hold = branch.hold
    if hold.backoff is not None:
        return WaitStarted(state.steps + 1, hold.agent, hold.backoff, "backoff", branch=branch.id)
    if state.opening or state.intake_notes:
        return _open(state, branch)
    if hold.strikes >= limits.STRIKES:
        reason = f"{hold.agent} sent {hold.strikes} unusable replies in a row. The last was told: {hold.trouble}"
        return Halted(Status.failed, reason, branch=branch.id)
    if hold.seat.dynamic and not hold.instructed and not hold.by_code:
        return code(state, branch, "instructions")
    if not hold.briefed or hold.rebrief or thread.is_full(state, hold):
        return _brief(state, branch, hold.rebrief or ("room" if hold.briefed else "control"))
    if hold.by_code:
        if hold.steps >= limits.CODE_STEPS:
            return Halted(Status.failed, f"{hold.agent} took {hold.steps:,} steps without ending.", branch=branch.id)
        return code(state, branch, "agent")
    if hold.warning:
        return Warned(hold.agent, hold.warning, branch=branch.id)
    if not hold.warned and state.ledger.running_low() and not state.open:  # reservations would raise a false alarm
        return Warned(hold.agent, prompts.LOW_BUDGET.format(amounts=prompts.amounts(state.ledger)), branch=branch.id)
    return None if branch.share and _must_yield(state, branch) else _call(state, branch)


def code(state: State, branch: Branch, job: Job, call: int | None = None) -> CodeStarted:
    return CodeStarted(state.steps + 1, branch.hold.agent, job, call, branch=branch.id)


def _open(state: State, branch: Branch) -> Event | None:
    """Guard the user's message and record its constraints, before any agent acts."""
    if state.intake_notes:
        return notes.noted(state, branch, state.intake_notes[0], None)
    if state.opening[0] == "input":
        return code(state, branch, "input")
    return code(state, branch, "intake") if state.roster.intake_code else _aside(state, branch, "intake")


def _brief(state: State, branch: Branch, why: Why) -> Event | None:
    hold, roster = branch.hold, state.roster
    handed_over = branch.sender is not None or state.start.earlier is not None
    if roster.carry in ("summary", "custom") and handed_over and hold.carried is None and not hold.by_code:
        return code(state, branch, "carry") if roster.carry == "custom" else _aside(state, branch, "summary")
    peers = hold.seat.peers
    if roster.returns != "any":
        peers = tuple(p for p in peers if may_return(roster.returns, branch.visits.get(p, 0), p == branch.sender))
    return Briefed(hold.agent, peers, why, branch=branch.id)


def _call(state: State, branch: Branch) -> Event | None:
    """Reserve by the cheap bound; when money is short, by the tight one, and at last by the provider's counter."""
    hold = branch.hold
    card = hold.seat.models[hold.choice]
    step = reserve.fit(state, branch, card, reserve.input_bound(state, hold), "turn")
    may_count = card.counts and hold.counted != hold.size
    if may_count and hold.extra and hold.thread[-1].attachments:  # no size bounds the cost of a file
        return code(state, branch, "count")
    if isinstance(step, ModelStarted) and step.max_output == card.max_output:
        return step
    step = reserve.fit(state, branch, card, reserve.input_bound(state, hold, tight=True), "turn")
    if isinstance(step, ModelStarted):
        return step
    ledger, limit = step
    return code(state, branch, "count") if may_count and limit != "calls" else out_of(state, branch, ledger, limit)


def _aside(state: State, branch: Branch, purpose: Purpose) -> Event | None:
    card = reserve.card_for(state, branch.hold, purpose)
    step = reserve.fit(state, branch, card, reserve.aside_bound(state, branch, purpose), purpose)
    return step if isinstance(step, ModelStarted) else out_of(state, branch, *step)


def _must_yield(state: State, branch: Branch) -> bool:
    """A branch that has used its share waits while a sibling that has not is still at work."""

    def spent(each: Branch) -> bool:
        return bool(each.share and each.share.short_of(_ANYTHING))

    siblings = (each for each in state.live.values() if each.parent is branch.parent and each is not branch)
    return spent(branch) and any((each.busy or each.running) and not spent(each) for each in siblings)
