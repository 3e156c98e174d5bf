"""A model call: reserving it, charging it, learning from its usage, and trying again when it fails."""

from swarm.core import bounds, errands, prompts, spending
from swarm.core.events import CodeFinished, CodeStarted, Event, ModelFinished, ModelStarted
from swarm.core.messages import Purpose
from swarm.core.roster import ModelCard
from swarm.core.spending import Shortfall
from swarm.core.state import Branch, Failure, State
from swarm.core.steps import backoff_seconds, run_code
from swarm_budgets import Spent, Usage
from swarm_budgets.money import ZERO
from swarm_contracts import Status

_COUNT_MARGIN = 1.02  # providers call their counts estimates


def plan_turn(state: State, branch: Branch) -> Event | None:
    """Reserve by the cheap bound; when money is short, by the tight one, and at last by the provider's counter."""
    hold = branch.hold
    card = hold.model
    request = hold.request
    may_count = card.counts and request.counted != request.size
    if may_count and request.extra and request.messages[-1].attachments:  # no size bounds the cost of a file
        return run_code(state, branch, "count")
    step = fit(state, branch, card, bounds.of_turn(state, branch), "turn")
    if isinstance(step, ModelStarted) and step.max_output == card.max_output:
        return step
    step = fit(state, branch, card, bounds.of_turn(state, branch, tight=True), "turn")
    if isinstance(step, ModelStarted):
        return step
    if may_count and step.limit != "calls":
        return run_code(state, branch, "count")
    return spending.out_of(state, branch, step)


def plan_errand(state: State, branch: Branch, purpose: Purpose) -> Event | None:
    """A call that the runtime makes for itself."""
    step = fit_errand(state, branch, purpose)
    if isinstance(step, ModelStarted):
        return step
    return spending.out_of(state, branch, step)


def fit_errand(state: State, branch: Branch, purpose: Purpose) -> ModelStarted | Shortfall:
    card = card_for(branch, purpose)
    return fit(state, branch, card, bounds.of_errand(state, branch, card, purpose), purpose)


def card_for(branch: Branch, purpose: Purpose) -> ModelCard:
    if purpose == "intake" and branch.team.roster.intake:
        return branch.team.roster.intake
    return branch.hold.model


def fit(state: State, branch: Branch, card: ModelCard, bound: int, purpose: Purpose) -> ModelStarted | Shortfall:
    """The call with the largest output cap that the budget allows, or the limit that it would pass."""
    hold = branch.hold
    cap = errands.WRAP_UP_OUTPUT if purpose == "wrap_up" else card.max_output
    floor = min(card.min_output, cap)
    ways = 1
    if branch is not state.root:  # leave an equal part to each branch that is about to call too
        ways = max(1, sum(not (each.busy or each.running) for each in state.live.values()))
    for ledger in hold.ledgers:
        cap = ledger.affordable_output(cap, bound, card.price, ways)
    cap = max(cap, floor)
    most_output = cap
    if card.name in state.excess:  # this server has ignored the cap before
        most_output = max(cap, state.excess[card.name][1])
    reserved = reservation(card, bound, most_output)
    if short := spending.shortfall(branch, reserved):
        return short
    choice = 0 if purpose == "intake" else hold.choice
    return ModelStarted(state.steps + 1, hold.agent, card.name, bound, cap, reserved, purpose, choice, branch=branch.id)


def reservation(card: ModelCard, input_tokens: int, output_tokens: int) -> Spent:
    spend = ZERO
    if card.price is not None:
        spend = card.price.most(input_tokens, output_tokens)
    return Spent(0, 1, input_tokens + output_tokens, spend)


# Applying.


def reserve(branch: Branch, step: ModelStarted) -> None:
    spending.charge(branch, step.reserved)


def finished(state: State, branch: Branch, step: ModelStarted, event: ModelFinished) -> None:
    spending.settle(branch, step.reserved, event.charged)
    for share in branch.shares:
        share.charge(event.charged)
    if event.reply is not None:
        branch.hold.attempts = 0
        if event.reply.usage:
            _learn_from(state, branch, step, event.reply.usage)
    elif step.purpose != "wrap_up" and event.error != prompts.INTERRUPTED:
        _failed(state, branch, step, event)


def counted(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    request = branch.hold.request
    request.counted = request.size
    if event.verdict == "ok":
        request.saved = bounds.by_bytes(branch.hold) - int(event.value * _COUNT_MARGIN) - 8


def _learn_from(state: State, branch: Branch, step: ModelStarted, usage: Usage) -> None:
    """Reported usage tightens the bound of the next call, or widens it where the server went past ours."""
    more_input = max(0, usage.input_tokens - step.input_bound)
    if more_input or usage.output_tokens > step.max_output:
        extra_input, most_output = state.excess.get(step.model, (0, 0))
        if usage.output_tokens > step.max_output:
            most_output = max(most_output, usage.output_tokens)
        state.excess[step.model] = (extra_input + more_input, most_output)
    if step.purpose == "turn" and usage.input_tokens:
        request = branch.hold.request
        request.saved = bounds.by_bytes(branch.hold) - usage.input_tokens
        if len(request.messages) == 1:
            state.prefixes[bounds.prefix_key(branch)] = (request.saved, request.messages[0].text)


def _failed(state: State, branch: Branch, step: ModelStarted, event: ModelFinished) -> None:
    """Try again, fall back, or give up."""
    hold = branch.hold
    hold.attempts += 1
    wait = max(event.retry_after or 0, backoff_seconds(state, hold.attempts))
    worth_retrying = event.retry_after is not None
    in_time = wait < state.seconds_left()
    if worth_retrying and in_time and hold.attempts <= card_for(branch, step.purpose).retries:
        hold.backoff = wait
    elif step.purpose != "intake" and hold.choice + 1 < len(hold.seat.models):
        hold.choice += 1
        hold.attempts = 0
        hold.must_brief = "fallback"
    else:
        reason = f"The model of {step.agent} failed: {event.error}"
        if worth_retrying and not in_time:
            reason += f" Waiting {wait:.1f} s would pass the deadline."
        branch.failure = Failure(Status.failed, reason)
