"""Forking a branch for each delegation, in the order in which they depend on each other."""

from collections.abc import Iterator

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.calls import answer
from swarm.core.contract import facts, work
from swarm.core.control import intake, transfers
from swarm.core.events import Answered, Ended, Event, Forked
from swarm.core.state.batch import Batch, DelegationSlot, Fan, Fork
from swarm.core.state.builtin_calls import known_as, listed, transfer_key
from swarm.core.state.state import Branch, State
from swarm.core.steps import spending, steps
from swarm.core.writes import approvals, remote_admission, unmade
from swarm_budgets import Spent
from swarm_contracts import Fact, Status

THERE_AND_BACK = Spent(hops=2)
_THE_RETURN = Spent(hops=1)


def plan_fork(state: State, branch: Branch, fan: Fan) -> Event | None:
    """The next thing that any delegation can do before it is under way."""
    at_work = sum(each.team is branch.team and each is not branch and not each.running for each in state.live.values())
    has_room = at_work < branch.team.roster.width
    gated = branch.hold.seat.gated
    for slot in branch.batch.delegations:
        if not slot.due or slot.busy:
            continue
        if slot.refusal or slot.needs or slot.to in gated:
            if event := _refuse_or_check(state, branch, slot):
                return event
            if _must_wait(branch, slot):
                continue
        if has_room and is_due(branch, slot) and (event := _fork(state, branch, slot, fan)):
            return event
    return None


def is_due(branch: Branch, slot: DelegationSlot) -> bool:
    """Whether it needs a first attempt, or another one that the run can afford."""
    return slot.due and not (slot.forks and spending.shortfall(branch, THERE_AND_BACK))


def ended_as(slot: DelegationSlot, status: Status) -> bool:
    return slot.outcome is not None and slot.outcome.status is status


def _must_wait(branch: Branch, slot: DelegationSlot) -> bool:
    # The last is the likeliest to be unfinished, so this seldom looks further.
    return any(is_due(branch, need) or (need.forks and not need.outcome) for need in reversed(slot.needs))


def _refuse_or_check(state: State, branch: Branch, slot: DelegationSlot) -> Event | None:
    seat = branch.hold.seat
    if slot.refusal:
        return answer(branch, slot, "refused", slot.refusal, to=slot.to[:100])
    if slot.check and slot.check.verdict != "ok":
        return answer(branch, slot, "refused", prompts.REFUSED.format(reason=slot.check.reason), to=slot.to)
    if slot.forks or (slot.needs and _must_wait(branch, slot)):
        return None
    if slot.to != seat.join.reviewer and not all(ended_as(need, Status.completed) for need in slot.needs):
        return skip(branch, slot, prompts.MISSING_DEPENDENCY)
    if slot.to in seat.gated and slot.check is None:
        return steps.run_code(state, branch, "route", slot.index)
    return None


def skip(branch: Branch, slot: DelegationSlot, text: str) -> Answered:
    """Leave a task undone, as work that is owed to its agent."""
    owed = prompts.OWED.format(agent=slot.to, work=slot.wish.task)
    return answer(branch, slot, "skipped", text, to=slot.to, gaps=(owed,))


def _fork(state: State, branch: Branch, slot: DelegationSlot, fan: Fan) -> Event | None:
    hold = branch.hold
    if inquiry := intake.before_peer(state, branch, slot.to):
        return intake.plan(state, branch, inquiry)
    if not slot.forks and (reason := remote_admission.refusal(state, branch, slot.to)):
        return answer(branch, slot, "refused", prompts.REFUSED.format(reason=reason), to=slot.to)
    task = slot.wish.task
    payload = slot.check.value if slot.check else slot.wish.payload
    last_asked = branch.team.asked.get(transfer_key(task, hold.agent, slot.to, payload))
    repeat = not slot.forks and last_asked == state.established
    if short := spending.shortfall(branch, Spent(hops=2, repeats=int(repeat))):
        if any(other.forks for other in fan.slots):
            return skip(branch, slot, prompts.NO_HOPS.format(limit=short.limit))
        return spending.out_of(state, branch, short)
    if slot.rework and slot.to != hold.seat.join.reviewer:
        task = prompts.REWORK.format(task=task, reason=fan.feedback)
        if slot.outcome and not state.old.hides_drafts_from_rework:
            draft = slot.outcome.answer if slot.outcome.output is None else render.as_text(slot.outcome.output)
            task += prompts.DRAFT.format(draft=render.clip(draft, render.largest(branch.team) // 2))
    return Forked(
        call=slot.index,
        child=f"{branch.id}.{branch.forks + 1}",
        sender=hold.agent,
        to=slot.to,
        task=task,
        payload=payload,
        after=tuple(need.index for need in slot.needs),
        repeat=repeat,
        branch=branch.id,
    )


def findings(slot: DelegationSlot, *, claims: bool) -> Iterator[Fact]:
    """What every attempt observed, and, if wanted, what the last one asserted."""
    for attempt in slot.forks:
        counts = claims and attempt is slot.forks[-1]
        yield from (fact for fact in attempt.facts if fact.observed or counts)


# Applying.


def arrange(branch: Branch, batch: Batch) -> None:
    """Work out once what each delegation of a new reply builds on, and which of them can never run."""
    slots = list(batch.delegations)
    batch.fan = Fan(slots)
    seat = branch.hold.seat
    for slot in slots:
        if slot.to == seat.join.reviewer:  # a reviewer builds on all the others
            slot.needs = tuple(other for other in slots if other.to != slot.to)
        elif slot.wish.after:
            names = [known_as(name, seat.delegates) for name in listed(slot.wish.after)]
            slot.needs = tuple(other for other in slots if other is not slot and other.to in names)
    for slot in slots:
        slot.refusal = _refusal(branch, slot)


def _refusal(branch: Branch, slot: DelegationSlot) -> str | None:
    delegates = branch.hold.seat.delegates
    if slot.to not in delegates:
        return prompts.UNREACHABLE.format(to=slot.to[:100], peers=prompts.names(delegates))
    if branch.depth >= branch.team.roster.depth:
        return prompts.TOO_MANY_LEVELS.format(depth=branch.team.roster.depth)
    if not (slot.wish.after or slot.needs):
        return None
    given = {need.to for need in slot.needs}
    available = given.union(branch.team.path)
    unknown = [name for name in listed(slot.wish.after) if known_as(name, delegates) not in available]
    if unknown or _waits_for_itself(slot):
        return prompts.CIRCULAR.format(agents=prompts.names(unknown or sorted(given)))
    return None


def _waits_for_itself(slot: DelegationSlot) -> bool:
    reached: set[DelegationSlot] = set()
    frontier = set(slot.needs)
    while frontier and slot not in frontier:
        reached |= frontier
        frontier = {need for other in frontier if not other.refusal for need in other.needs} - reached
    return slot in frontier


def forked(state: State, parent: Branch, event: Forked) -> None:
    team = parent.team
    fan = parent.batch.fan
    assert fan
    unmade.taken_up(state, parent)
    spending.charge(parent, Spent(hops=1, repeats=int(event.repeat)))
    spending.hold_back(state, team.ledgers, _THE_RETURN)
    team.asked[transfer_key(event.task, event.sender, event.to, event.payload)] = state.established
    child = Branch(
        event.child,
        team,
        team.give_control(event.to),
        parent=parent,
        depth=parent.depth + 1,
        shares=(spending.equal_share(state, len(fan.slots)), *parent.shares),
        sender=event.sender,
        task=event.task,
        speaks_to_user=parent.speaks_to_user and parent.batch.delegation(event.call).wish.final,
        payload=event.payload,
        version=parent.version,
        facts=list(parent.facts),
        latest=dict(parent.latest),
        older=parent.older,
        visits={event.to: 1},
        transcript=list(parent.transcript),
        summaries=dict(parent.summaries),
    )
    for index in (*event.after, event.call):  # its own earlier attempts count too, without their claims
        earlier = parent.batch.delegation(index)
        for fact in findings(earlier, claims=index != event.call):
            facts.add(state, child, fact)
        child.transcript += [line for attempt in earlier.forks for line in attempt.lines]
    child.inherited = len(child.facts)
    child.inherited_lines = len(child.transcript)
    slot = parent.batch.delegation(event.call)
    slot.forks += (Fork(child.id),)
    slot.due = slot.rework = False
    fan.running[child.id] = slot
    parent.forks += 1
    parent.running += 1
    state.live[child.id] = child
    slot.takes_up += tuple(item for item, agent in parent.owed.items() if agent == event.to)
    work.hand_to(parent, event.to)
    transfers.new_version(state, child)


def returned(state: State, child: Branch, event: Ended) -> None:
    """A delegated branch has ended. What it found waits in its slot until the join."""
    parent = child.parent
    assert parent and parent.batch.fan
    fan = parent.batch.fan
    work.mark_done(child, event.done)
    if event.answer and not child.halt:
        facts.infer(state, child, prompts.ANSWER_OF.format(agent=event.agent), event.answer, event.agent)
    if event.output is not None and child.hold.seat.typed:
        facts.infer(state, child, prompts.OUTPUT_OF.format(agent=event.agent), event.output, event.agent, child.task)
    del state.live[child.id]
    parent.running -= 1
    spending.release(state, child.team.ledgers, _THE_RETURN, used=_THE_RETURN)
    approvals.withdraw_undecided(state, child)
    slot = fan.running.pop(child.id)
    attempt = slot.forks[-1]
    attempt.outcome = event
    attempt.halted = child.halt is not None
    attempt.facts = child.facts[child.inherited :]
    if not parent.hold.seat.join.reads:  # the writes stay, or they might be asked for again
        attempt.facts = [fact for fact in attempt.facts if fact.effect or not fact.observed]
    attempt.done = child.done
    if parent.hold.seat.join.reads:
        attempt.lines = child.transcript[child.inherited_lines :]
    if event.status is Status.completed:
        fan.completed += 1
    elif event.status is Status.failed:
        failures = sum(bool(each.outcome and each.outcome.status is Status.failed) for each in slot.forks)
        slot.due = failures <= parent.hold.seat.join.retries
