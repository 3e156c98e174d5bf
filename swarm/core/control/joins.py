"""Waiting for the delegations of one reply, and merging what they found by the holder's rule."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from swarm.core import calls, prompts
from swarm.core.briefing import render
from swarm.core.contract import facts, work
from swarm.core.control import delegations, replies, transfers
from swarm.core.events import (
    ApprovalAsked,
    CodeFinished,
    CodeStarted,
    Ended,
    Event,
    Halted,
    Joined,
    Pending,
    Vetoed,
    WaitStarted,
)
from swarm.core.messages import Call
from swarm.core.state.batch import Decision, DelegationSlot, Fan
from swarm.core.state.state import Branch, State
from swarm.core.steps import deadlines, spending, steps
from swarm.core.writes import approvals
from swarm_budgets import Spent
from swarm_contracts import Fact, Status
from swarm_contracts.compact import quoted

_VETO_CHARS = 500
_ANSWERED = (Status.completed, Status.waiting)


def plan(state: State, branch: Branch) -> Event | None:
    fan = _fan(branch)
    rule = branch.hold.seat.join
    if branch.batch.unreadable and not (slot := branch.batch.delegations[0]).forks:
        return calls.answer(branch, slot, "skipped", prompts.HELD_BACK)  # its agent would act without that rule
    is_over = fan.deadline.late or _has_quorum(branch)
    event = _call_off(state, branch, fan) if is_over else delegations.plan_fork(state, branch, fan)
    if event:
        return event
    if branch.running:
        if rule.seconds is not None and deadlines.needs_timer(state, fan.deadline):
            seconds = deadlines.seconds_left(state, fan.deadline, rule.seconds)
            return WaitStarted(state.steps + 1, branch.hold.agent, seconds, "join", branch=branch.id)
        return None
    for slot in branch.batch.delegations:
        if slot.busy or (not is_over and delegations.is_due(branch, slot)):
            return None
    return _veto(branch, fan) or _settle_conflicts(state, branch, fan)


def _fan(branch: Branch) -> Fan:
    assert branch.batch.fan
    return branch.batch.fan


def _has_quorum(branch: Branch) -> bool:
    quorum = branch.hold.seat.join.quorum
    return quorum is not None and _fan(branch).completed >= quorum


def _call_off(state: State, branch: Branch, fan: Fan) -> Event | None:
    """The wait is over: skip what has not begun, and halt what has not come back."""
    for slot in branch.batch.delegations:
        if not slot.forks and not slot.busy:
            if _has_quorum(branch):
                return calls.answer(branch, slot, "skipped", prompts.NOT_NEEDED, to=slot.to)
            return delegations.skip(branch, slot, prompts.NOT_NEEDED)
        if slot.forks and not slot.outcome:
            child = state.live[slot.forks[-1].branch]
            if child.halt and child.halt.cut != "none":
                continue
            reason = "The quorum was reached without it."
            if fan.deadline.late:
                reason = "It did not return before the join's deadline."
            return Halted(Status.cancelled, reason, cut="reads", branch=child.id)
    return None


def _veto(branch: Branch, fan: Fan) -> Vetoed | None:
    """A reviewer's refusal sends all the work back, while there are rounds, time and hops for that."""
    rule = branch.hold.seat.join
    if fan.rounds >= rule.rounds or fan.deadline.late:
        return None
    if any(slot.forks and slot.result for slot in fan.slots):  # a halt joined them, and the run was retried
        return None
    if spending.shortfall(branch, Spent(hops=2 * sum(bool(slot.forks) for slot in fan.slots))):
        return None
    for slot in fan.slots:
        outcome = slot.outcome
        if outcome and outcome.agent == rule.reviewer and outcome.status is Status.rejected and not slot.rework:
            return Vetoed(outcome.agent, outcome.answer, branch=branch.id)
    return None


def _settle_conflicts(state: State, branch: Branch, fan: Fan) -> Event | None:
    if fan.deadline.timer is not None:
        return steps.lost(state.open[fan.deadline.timer])
    if fan.asked and fan.asked.made:
        chosen = str(fan.asked.made.answer)
        return join(branch, dict.fromkeys(fan.asked.pending.options.get(chosen, ()), chosen))
    arbiter = branch.hold.seat.join.arbiter
    if not arbiter or fan.winners is not None or not (disputes := conflicts(branch)):
        return join(branch, fan.winners or {})
    if branch.busy or fan.asked:
        return None
    if arbiter == "code":
        return steps.run_code(state, branch, "resolve")
    options: dict[str, dict[str, Any]] = {}
    for name, values in disputes.items():
        for agent, value in values.items():
            options.setdefault(agent, {})[name] = value
    return ApprovalAsked(Pending(approvals.next_id(state), branch.hold.agent, options=options), branch=branch.id)


def conflicts(branch: Branch) -> dict[str, dict[str, Any]]:
    """Facts that branches asserted with different values: for each, every claimant's value, in declared order."""
    disputes = {}
    for name, claims in _claims(branch).items():
        if any(claim.value != claims[0].value for claim in claims):
            disputes[name] = {_claimant(claim, claims): claim.value for claim in claims}
    return disputes


def in_dispute(branch: Branch) -> list[Fact]:
    """The facts that a person has been asked to choose between, which no join has merged yet."""
    fan = branch.hold.batch and branch.hold.batch.fan
    if not fan or not fan.asked:
        return []
    names = conflicts(branch)
    found = (fact for slot in fan.slots for fact in delegations.findings(slot, claims=True))
    return [replace(fact, standing="conflict") for fact in found if fact.name in names and not fact.observed]


class _Claim(NamedTuple):
    call: int
    agent: str
    value: Any


def _claims(branch: Branch) -> dict[str, list[_Claim]]:
    """Under each name, the last word of each agent in each delegation."""
    last: dict[tuple[str, int, str], Any] = {}
    for slot in branch.batch.delegations:
        if slot.forks and not slot.forks[-1].halted:
            for fact in slot.forks[-1].facts:
                if fact.kind == "inferred" and fact.standing is None and not (fact.relayed or fact.posing):
                    last[fact.name, slot.index, fact.agent] = fact.value
    claims: dict[str, list[_Claim]] = {}
    for (name, call, agent), value in last.items():
        claims.setdefault(name, []).append(_Claim(call, agent, value))
    return claims


def _claimant(claim: _Claim, claims: list[_Claim]) -> str:
    """Its agent; numbered, if that agent had several tasks and disagrees with itself. No ranking names those."""
    own = [each for each in claims if each.agent == claim.agent]
    if all(each.value == claim.value for each in own):
        return claim.agent
    return f"{claim.agent} #{own.index(claim) + 1}"


def join(branch: Branch, winners: dict[str, str | None]) -> Joined:
    rule = branch.hold.seat.join
    ranking = (rule.reviewer,) if rule.reviewer else rule.priority
    claims = _claims(branch)
    verdicts: dict[str, str | None] = {}
    for name, values in conflicts(branch).items():
        highest = next((agent for agent in ranking if any(claim.agent == agent for claim in claims[name])), None)
        verdicts[name] = winners.get(name) or (highest if highest in values else None)
    owed = {}
    for slot in _fan(branch).slots:
        outcome = slot.outcome
        if outcome and outcome.suggests:
            item = prompts.OWED.format(agent=outcome.suggests, work=outcome.answer or prompts.ITS_PART)
            owed[item] = outcome.suggests
        elif outcome and outcome.status not in _ANSWERED and not _has_quorum(branch):
            task = f"{slot.wish.task} ({outcome.status}: {' '.join(outcome.gaps)})"
            owed[prompts.OWED.format(agent=slot.to, work=task)] = slot.to
    return Joined(branch.hold.agent, verdicts, owed, branch=branch.id)


# Applying.


def asked(branch: Branch, decision: Decision) -> None:
    _fan(branch).asked = decision


def resolved(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    _fan(branch).winners = event.value


def vetoed(state: State, branch: Branch, event: Vetoed) -> None:
    fan = _fan(branch)
    fan.rounds += 1
    fan.feedback = event.reason
    for slot in fan.slots:
        if slot.forks:
            slot.due = slot.rework = True


def joined(state: State, branch: Branch, event: Joined) -> None:
    hold = branch.hold
    returned = [(slot, slot.outcome) for slot in branch.batch.delegations if slot.outcome]
    hold.returned = tuple(outcome for _, outcome in returned if outcome.status in _ANSWERED and not outcome.suggests)
    all_answered = len(hold.returned) == len(branch.batch.slots) and not (event.conflicts or branch.halt)
    final = all_answered and all(slot.wish.final for slot, _ in returned)
    vetoed = any(each.agent == hold.seat.join.reviewer and each.status is Status.rejected for _, each in returned)
    if event.conflicts or hold.seat.join.reviewer:  # no answer can be taken as it stands
        hold.for_user = ()
    else:
        hold.for_user += tuple(
            (slot.wish.task, outcome.answer)
            for slot, outcome in returned
            if slot.wish.final and outcome.status is Status.completed and not outcome.suggests
        )
    _note_the_verdict(branch, [outcome for _, outcome in returned])
    work.owe(branch, event.owed)
    work.hand_to(branch, hold.agent)
    transfers.new_version(state, branch)
    claims = _claims(branch) if event.conflicts else {}
    for slot, outcome in returned:
        overruled = vetoed and outcome.status is not Status.rejected
        found = [_judged(fact, slot, claims, event, overruled) for fact in delegations.findings(slot, claims=True)]
        asserted = _merge(state, branch, slot, found, final)
        text = _report(outcome, asserted)
        if slot is returned[-1][0]:
            text += _verdicts(event)
        calls.resolve(branch, slot, "ok" if outcome.status is Status.completed else "failed", text, outcome)
    if final:
        replies.begin_batch(branch, [Call("finish", {"relay": True})])


def _note_the_verdict(branch: Branch, outcomes: list[Ended]) -> None:
    """A veto stands until the reviewer accepts some later work."""
    for each in outcomes:
        if each.agent == branch.hold.seat.join.reviewer and each.status is Status.rejected:
            branch.team.veto = prompts.VETO.format(reviewer=each.agent, reason=quoted(each.answer[:_VETO_CHARS]))
        elif each.agent == branch.hold.seat.join.reviewer and each.status is Status.completed:
            branch.team.veto = None


def _merge(state: State, branch: Branch, slot: DelegationSlot, found: list[Fact], final: bool) -> list[Fact]:
    """Take a delegation's facts, work and transcript in. Returns the assertions that the holder is to be told."""
    assert slot.outcome
    answer = prompts.ANSWER_OF.format(agent=slot.outcome.agent)
    for fact in found:
        state.lines.pop(fact.id, None)  # its standing may have changed
        if fact.name != answer or not final:  # a relayed answer becomes a message instead
            facts.add(state, branch, fact)
    work.mark_done(branch, slot.forks[-1].done)
    if slot.outcome.status is Status.completed and not state.roster.old.leaves_delegated_work_open:
        work.mark_done(branch, [item for item in slot.takes_up if item in branch.remaining])
    branch.transcript += [line for attempt in slot.forks for line in attempt.lines]
    asserted = (fact for fact in found if not fact.observed and fact.name != answer)
    return [fact for fact in asserted if branch.hold.may_see(fact.agent, fact.private)]


def _judged(fact: Fact, slot: DelegationSlot, claims: dict[str, list[_Claim]], event: Joined, overruled: bool) -> Fact:
    if fact.observed or not (overruled or fact.name in event.conflicts):
        return fact
    if overruled:
        return replace(fact, standing="rejected")
    winner = event.conflicts[fact.name]
    if winner is None:
        return replace(fact, standing="conflict")
    rivals = claims.get(fact.name, [])
    own = [_claimant(claim, rivals) for claim in rivals if (claim.call, claim.agent) == (slot.index, fact.agent)]
    if winner in (fact.agent, *own):
        return fact
    return replace(fact, standing="rejected")


def _report(outcome: Ended, asserted: list[Fact]) -> str:
    text = prompts.RETURN.format(agent=outcome.agent, status=outcome.status, answer=quoted(outcome.answer))
    if outcome.gaps:
        text += prompts.RETURN_GAPS.format(gaps=prompts.quotes(outcome.gaps))
    if outcome.suggests:
        text += prompts.SUGGESTS.format(agent=outcome.suggests)
    if asserted:
        text += prompts.RETURN_FACTS.format(facts="\n".join(map(render.fact_line, asserted)))
    return text


def _verdicts(event: Joined) -> str:
    text = ""
    for name, agent in event.conflicts.items():
        verdict = prompts.UPHELD.format(agent=agent) if agent else prompts.UNDECIDED
        text += prompts.CONFLICT.format(name=name, verdict=verdict)
    return text
