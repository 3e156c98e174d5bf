"""A model call: reserving it, charging it, learning from its usage, and trying again when it fails."""

from decimal import Decimal

from msgspec import json
from msgspec.structs import replace

from swarm.core import limits
from swarm.core.events import CodeFinished, CodeStarted, Event, Inquiry, ModelFinished, ModelStarted
from swarm.core.messages import Purpose, Reply
from swarm.core.model import bounds, intake_requests, summaries
from swarm.core.roster import ModelCard
from swarm.core.state.batch import FIRST_ATTEMPT, Attempts
from swarm.core.state.state import Branch, Hold, State, TeamState
from swarm.core.steps import spending, steps
from swarm.core.steps.spending import Shortfall
from swarm_budgets import Spent, Usage
from swarm_budgets.money import ZERO
from swarm_contracts import Attachment, Status

_COUNT_MARGIN = 1.02  # providers call their counts estimates


def plan_turn(state: State, branch: Branch) -> Event | None:
    """Reserve by the cheap bound; when money is short, by the tight one, and at last by the provider's counter."""
    hold = branch.hold
    card = hold.seat.models[hold.choice]
    request = hold.request
    may_count = card.counts and request.counted != request.size
    if may_count and request.extra and _new_files(branch):  # no size bounds the cost of a file
        return steps.run_code(state, branch, "count")
    step = fit(state, branch, card, bounds.of_turn(state, branch), "turn")
    if isinstance(step, ModelStarted) and step.max_output == card.max_output:
        return step
    step = fit(state, branch, card, bounds.of_turn(state, branch, tight=True), "turn")
    if isinstance(step, ModelStarted):
        return step
    if may_count and step.limit != "calls":
        return steps.run_code(state, branch, "count")
    return spending.out_of(state, branch, step)


def _new_files(branch: Branch) -> list[Attachment]:
    """Those that no reported usage covers yet. A warning may have been added after them."""
    files: list[Attachment] = []
    for message in reversed(branch.hold.request.messages):
        if message.role == "assistant":
            break
        files += message.attachments
    return files


def has_fallback(hold: Hold) -> bool:
    return hold.choice + 1 < len(hold.seat.models) and not hold.seat.for_model


def fit_summary(state: State, branch: Branch, purpose: Purpose) -> ModelStarted | Shortfall:
    """A call that the runtime makes for itself."""
    card = branch.hold.model
    return fit(state, branch, card, bounds.of_texts(state, card, *summaries.request(state, branch, purpose)), purpose)


def fit_inquiry(state: State, branch: Branch, inquiry: Inquiry) -> ModelStarted | Shortfall:
    cards = readers(branch, state.team_on(inquiry.team))
    choice = min(branch.hold.reader, len(cards) - 1)
    form = intake_requests.form(state, branch, inquiry)
    schema = json.format(json.encode(form.schema).decode(), indent=0)  # a provider may show it to the model
    step = fit(state, branch, cards[choice], bounds.of_texts(state, cards[choice], *form[:2], schema), "intake")
    if isinstance(step, ModelStarted):
        return replace(step, choice=choice, inquiry=inquiry)
    return step


def agent_in(branch: Branch, team: TeamState) -> str:
    """The agent of a team that holds this branch, or that called the nested team which does."""
    while branch.team is not team and branch.team.call:
        branch = branch.team.call.caller
    return branch.hold.agent


def readers(branch: Branch, team: TeamState) -> tuple[ModelCard, ...]:
    """The models that read a team's messages when this branch needs that. None do if it has no such intake."""
    return team.roster.readers_for(agent_in(branch, team))


def card_for(state: State, branch: Branch, step: ModelStarted) -> ModelCard:
    if step.inquiry:
        return readers(branch, state.team_on(step.inquiry.team))[step.choice]
    return branch.hold.seat.models[branch.hold.choice]


def fit(state: State, branch: Branch, card: ModelCard, bound: int, purpose: Purpose) -> ModelStarted | Shortfall:
    """The call with the largest output cap that the budget allows, or the limit that it would pass."""
    hold = branch.hold
    cap = most = summaries.WRAP_UP_OUTPUT if purpose == "wrap_up" else card.max_output
    reserved = reservation(state, card, bound, cap)
    if branch is not state.root or spending.shortfall(branch, reserved):
        ways = 1
        if branch is not state.root:  # leave an equal part to each branch that is about to call too
            ways = max(1, sum(not (each.busy or each.running) for each in state.live.values()))
        for ledger in hold.ledgers:
            cap = ledger.affordable_output(cap, bound, card.price, ways)
        cap = max(cap, min(card.min_output, most))
        reserved = reservation(state, card, bound, cap)
        if short := spending.shortfall(branch, reserved):
            return short
    step = state.steps + 1
    return ModelStarted(step, hold.agent, card.name, bound, cap, reserved, purpose, hold.choice, branch=branch.id)


def preamble_key(state: State, branch: Branch, step: ModelStarted) -> object:
    """Equal for calls that are sent the same instructions and tools."""
    if step.purpose == "turn" and not step.prompt:
        return branch.team.place, bounds.prefix_key(branch)
    if step.inquiry:
        return intake_requests.instructions(state, step.inquiry)
    return branch.team.place, step.purpose


def reservation(state: State, card: ModelCard, input_tokens: int, output_tokens: int) -> Spent:
    if card.name in state.excess:  # this server has ignored the cap before
        output_tokens = max(output_tokens, state.excess[card.name][1])
    spend = ZERO if card.price is None else card.price.most(input_tokens, output_tokens)
    if card.name in state.markup:
        spend *= state.markup[card.name]
    return Spent(0, 1, input_tokens + output_tokens, spend)


# Applying.


def finished(state: State, branch: Branch, step: ModelStarted, event: ModelFinished) -> None:
    spending.settle(branch, step.reserved, event.charged)
    for share in branch.shares:
        share.charge(event.charged)
    if event.preamble:
        state.preambles.add(preamble_key(state, branch, step))
    if event.declined:
        spending.heed(branch, event.declined)
    if event.overspent and step.reserved.spend:
        before = state.markup.get(step.model, Decimal(1))
        state.markup[step.model] = before * event.charged.spend / step.reserved.spend
    if step.prompt:  # the code that made it tries again, if it will
        if event.reply and branch.hold.seat.for_model:
            _count_cuts(branch.hold, step, event.reply)
        if event.reply and event.reply.usage:
            _learn_from(state, branch, step, event.reply.usage)
    elif event.reply is not None:
        if not step.inquiry:  # its reply may yet turn out to be unreadable
            branch.hold.attempts = FIRST_ATTEMPT
        if step.purpose == "turn" and (event.reply.stop == "length" or branch.hold.cuts):
            _count_cuts(branch.hold, step, event.reply)
        if event.reply.usage:
            _learn_from(state, branch, step, event.reply.usage)
    elif step.inquiry and not event.interrupted:
        inquiry_failed(state, branch, step.inquiry, event.error or "", event.retry_after)
    elif step.purpose != "wrap_up" and not event.interrupted:
        _failed(state, branch, step.purpose, f"The model of {step.agent} failed: {event.error}", event.retry_after)


def counted(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    request = branch.hold.request
    if event.verdict == "ok":
        if event.value is not None:  # else the server turned out to have no counter, and the byte bound stands
            request.saved = bounds.by_bytes(branch.hold) - int(event.value * _COUNT_MARGIN) - 8
    elif not state.old.sends_uncounted_files and _rests_on_a_guess(state, branch):
        _failed(state, branch, "turn", f"{event.reason}. Nothing else bounds the cost of a file without tokens=.", 0)
        return
    request.counted = request.size


def _rests_on_a_guess(state: State, branch: Branch) -> bool:
    """Whether a limit would have to trust our estimate of what a picture or a PDF costs."""
    files = _new_files(branch)
    guessed = any(file.tokens is None and not file.media_type.startswith("text/") for file in files)
    tokens = [ledger.cap.tokens for ledger in branch.hold.ledgers] + [each.tokens for each in state.allowances]
    return guessed and (state.limits_spend(branch) or any(limit is not None for limit in tokens))


def _count_cuts(hold: Hold, step: ModelStarted, reply: Reply) -> None:
    """A model that wrote too much may do better when told so. One that spent it all on thinking will not."""
    if reply.stop != "length" or step.max_output < hold.model.max_output:
        hold.cuts = 0
    elif reply.text.strip() or reply.calls:
        hold.cuts += 1
    else:
        hold.cuts = limits.CUTS


def _learn_from(state: State, branch: Branch, step: ModelStarted, usage: Usage) -> None:
    """Reported usage tightens the bound of the next call, or widens it where the server went past ours."""
    if usage.input_tokens > step.input_bound or usage.output_tokens > step.max_output:
        more_input = max(0, usage.input_tokens - step.input_bound)
        extra_input, most_output = state.excess.get(step.model, (0, 0))
        if usage.output_tokens > step.max_output:
            most_output = max(most_output, usage.output_tokens)
        state.excess[step.model] = (extra_input + more_input, most_output)
    if step.purpose == "turn" and usage.input_tokens and not step.prompt:
        request = branch.hold.request
        request.saved = bounds.by_bytes(branch.hold) - usage.input_tokens
        if len(request.messages) == 1:
            state.prefixes[bounds.prefix_key(branch)] = (request.saved, request.messages[0].text)


def _failed(state: State, branch: Branch, purpose: Purpose, reason: str, retry_after: float | None) -> None:
    """Try again, fall back, or give up. An intake that comes this way is one of format 2, which had no fallback."""
    hold = branch.hold
    card = (purpose == "intake" and branch.team.roster.intake) or hold.model
    hold.attempts = steps.after_failure(state, hold.attempts, card.retries, retry_after, state.seconds_left())
    if hold.attempts.wait is not None:
        return
    if purpose != "intake" and has_fallback(hold):
        hold.use_model(hold.choice + 1)
    else:
        branch.fail(Status.failed, reason + hold.attempts.why_not, of_holder=purpose != "intake")


def backs_off(hold: Hold) -> None:
    hold.attempts = Attempts(hold.attempts.failed)


def inquiry_failed(state: State, branch: Branch, inquiry: Inquiry, error: str, retry_after: float | None) -> None:
    """No other agent would do better, since each of its writes would wait for the same answer."""
    hold = branch.hold
    cards = readers(branch, state.team_on(inquiry.team))[hold.reader :]
    attempts = FIRST_ATTEMPT
    if cards:
        attempts = steps.after_failure(state, hold.attempts, cards[0].retries, retry_after, state.seconds_left())
    hold.attempts = FIRST_ATTEMPT if attempts.wait is None else attempts
    if attempts.wait is not None:
        return
    if len(cards) > 1:
        hold.reader += 1
    else:
        reason = f"The intake could not read the user's rules, so nothing more was written: {error}"
        branch.fail(Status.failed, f"{reason.rstrip('.')}.{attempts.why_not}")
