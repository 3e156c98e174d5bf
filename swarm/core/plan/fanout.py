"""Delegations: forking branches in the order that they depend on each other, and joining them by the holder's rule."""

from typing import Any

from swarm.core import prompts, settle
from swarm.core.arguments import listed, transfer_key
from swarm.core.events import ApprovalAsked, Ended, Event, Forked, Halted, Joined, Pending, Vetoed, WaitStarted
from swarm.core.plan.answers import answer, known_as, out_of
from swarm.core.plan.tools import next_id
from swarm.core.plan.turns import code
from swarm.core.state import Branch, Fan, Slot, State
from swarm_budgets import Spent
from swarm_contracts import Status

_THERE_AND_BACK = Spent(hops=2)


def next_event(state: State, branch: Branch, slots: list[Slot]) -> Event | None:
    fan, rule = branch.hold.fan, branch.hold.seat.join
    assert fan
    if fan.late or _has_quorum(branch):
        event = _call_off(branch, slots, fan)
    else:
        event = next(
            filter(None, (_fork(state, branch, slot, fan) for slot in slots if _is_due(state, branch, slot))), None
        )
    if event:
        return event
    if branch.running and rule.seconds is not None and fan.timer is None and not fan.late:
        return WaitStarted(state.steps + 1, branch.hold.agent, rule.seconds, "join", branch=branch.id)
    over = fan.late or _has_quorum(branch)
    if branch.running or any(slot.busy or (not over and _is_due(state, branch, slot)) for slot in slots):
        return None
    return _decide(state, branch, fan)


def target(branch: Branch, slot: Slot) -> str:
    return known_as(slot.typed.agent, branch.hold.seat.delegates)


def _outcome(slot: Slot) -> Ended | None:
    return slot.children[-1].outcome if slot.children else None


def _ended_as(slot: Slot, status: Status) -> bool:
    outcome = _outcome(slot)
    return outcome is not None and outcome.status is status


def _has_quorum(branch: Branch) -> bool:
    quorum = branch.hold.seat.join.quorum
    return quorum is not None and sum(_ended_as(slot, Status.completed) for slot in branch.hold.slots) >= quorum


def _is_due(state: State, branch: Branch, slot: Slot) -> bool:
    """Whether a delegation needs a first attempt, or another one that the run can afford."""
    if slot.result or not slot.children:
        return slot.result is None
    failures = sum(bool(child.outcome and child.outcome.status is Status.failed) for child in slot.children)
    wanted = slot.again or (_ended_as(slot, Status.failed) and failures <= branch.hold.seat.join.retries)
    return wanted and not state.ledger.short_of(_THERE_AND_BACK)


def _call_off(branch: Branch, slots: list[Slot], fan: Fan) -> Event | None:
    for slot in slots:
        if not slot.children and not slot.busy:
            return _skip(branch, slot, prompts.NOT_NEEDED, gap=not _has_quorum(branch))
        if slot.children and not (child := slot.children[-1]).outcome and not (child.halt and child.halt.cut != "none"):
            reason = (
                "It did not return before the join's deadline." if fan.late else "The quorum was reached without it."
            )
            return Halted(Status.cancelled, reason, cut="reads", branch=child.id)
    return None


def _skip(branch: Branch, slot: Slot, text: str, *, gap: bool = True) -> Event:
    to = target(branch, slot)
    return answer(branch, slot, "skipped", text, to, (prompts.OWED.format(agent=to, work=slot.typed.task),) * gap)


def _needs(branch: Branch, slot: Slot) -> list[Slot]:
    """The delegations that this one builds on. A reviewer builds on all the others."""
    seat = branch.hold.seat
    others = [s for s in branch.hold.slots if s is not slot and s.call.name == "delegate" and s.typed]
    if target(branch, slot) == seat.join.reviewer:
        return [other for other in others if target(branch, other) != seat.join.reviewer]
    names = [known_as(name, seat.delegates) for name in listed(slot.typed.after)]
    return [other for other in others if target(branch, other) in names]


def _refusal(state: State, branch: Branch, slot: Slot) -> str | None:
    to, delegates = target(branch, slot), branch.hold.seat.delegates
    if to not in delegates:
        return prompts.UNREACHABLE.format(to=to[:100], peers=prompts.names(delegates))
    if branch.id.count(".") >= state.roster.depth:
        return prompts.TOO_MANY_LEVELS.format(depth=state.roster.depth)
    if slot.check and slot.check.verdict == "retry":
        return prompts.REFUSED.format(reason=slot.check.reason)
    reached, queue = set[int](), _needs(branch, slot)
    while queue:
        if (other := queue.pop()).index not in reached and other.result is None:
            reached.add(other.index)
            queue += _needs(branch, other)
    given = {target(branch, other) for other in _needs(branch, slot)}
    unknown = [name for name in listed(slot.typed.after) if known_as(name, delegates) not in (*given, *state.path)]
    if unknown or slot.index in reached:
        return prompts.CIRCULAR.format(agents=prompts.names(unknown or sorted(given)))
    return None


def _fork(state: State, branch: Branch, slot: Slot, fan: Fan) -> Event | None:
    hold, to, needs = branch.hold, target(branch, slot), _needs(branch, slot)
    if slot.busy:
        return None
    if not slot.children and (refusal := _refusal(state, branch, slot)):
        return answer(branch, slot, "refused", refusal, to[:100])
    if any(_is_due(state, branch, other) or (other.children and not _outcome(other)) for other in needs):
        return None
    if not slot.children and to != hold.seat.join.reviewer and not all(_ended_as(n, Status.completed) for n in needs):
        return _skip(branch, slot, prompts.MISSING_DEPENDENCY)
    if to in hold.seat.gated and slot.check is None:
        return code(state, branch, "route", slot.index)
    if sum(not each.running and each is not branch for each in state.live.values()) >= state.roster.width:
        return None
    payload, task = slot.check.value if slot.check else slot.typed.payload, slot.typed.task
    repeat = not slot.children and state.asked.get(transfer_key(task, hold.agent, to, payload)) == state.established
    if limit := state.ledger.short_of(Spent(hops=2, repeats=repeat)):
        begun = any(other.children for other in hold.slots)
        return (
            _skip(branch, slot, prompts.NO_HOPS.format(limit=limit))
            if begun
            else out_of(state, branch, state.ledger, limit)
        )
    if slot.again and to != hold.seat.join.reviewer:
        task = prompts.REWORK.format(task=task, reason=fan.feedback)
    after = tuple(other.index for other in needs)
    return Forked(
        slot.index, f"{branch.id}.{branch.forks + 1}", hold.agent, to, task, payload, after, repeat, branch=branch.id
    )


def _decide(state: State, branch: Branch, fan: Fan) -> Event | None:
    """Every branch is back: let the reviewer send work back, settle conflicts, and join."""
    hold, rule = branch.hold, branch.hold.seat.join
    for slot in hold.slots:
        outcome = _outcome(slot)
        vetoes = outcome and outcome.agent == rule.reviewer and outcome.status is Status.rejected and not slot.again
        redo = Spent(hops=2 * sum(bool(each.children) for each in hold.slots))
        if outcome and vetoes and fan.rounds < rule.rounds and not fan.late and not state.ledger.short_of(redo):
            return Vetoed(outcome.agent, outcome.answer, branch=branch.id)
    if fan.timer is not None:
        return settle.lost(state.open[fan.timer])
    disputes = conflicts(branch)
    if disputes and rule.arbiter and fan.winners is None:
        if branch.busy or fan.asked:
            return None
        if rule.arbiter == "code":
            return code(state, branch, "resolve")
        agents = dict.fromkeys(agent for values in disputes.values() for agent in values)
        options = {a: {name: values[a] for name, values in disputes.items() if a in values} for a in agents}
        return ApprovalAsked(Pending(next_id(state), hold.agent, options=options), branch=branch.id)
    return join(branch, fan.winners or {})


def conflicts(branch: Branch) -> dict[str, dict[str, Any]]:
    """Facts that branches asserted with different values: for each, every agent's value, in declared order."""
    claims: dict[str, dict[str, Any]] = {}
    for slot in branch.hold.slots:
        if slot.children and slot.result is None and not (child := slot.children[-1]).halt:
            for fact in child.facts[child.inherited :]:
                if fact.kind == "inferred" and fact.standing is None:
                    claims.setdefault(fact.name, {})[fact.agent] = fact.value
    return {name: by for name, by in claims.items() if any(value != next(iter(by.values())) for value in by.values())}


def join(branch: Branch, winners: dict[str, str | None]) -> Joined:
    hold, rule = branch.hold, branch.hold.seat.join
    ranking = (rule.reviewer,) if rule.reviewer else rule.priority
    verdicts = {
        name: winners.get(name) or next((agent for agent in ranking if agent in values), None)
        for name, values in conflicts(branch).items()
    }
    owed = {}
    for slot in hold.slots:
        outcome = _outcome(slot)
        if outcome and outcome.suggests:
            owed[prompts.OWED.format(agent=outcome.suggests, work=outcome.answer or prompts.ITS_PART)] = (
                outcome.suggests
            )
        elif outcome and outcome.status not in (Status.completed, Status.waiting) and not _has_quorum(branch):
            to = target(branch, slot)
            work = f"{slot.typed.task} ({outcome.status}: {' '.join(outcome.gaps)})"
            owed[prompts.OWED.format(agent=to, work=work)] = to
    return Joined(hold.agent, verdicts, owed, branch=branch.id)
