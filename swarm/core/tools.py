"""Whether and when a tool runs.

A call passes these in order, and passes them all again each time that it is planned: the constraints, the user's
checks, the table of writes, the facts that it requires, approval, its turn in the reply, freshness, and the budget.
"""

from typing import Any

from msgspec.structs import replace

from swarm.core import approvals, calls, facts, freshness, prompts, render, spending, writes
from swarm.core.arguments import canonical
from swarm.core.batch import ToolCheck, ToolSlot
from swarm.core.calls import answer
from swarm.core.events import Answered, CodeFinished, CodeStarted, Event, ToolFinished, ToolStarted
from swarm.core.roster import ToolCard
from swarm.core.state import Branch, State
from swarm.core.steps import back_off, backoff_seconds, run_code
from swarm_budgets import Cap, Spent
from swarm_contracts.constraints import blocking


def plan(state: State, branch: Branch) -> Event | None:
    """Reads run side by side. A write waits for the calls before it, and the calls after it wait for the write."""
    slots = branch.batch.tools
    after_write = False
    for slot in slots:
        card = branch.hold.seat.tools[slot.call.name]
        its_turn = slot is slots[0] or not (after_write or card.effect)
        if not slot.busy and (event := _plan_call(state, branch, slot, card, its_turn)):
            return event
        after_write = after_write or card.effect is not None
    return None


def _plan_call(state: State, branch: Branch, slot: ToolSlot, card: ToolCard, its_turn: bool) -> Event | None:
    if slot.backoff is not None:
        return back_off(state, branch, slot.backoff, slot.index)
    if card.effect and not slot.write and (refusal := _forbidden(state, branch, slot, card.effect)):
        return refusal
    if card.checked and slot.check is None:
        return run_code(state, branch, "tool", slot.index)
    if slot.check and slot.check.verdict == "retry":
        return answer(branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=slot.check.reason))
    if card.effect and (earlier := writes.in_the_way(state, slot, card)):
        return writes.plan_repeat(state, branch, slot, card, earlier)
    if card.requires and (refusal := freshness.missing(branch, slot, card)):
        return refusal
    if slot.checked and slot.checked.approval and not slot.attempts and not approvals.is_given(state, slot):
        return approvals.plan(state, branch, slot, card)
    if not its_turn:
        return None
    if slot.stale:
        return answer(branch, slot, "stale", slot.stale)
    step = freshness.plan_refresh(state, branch, slot, card) or _start(state, branch, slot, card)
    if isinstance(step, ToolStarted) and (short := spending.shortfall(branch, step.reserved)):
        return spending.out_of(state, branch, short)
    return step


def _forbidden(state: State, branch: Branch, slot: ToolSlot, effect: str) -> Event | None:
    if rule := blocking(state.constraints, effect):
        return answer(branch, slot, "blocked", prompts.BLOCKED.format(constraint=rule.text, effect=effect))
    if branch.batch.unreadable:
        return answer(branch, slot, "skipped", prompts.HELD_BACK)
    return None


def _start(state: State, branch: Branch, slot: ToolSlot, card: ToolCard) -> ToolStarted:
    name = slot.call.name
    repeat = not slot.attempts and canonical(name, slot.arguments) in branch.team.asked
    cost = Spent(spend=card.cost, repeats=int(repeat))
    if card.team is not None:
        cost += _grant(state, branch, card.team, cost)
    identity = slot.checked.identity if slot.checked else None
    return ToolStarted(
        step=state.steps + 1,
        agent=branch.hold.agent,
        tool=name,
        arguments=slot.arguments,
        call=slot.index,
        key=identity and writes.key_for(state, identity),
        identity=identity,
        repeat=repeat,
        reserved=cost,
        branch=branch.id,
    )


def _grant(state: State, branch: Branch, most: Cap, own: Spent) -> Spent:
    """What a nested team may draw: an equal part of what is left, beside whatever else is ready to start."""
    tools = branch.hold.seat.tools
    teams = sum(not slot.busy and bool(tools[slot.call.name].team) for slot in branch.batch.tools)
    ways = max(1, teams) * max(1, sum(not each.running for each in state.live.values()))
    lefts = [ledger.left() for ledger in branch.hold.ledgers]
    amounts: dict[str, Any] = {}
    for name in ("hops", "calls", "tokens", "spend", "repeats"):
        spare = [max(0, left - getattr(own, name)) for cap in lefts if (left := getattr(cap, name)) is not None]
        options = [left / ways if name == "spend" and left else left // ways for left in spare]
        options += [] if getattr(most, name) is None else [getattr(most, name)]
        if options:
            amounts[name] = min(options)
    return Spent(**amounts)


# Applying.


def checked(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    assert step.call is not None
    slot = branch.batch.tool(step.call)
    slot.check = event
    if event.verdict == "ok":
        slot.checked = ToolCheck(event.value["identity"], bool(event.value["approval"]))


def not_run(state: State, branch: Branch, event: Answered) -> None:
    slot = branch.batch.slots[event.call]
    value = None
    if isinstance(slot, ToolSlot):
        approvals.withdraw(state, slot)
        if event.outcome in ("duplicate", "unknown"):
            value = writes.asked_again(state, branch, slot)
    if event.outcome == "stale":
        branch.team.stale[event.tool] = None
    calls.answered(state, branch, event, value)


def started(state: State, branch: Branch, step: ToolStarted) -> None:
    assert step.call is not None
    slot = branch.batch.tool(step.call)
    slot.busy = True
    spending.charge(branch, step.reserved)
    if step.mode == "run":
        branch.team.asked[canonical(step.tool, step.arguments)] = state.established
        approvals.use(state, slot)
        if step.key:
            writes.submitted(state, step)


def finished(state: State, branch: Branch, step: ToolStarted, event: ToolFinished) -> None:
    assert step.call is not None
    slot = branch.batch.tool(step.call)
    slot.busy = False
    spending.settle(branch, step.reserved, event.charged)
    for constraint in event.constraints:
        state.constraints += (replace(constraint, since=len(state.team.messages)),)
    card = branch.team.roster.card(step.agent, step.tool)
    if event.outcome == "broke" or (event.outcome == "unknown" and step.mode == "confirm"):
        if event.error != prompts.INTERRUPTED:
            slot.attempts += 1
        if slot.attempts <= card.retries and not branch.halt:
            slot.backoff = backoff_seconds(state, slot.attempts)
            return
    if step.mode == "refresh":
        freshness.refreshed(state, branch, slot, step, event)
        return
    if step.key:
        writes.finished(state, branch, slot, step, event)
    if event.outcome != "unknown":  # planning reads that back, or tells the model
        _give_result(state, branch, slot, step, event, card)


def _give_result(
    state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished, card: ToolCard
) -> None:
    if event.outcome == "invalid":
        calls.resolve(branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=event.error))
    elif event.outcome == "ok":
        slot.fact = facts.observe(state, branch, step, card, event.value, failed=False).id
        branch.team.stale.pop(step.tool, None)
        calls.resolve(branch, slot, "ok", render.as_text(event.value), event.value)
    else:
        slot.fact = facts.observe(state, branch, step, card, event.error, failed=True).id
        calls.resolve(branch, slot, "failed", prompts.TOOL_FAILED.format(error=event.error))
