"""Folding in tool calls: their facts, and the state of each write."""

from typing import Any

from msgspec import json
from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.apply.knowledge import add_fact
from swarm.core.apply.replies import backoff
from swarm.core.apply.slots import resolve
from swarm.core.arguments import canonical
from swarm.core.events import ApprovalAsked, ToolFinished, ToolStarted, Write
from swarm.core.state import Approval, Branch, Slot, State, visible
from swarm_contracts import Fact


def approval_asked(state: State, branch: Branch, event: ApprovalAsked) -> None:
    state.approval_count += 1
    pending = event.pending
    if pending.tool is not None:
        state.approvals[canonical(pending.tool, pending.arguments)] = Approval(pending, branch.id)
    elif branch.hold.fan:
        branch.hold.fan.asked = pending


def tool_started(state: State, branch: Branch, event: ToolStarted) -> None:
    for ledger in state.ledgers(branch.hold.agent):
        ledger.charge(event.reserved)
    if event.call is not None:
        branch.hold.slots[event.call].busy = True
    if event.mode == "run":
        call = canonical(event.tool, event.arguments)
        state.asked[call] = state.established
        state.approvals.pop(call, None)  # an approval is used once
        if event.key and event.identity:
            state.writes[event.key] = Write(
                event.key, event.identity, event.agent, event.tool, event.arguments, "submitted"
            )
            state.write_keys[event.identity] = event.key


def tool_finished(state: State, branch: Branch, step: ToolStarted, event: ToolFinished) -> None:
    for ledger in state.ledgers(branch.hold.agent):
        ledger.settle(step.reserved, event.charged)
    for constraint in event.constraints:
        state.constraints += (replace(constraint, since=len(state.messages)),)
    if step.call is None:
        _undone(state, step, event)
        return
    slot = branch.hold.slots[step.call]
    slot.busy = False
    card = state.roster.card(step.agent, step.tool)
    if event.outcome == "broke" or (event.outcome == "unknown" and step.mode == "confirm"):
        slot.attempts += event.error != prompts.INTERRUPTED
        if slot.attempts <= card.retries and not branch.halt:
            slot.backoff = backoff(state, slot.attempts)
            return
    if step.key:
        _written(state, branch, slot, step, event)
    elif step.mode == "refresh":
        _refreshed(state, branch, slot, step, event)
    else:
        _answer(state, branch, slot, step, event)


def _answer(state: State, branch: Branch, slot: Slot, step: ToolStarted, event: ToolFinished) -> None:
    if event.outcome == "invalid":
        resolve(state, branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=event.error))
        return
    ok = event.outcome == "ok"
    slot.fact = _observe(state, branch, step, event.value if ok else event.error, failed=not ok).id
    if ok:
        state.stale.pop(step.tool, None)
        resolve(state, branch, slot, "ok", as_text(event.value), event.value)
    else:
        resolve(state, branch, slot, "failed", prompts.TOOL_FAILED.format(error=event.error))


def _written(state: State, branch: Branch, slot: Slot, step: ToolStarted, event: ToolFinished) -> None:
    write = state.writes[step.key or ""]
    slot.write = write.key
    if event.outcome == "unknown":  # planning reads it back, or tells the model
        state.writes[write.key] = replace(
            write, state="unknown", value=event.error if step.mode == "run" else write.value
        )
        state.doubted.add(write.key)
        if step.mode == "run":
            slot.attempts = 0
            _observe(state, branch, step, prompts.UNKNOWN.format(error=event.error), failed=True)
        else:
            slot.attempts = 1 + state.roster.card(step.agent, step.tool).retries
        return
    state.doubted.discard(write.key)
    if event.outcome == "ok":
        state.writes[write.key] = replace(write, state="confirmed", value=event.value)
        state.confirmed.append(write.key)
    else:
        state.writes[write.key] = replace(write, state="failed", value=event.error)
    _answer(state, branch, slot, step, event)


def _refreshed(state: State, branch: Branch, slot: Slot, step: ToolStarted, event: ToolFinished) -> None:
    slot.attempts, slot.refreshed = 0, (*slot.refreshed, step.tool)
    if event.outcome != "ok":
        slot.stale = prompts.NOT_REFRESHED.format(tool=step.tool)
        return
    before = branch.latest[canonical(step.tool, step.arguments)]
    fact = _observe(state, branch, step, event.value, failed=False)
    if fact.version != before.version:
        value = as_text(fact.value) if visible(branch.hold, fact.agent, fact.private) else prompts.WITHHELD
        slot.stale = prompts.CHANGED.format(tool=step.tool, value=value[:4_000])


def _undone(state: State, step: ToolStarted, event: ToolFinished) -> None:
    write = state.writes[step.key or ""]
    assert state.undoing is not None
    state.undoing[write.key] = event.error
    if event.outcome == "ok":
        state.writes[write.key] = replace(write, state="undone")
        _observe(state, state.root, step, prompts.WAS_UNDONE, failed=True)
    elif event.outcome == "unknown":
        state.writes[write.key] = replace(write, state="unknown")
        state.doubted.add(write.key)


def _observe(state: State, branch: Branch, step: ToolStarted, value: Any, failed: bool) -> Fact:
    card = state.roster.card(step.agent, step.tool)
    before = None if failed else branch.latest.get(canonical(step.tool, step.arguments))
    fact = Fact(
        f"f{state.fact_count + 1}",
        step.tool,
        value,
        "observed",
        step.agent,
        step.at,
        source=step.step,
        scope=step.arguments,
        version=before.version + (before.value != value) if before else 1,
        effect=card.effect,
        failed=failed,
        private=card.private,
    )
    add_fact(state, branch, fact)
    return fact


def as_text(value: Any) -> str:
    return value if isinstance(value, str) and value else json.encode(value).decode()
