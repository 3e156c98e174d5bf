"""Folding in the life of a branch: forked, halted, ended and joined."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec.structs import replace

from swarm.core import prompts, render
from swarm.core.apply.control import mark_done
from swarm.core.apply.knowledge import add_fact, assert_fact, owe, revise, tell, visit
from swarm.core.apply.replies import release_aside, slot_for
from swarm.core.apply.slots import resolve
from swarm.core.arguments import transfer_key
from swarm.core.events import Ended, Forked, Halted, Joined, Started, ToolStarted, Vetoed, WaitStarted
from swarm.core.messages import Call
from swarm.core.state import Branch, Slot, State, take_control, visible
from swarm_budgets import Cap, Ledger, Spent
from swarm_contracts import Fact, Said, Status
from swarm_contracts.compact import quoted


def forked(state: State, parent: Branch, event: Forked) -> None:
    state.ledger.charge(Spent(hops=2, repeats=int(event.repeat)))  # the second hop is held for the return
    state.asked[transfer_key(event.task, event.sender, event.to, event.payload)] = state.established
    slots = parent.hold.slots
    child = Branch(
        event.child,
        take_control(state.roster, event.to),
        parent,
        _share(state, sum(slot.call.name == "delegate" for slot in slots)),
        sender=event.sender,
        task=event.task,
        payload=event.payload,
        version=parent.version,
        facts=list(parent.facts),
        latest=dict(parent.latest),
        visits={event.to: 1},
        transcript=list(parent.transcript),
        summary=parent.summary,
    )
    for index in (*event.after, event.call):
        for fact in _results(slots[index], claims=index != event.call):
            add_fact(state, child, fact)
        child.transcript += [line for each in slots[index].children for line in each.transcript[each.told :]]
    child.inherited, child.told = len(child.facts), len(child.transcript)
    slots[event.call].children += (child,)
    slots[event.call].again = False
    parent.forks, parent.running = parent.forks + 1, parent.running + 1
    state.live[child.id] = child
    visit(state, parent, event.to)
    revise(state, child)


def _share(state: State, ways: int) -> Ledger:
    left = state.ledger.left()
    return Ledger(
        Cap(
            calls=left.calls and left.calls // ways,
            tokens=left.tokens and left.tokens // ways,
            spend=left.spend and left.spend / Decimal(ways),
        )
    )


def _results(slot: Slot, *, claims: bool) -> Iterator[Fact]:
    """What every attempt observed, and, if wanted, what the last one asserted."""
    for child in slot.children:
        last = claims and child is slot.children[-1]
        yield from (fact for fact in child.facts[child.inherited :] if fact.observed or last)


def vetoed(state: State, branch: Branch, event: Vetoed) -> None:
    fan = branch.hold.fan
    assert fan
    fan.rounds, fan.feedback = fan.rounds + 1, event.reason
    for slot in branch.hold.slots:
        slot.again = bool(slot.children)


def joined(state: State, branch: Branch, event: Joined) -> None:
    hold = branch.hold
    slots = [slot for slot in hold.slots if slot.children and slot.result is None]
    outcomes = [outcome for slot in slots if (outcome := slot.children[-1].outcome)]
    hold.answers = tuple(o for o in outcomes if o.status in (Status.completed, Status.waiting) and not o.suggests)
    whole = len(hold.answers) == len(hold.slots) and not (event.conflicts or branch.halt)
    final = whole and all(slot.typed.final for slot in slots)
    veto = any(o.agent == hold.seat.join.reviewer and o.status is Status.rejected for o in outcomes)
    owe(branch, event.owed)
    visit(state, branch, hold.agent)
    revise(state, branch)
    for slot, outcome in zip(slots, outcomes, strict=True):
        child = slot.children[-1]
        facts = [
            _judged(fact, event, veto and outcome.status is not Status.rejected) for fact in _results(slot, claims=True)
        ]
        answer = prompts.ANSWER_OF.format(agent=outcome.agent)
        for fact in facts:
            state.lines.pop(fact.id, None)
            if fact.name != answer or not final:  # a relayed answer becomes a message instead
                add_fact(state, branch, fact)
        mark_done(branch, tuple(child.done))
        branch.transcript += [line for each in slot.children for line in each.transcript[each.told :]]
        asserted = [f for f in facts if not f.observed and f.name != answer and visible(hold, f.agent, f.private)]
        text = _report(outcome, asserted) + (_verdicts(event) if slot is slots[-1] else "")
        resolve(state, branch, slot, "ok" if outcome.status is Status.completed else "failed", text, outcome)
    if final:
        hold.slots = [slot_for(hold, 0, Call("finish", {"relay": True}))]


def _judged(fact: Fact, event: Joined, vetoed: bool) -> Fact:
    if fact.observed:
        return fact
    if vetoed:
        return replace(fact, standing="rejected")
    if fact.name in event.conflicts and event.conflicts[fact.name] != fact.agent:
        return replace(fact, standing="rejected" if event.conflicts[fact.name] else "conflict")
    return fact


def _report(outcome: Ended, asserted: list[Fact]) -> str:
    text = prompts.RETURN.format(agent=outcome.agent, status=outcome.status, answer=quoted(outcome.answer))
    if outcome.gaps:
        text += prompts.RETURN_GAPS.format(gaps=prompts.quotes(outcome.gaps))
    if outcome.suggests:
        text += prompts.SUGGESTS.format(agent=outcome.suggests)
    return text + (prompts.RETURN_FACTS.format(facts="\n".join(map(render.fact_line, asserted))) if asserted else "")


def _verdicts(event: Joined) -> str:
    return "".join(
        prompts.CONFLICT.format(name=name, verdict=prompts.UPHELD.format(agent=agent) if agent else prompts.UNDECIDED)
        for name, agent in event.conflicts.items()
    )


def halted(state: State, branch: Branch, event: Halted) -> None:
    below = [each for each in state.live.values() if f"{each.id}.".startswith(f"{branch.id}.")]
    for each in below:
        first = each.halt or event  # the first cause stands; a later halt can only cut deeper
        each.halt = replace(first, cut=event.cut, stopped_by=first.stopped_by or event.stopped_by)
        each.hold.doom = None
    ids = {each.id for each in below}
    state.lost += [
        n for n, step in state.open.items() if step.branch in ids and n not in state.lost and _is_cut(step, event)
    ]
    if branch is state.root:
        release_aside(state)


def _is_cut(step: Started, halt: Halted) -> bool:
    writes = isinstance(step, ToolStarted) and step.key is not None
    return halt.cut == "all" or isinstance(step, WaitStarted) or (halt.cut == "reads" and not writes)


def ended(state: State, branch: Branch, event: Ended) -> None:
    mark_done(branch, event.done)
    if branch.parent:
        branch.outcome = event
        branch.parent.running -= 1
        del state.live[branch.id]
        state.approvals = {k: a for k, a in state.approvals.items() if a.branch != branch.id or a.decision}
        if event.answer and not branch.halt:
            assert_fact(state, branch, prompts.ANSWER_OF.format(agent=event.agent), event.answer, event.agent)
        return
    state.ended = event
    if event.paused:
        return
    if state.closed is None:
        _close(state, branch, event)
    state.closed = event


def _close(state: State, root: Branch, event: Ended) -> None:
    """Leave the conversation ready for its next turn."""
    release_aside(state)
    unanswered = [slot for slot in root.hold.slots if slot.result is None]
    if not root.halt and unanswered and unanswered[0].call.id:
        for slot in unanswered:
            resolve(state, root, slot, "ok", prompts.PASSED_ON if slot is unanswered[0] else prompts.NOT_RUN)
    if state.refused_input:  # no later turn may see what a guard kept out
        state.messages = state.messages[:-1]
        del root.transcript[-1:]
        return
    said = Said(event.answer, event.agent)
    state.messages.append(said)
    tell(state, root, None, render.said_line(said))
