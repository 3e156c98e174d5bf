"""Whether and when a tool runs: constraints, identity, approval, freshness and cost."""

from hashlib import sha256
from typing import Any

from swarm.core import prompts, render
from swarm.core.apply.tools import as_text
from swarm.core.arguments import canonical
from swarm.core.events import ApprovalAsked, Event, Pending, ToolStarted, WaitStarted, Write
from swarm.core.plan.answers import answer, answer_again, out_of
from swarm.core.plan.turns import code
from swarm.core.roster import Fresh, ToolCard
from swarm.core.state import Branch, Slot, State, visible
from swarm_budgets import Cap, Spent
from swarm_contracts import Fact


def next_event(state: State, branch: Branch, slots: list[Slot]) -> Event | None:
    """Reads run side by side. A write waits for the calls before it, and the calls after it wait for the write."""
    after_write = False
    for slot in slots:
        card = branch.hold.seat.tools[slot.call.name]
        its_turn = slot is slots[0] or not (after_write or card.effect)
        if not slot.busy and (event := _next_for(state, branch, slot, card, its_turn)):
            return event
        after_write = after_write or card.effect is not None
    return None


def _next_for(state: State, branch: Branch, slot: Slot, card: ToolCard, its_turn: bool) -> Event | None:
    if slot.backoff is not None:
        return WaitStarted(state.steps + 1, branch.hold.agent, slot.backoff, "backoff", slot.index, branch=branch.id)
    if card.effect and not slot.write and (refusal := _forbidden(state, branch, slot, card.effect)):
        return refusal
    if card.checked and slot.check is None:
        return code(state, branch, "tool", slot.index)
    if slot.check and slot.check.verdict == "retry":
        return answer(branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=slot.check.reason))
    write = state.latest_write(slot)
    if (
        write
        and (write.state != "failed" or slot.write)
        and not (write.state == "confirmed" and card.repeatable and not slot.write)
    ):
        return _asked_before(state, branch, slot, card, write)
    if missing := next((need for need in card.requires if _reading(branch, slot, need) is None), None):
        return answer(branch, slot, "stale", prompts.READ_FIRST.format(tool=missing.name))
    if slot.check and slot.check.value["approval"] and not slot.attempts:
        approved, event = _approval(state, branch, slot, card)
        if not approved:
            return event
    return _start(state, branch, slot, card, write) if its_turn else None


def _forbidden(state: State, branch: Branch, slot: Slot, effect: str) -> Event | None:
    for constraint in state.constraints:
        if effect in constraint.forbids:
            return answer(branch, slot, "blocked", prompts.BLOCKED.format(constraint=constraint.text, effect=effect))
    return answer(branch, slot, "skipped", prompts.HELD_BACK) if branch.hold.unreadable else None


def _asked_before(state: State, branch: Branch, slot: Slot, card: ToolCard, write: Write) -> Event | None:
    """A write is not made again while it is in flight, done, or of unknown outcome."""
    if any(getattr(step, "key", None) == write.key for step in state.open.values()):
        return None
    if write.state == "unknown":
        return read_back(state, branch, slot) or answer(
            branch, slot, "unknown", prompts.UNKNOWN.format(error=write.value)
        )
    if write.state == "failed":  # another branch or a person found that out, after this call had made it
        return answer(branch, slot, "skipped", prompts.TOOL_FAILED.format(error=prompts.NOT_WRITTEN))
    value = (
        render.clip(as_text(write.value), 4_000)
        if visible(branch.hold, write.agent, card.private)
        else prompts.WITHHELD
    )
    return answer_again(state, branch, slot, "duplicate", prompts.DUPLICATE.format(value=value))


def read_back(state: State, branch: Branch, slot: Slot) -> ToolStarted | None:
    """The step that asks `confirm` about this call's unknown write, while that is worth trying."""
    write = state.latest_write(slot)
    if write is None or write.state != "unknown":
        return None
    card = state.roster.card(write.agent, write.tool)
    if not card.confirms or slot.attempts > card.retries:
        return None
    return ToolStarted(
        state.steps + 1,
        write.agent,
        write.tool,
        write.arguments,
        slot.index,
        write.key,
        mode="confirm",
        branch=branch.id,
    )


def _approval(state: State, branch: Branch, slot: Slot, card: ToolCard) -> tuple[bool, Event | None]:
    """Whether the call is approved; if not, what to do about it now."""
    approval = state.approvals.get(canonical(slot.call.name, slot.arguments))
    if approval is None:
        expires_at = None if card.expires is None else state.now + card.expires
        pending = Pending(next_id(state), branch.hold.agent, slot.call.name, slot.arguments, expires_at=expires_at)
        return False, ApprovalAsked(pending, slot.index, branch=branch.id)
    if approval.decision and approval.decision.answer is not True:
        return False, answer_again(state, branch, slot, "denied", prompts.DENIED)
    if approval.pending.expires_at is not None and state.now > approval.pending.expires_at:
        return False, answer(branch, slot, "denied", prompts.EXPIRED)
    return approval.decision is not None, None


def next_id(state: State) -> str:
    return f"a{state.approval_count + 1}"


def _reading(branch: Branch, slot: Slot, need: Fresh) -> Fact | None:
    """The newest result of the needed tool whose arguments agree with this call's."""
    arguments = slot.arguments
    readings = (f for f in branch.latest.values() if f.name == need.name and f.observed and not f.failed)
    agreeing = (f for f in readings if all(str(arguments.get(key, v)) == str(v) for key, v in (f.scope or {}).items()))
    return max(agreeing, key=lambda fact: fact.at, default=None)


def _start(state: State, branch: Branch, slot: Slot, card: ToolCard, before: Write | None) -> Event | None:
    if slot.stale:
        return answer(branch, slot, "stale", slot.stale)
    for need in card.requires:
        fact = _reading(branch, slot, need)
        if fact and state.now - fact.at > need.seconds and need.name not in slot.refreshed:
            if fact.name not in getattr(state.roster.seats.get(fact.agent), "tools", ()):
                return answer(branch, slot, "stale", prompts.NOT_REFRESHED.format(tool=need.name))
            cost = Spent(spend=state.roster.card(fact.agent, fact.name).cost)
            step = ToolStarted(
                state.steps + 1,
                fact.agent,
                fact.name,
                fact.scope or {},
                slot.index,
                mode="refresh",
                reserved=cost,
                branch=branch.id,
            )
            return _if_affordable(state, branch, step)
    name, arguments = slot.call.name, slot.arguments
    repeat = not slot.attempts and canonical(name, arguments) in state.asked
    cost = Spent(spend=card.cost, repeats=int(repeat))
    if card.team is not None:
        cost += _grant(state, branch, card.team, cost)
    identity = slot.check.value["identity"] if slot.check else None
    key = None
    if identity:
        again = before.key if before else ""  # a repeatable write gets a new key, and a failed one keeps its own
        key = again if before and before.state == "failed" else _key(state.start.run_id, identity, again)
    step = ToolStarted(
        state.steps + 1,
        branch.hold.agent,
        name,
        arguments,
        slot.index,
        key,
        identity,
        "run",
        repeat,
        cost,
        branch=branch.id,
    )
    return _if_affordable(state, branch, step)


def _key(*parts: str) -> str:
    return sha256("\0".join(parts).encode()).hexdigest()[:32]


def _if_affordable(state: State, branch: Branch, step: ToolStarted) -> Event | None:
    for ledger in state.ledgers(branch.hold.agent):
        if limit := ledger.short_of(step.reserved):
            return out_of(state, branch, ledger, limit)
    return step


def _grant(state: State, branch: Branch, most: Cap, own: Spent) -> Spent:
    """What a nested team may draw: an equal part of what is left, beside whatever else is ready to start."""
    tools = branch.hold.seat.tools
    teams = sum(
        s.result is None and not s.busy and s.call.name in tools and bool(tools[s.call.name].team)
        for s in branch.hold.slots
    )
    ways = max(1, teams) * max(1, sum(not each.running for each in state.live.values()))
    lefts = [ledger.left() for ledger in state.ledgers(branch.hold.agent)]
    amounts: dict[str, Any] = {}
    for name in ("hops", "calls", "tokens", "spend", "repeats"):
        spare = [max(0, left - getattr(own, name)) for cap in lefts if (left := getattr(cap, name)) is not None]
        options = [left / ways if name == "spend" and left else left // ways for left in spare]
        options += [] if getattr(most, name) is None else [getattr(most, name)]
        if options:
            amounts[name] = min(options)
    return Spent(**amounts)
