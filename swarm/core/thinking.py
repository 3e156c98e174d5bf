"""Getting the holder's next reply: brief it, warn it, and ask its model or its code."""

from swarm.core import limits, prompts
from swarm.core.briefing import requests
from swarm.core.contract import transcripts
from swarm.core.control import intake, invocations, recovery, replies, transfers
from swarm.core.events import Briefed, CodeFinished, CodeStarted, Event, Warned, Why
from swarm.core.messages import Message, Reply
from swarm.core.model import model_calls
from swarm.core.remote import visits
from swarm.core.state.state import Branch, Failure, GrowingRequest, Hold, State
from swarm.core.steps import spending, steps
from swarm_contracts import Status
from swarm_contracts.compact import quoted

_TRANSFER_BYTES = 1_200  # of that tool's schema, without its peers


def plan(state: State, branch: Branch) -> Event | None:
    hold = branch.hold
    if branch.busy:
        return None
    if hold.attempts.wait is not None:
        return steps.back_off(state, branch, hold.attempts.wait)
    if hold.strikes >= limits.STRIKES:
        reason = f"{hold.agent} sent {hold.strikes} unusable replies in a row. The last was told: {hold.last_strike}"
        return _fail(branch, reason)
    if hold.seat.remote:
        return visits.plan(state, branch, hold.seat.remote)
    if hold.code_steps >= limits.CODE_STEPS and (hold.seat.for_model or (hold.by_code and not hold.must_brief)):
        return _fail(branch, f"{hold.agent} took {hold.code_steps:,} steps without ending.")
    if hold.by_code:
        return _ask_code(state, branch)
    return _ask_model(state, branch)


def _fail(branch: Branch, reason: str) -> Event:
    return recovery.give_up(branch, Failure(Status.failed, reason, of_holder=True))


def _ask_code(state: State, branch: Branch) -> Event | None:
    hold = branch.hold
    if hold.must_brief:
        return Briefed(hold.agent, transfers.peers_on_offer(branch), hold.must_brief, branch=branch.id)
    if hold.seat.obeys and state.constraints and (inquiry := intake.before_code(state, branch)):
        return intake.plan(state, branch, inquiry)
    return steps.run_code(state, branch, "agent")


def _ask_model(state: State, branch: Branch) -> Event | None:
    hold = branch.hold
    if hold.cuts >= limits.CUTS:  # another call at this cap would be cut off like the last, and billed like it
        return _give_up_on_model(branch)
    if hold.seat.dynamic and not hold.instructed:
        return steps.run_code(state, branch, "instructions")
    if hold.seat.conditional and not hold.offered:
        return steps.run_code(state, branch, "offer")
    if hold.must_brief or (len(hold.request.messages) > 2 and requests.is_full(branch)):
        return _brief(state, branch, hold.must_brief or "room")
    if hold.seat.for_model and _must_begin_again(hold):
        return _brief(state, branch, "control")
    if hold.warning:
        return Warned(hold.agent, hold.warning, branch=branch.id)
    if not hold.warned_of_budget and not state.open:  # reservations would raise a false alarm
        for ledger in branch.team.ledgers:
            if ledger.running_low():
                left = prompts.amounts(branch.team.account(), repeats=ledger.short_of_repeats())
                return Warned(hold.agent, prompts.LOW_BUDGET.format(amounts=left), branch=branch.id)
    if branch.shares and spending.must_yield(state, branch):
        return None
    if hold.seat.for_model:
        return steps.run_code(state, branch, "agent")
    return model_calls.plan_turn(state, branch)


def _must_begin_again(hold: Hold) -> bool:
    """A function that is called anew knows nothing of its earlier replies, and only a briefing can bring it files."""
    messages = hold.request.messages
    if invocations.goes_on(hold):
        return any(message.attachments for message in messages[1:])
    return any(message.role == "assistant" for message in messages)


def _give_up_on_model(branch: Branch) -> Event:
    hold = branch.hold
    if model_calls.has_fallback(hold):
        return Warned(hold.agent, prompts.CUT_OFF, falls_back=True, branch=branch.id)
    reason = (
        f"The model of {hold.agent} was cut off at max_output_tokens={hold.model.max_output:,} before it had replied. "
        "Raise that, or have it reason less."
    )
    return _fail(branch, reason)


def _brief(state: State, branch: Branch, why: Why) -> Event | None:
    carry = branch.team.roster.carry
    if carry in ("summary", "custom") and branch.hold.carried is None and _was_handed_over(state, branch):
        if carry == "custom":
            return steps.run_code(state, branch, "carry")
        step = model_calls.fit_summary(state, branch, "summary")
        return spending.out_of(state, branch, step) if isinstance(step, spending.Shortfall) else step
    return Briefed(branch.hold.agent, transfers.peers_on_offer(branch), why, branch=branch.id)


def _was_handed_over(state: State, branch: Branch) -> bool:
    return branch.sender is not None or (branch is state.root and state.start.earlier is not None)


# Applying.


def briefed(state: State, branch: Branch, event: Briefed) -> None:
    hold = branch.hold
    hold.take(GrowingRequest() if hold.request.messages else hold.request, event.peers)
    if hold.seat.for_model:
        hold.invocation = None
    else:
        hold.warning = None
    if not hold.by_code:
        requests.begin(state, branch)
        hold.carried = None
        if branch.team.exits:  # the seat's size knows nothing of them
            hold.request.extra += _TRANSFER_BYTES + sum(len(name.encode()) * 2 + 4 for name in branch.team.exits)


def warned(state: State, branch: Branch, event: Warned) -> None:
    hold = branch.hold
    if event.falls_back:
        hold.use_model(hold.choice + 1)
    if hold.warning is None:
        hold.warned_of_budget = True
    hold.warning = None
    requests.append(hold.request, Message("user", event.text))


def instructed(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    branch.hold.instruct(event.value)


def offered(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    hold = branch.hold
    hidden = tuple(event.value)
    if hidden != hold.hidden:
        hold.request.saved = None  # the provider's count was of a request with other tools
    hold.hidden = hidden
    hold.offered = True


def carried(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    branch.hold.carried = event.value


def summarised(state: State, branch: Branch, reply: Reply) -> None:
    branch.hold.carried = quoted(reply.text)
    branch.summaries[transcripts.reader(branch)] = (len(branch.transcript), reply.text)


def moved(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    """A Python agent or router has replied. One that made no choice leaves it to its model, if it has one."""
    hold = branch.hold
    hold.code_steps += 1
    if event.reply is not None:
        replies.take(state, branch, event.reply)
    elif hold.seat.models:
        hold.by_code = False
        hold.outdate("unsure")
    else:
        replies.strike(hold, prompts.EMPTY_REPLY)
    invocations.replied(state, branch, event)
