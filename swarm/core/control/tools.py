"""Whether and when a tool runs.

A call passes these in order, and passes them all again each time that it is planned: the intake's reading of the user's
words, the rules that forbid it, the author's checks, the table of writes, the look-ups beside it, the rules on its
arguments, the facts that it requires, approval, its turn in the reply, freshness, and the budget.
"""

import math

from msgspec import convert
from msgspec.structs import replace

from swarm.core import calls, prompts
from swarm.core.calls import answer
from swarm.core.contract import changes, consent, enforcing, evidence
from swarm.core.control import intake, results
from swarm.core.events import Answered, CallChecked, CodeFinished, CodeStarted, Event, ToolFinished, ToolStarted
from swarm.core.roster import ToolCard
from swarm.core.state.batch import FIRST_ATTEMPT, Attempts, ToolSlot
from swarm.core.state.builtin_calls import canonical
from swarm.core.state.state import Branch, State, WriteEntry
from swarm.core.steps import spending, steps
from swarm.core.writes import allowances, approvals, awaiting, freshness, look_ups, remote_admission, unmade, writes
from swarm.core.writes.identity import Match
from swarm_budgets import NOTHING, Spent
from swarm_contracts.blocking import Breach


def plan(state: State, branch: Branch) -> Event | None:
    """Reads run side by side. Any other call waits for those before it, and those after it wait for that one."""
    slots = branch.batch.tools
    after_write = False
    for slot in slots:
        card = branch.hold.seat.tools[slot.call.name]
        in_order = card.may_write and (bool(card.effect) or state.roster.is_undeclared(card))
        its_turn = slot is slots[0] or not (after_write or in_order)
        if not slot.busy and (event := _plan_call(state, branch, slot, card, its_turn)):
            return event
        after_write = after_write or in_order
    return None


def _plan_call(state: State, branch: Branch, slot: ToolSlot, card: ToolCard, its_turn: bool) -> Event | None:
    if slot.held:
        return results.plan_guard(state, branch, slot)
    if slot.attempts.wait is not None:
        return steps.back_off(state, branch, slot.attempts.wait, slot.index)
    if slot.write:
        return writes.plan_repeat(state, branch, slot, state.writes[slot.write], Match.SAME)
    if card.may_write and branch.batch.unreadable:
        return answer(branch, slot, "skipped", prompts.HELD_BACK)
    if card.may_write and (inquiry := intake.unread(state, branch)):
        return intake.plan(state, branch, inquiry)
    is_ruled = enforcing.is_at_stake(state, branch, slot.call.name, card.effect)
    if is_ruled and (banned := enforcing.outright(state, branch, slot.call.name, card)):
        return _blocked(state, branch, slot, card, banned)
    if not (slot.check or slot.checked) and (card.checked or (is_ruled and enforcing.needs_values(state, slot, card))):
        return steps.run_code(state, branch, "tool", slot.index) if its_turn or not card.volatile else None
    return _plan_allowed_tool(state, branch, slot, card, its_turn)


def _plan_allowed_tool(state: State, branch: Branch, slot: ToolSlot, card: ToolCard, its_turn: bool) -> Event | None:
    if slot.check and slot.check.verdict == "retry":
        return answer(branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=slot.check.reason))
    if slot.check and slot.check.verdict == "turn_back":
        return answer(branch, slot, "refused", prompts.REFUSED.format(reason=slot.check.reason))
    if card.roster and not _is_a_request(slot.arguments.get("request")):
        return answer(branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=prompts.NO_REQUEST))
    if card.roster and card.effect and (doubted := writes.plan_doubted_request(state, branch, slot)):
        return doubted
    earlier = None
    if card.effect:
        earlier, match = writes.earlier(state, branch, slot)
        if earlier and writes.is_in_the_way(state, card, earlier):
            if earlier.state == "confirmed" and not its_turn and not state.roster.old.ignores_writes_in_between:
                return None  # a call before it may set that write back
            return writes.plan_repeat(state, branch, slot, earlier, match)
    if card.may_write and (made := writes.made_by_a_replaced_turn(state, branch, slot)):
        return writes.plan_repeat(state, branch, slot, made, Match.SAME)
    if state.doubts and card.may_write and not card.roster and (unknown := writes.in_doubt_before(state, branch, slot)):
        if writes.is_being_confirmed(state, unknown) or not its_turn:
            return None
        return replace(answer(branch, slot, "unknown", prompts.OTHER_IS_UNKNOWN), key=unknown.key)
    return _plan_new_call(state, branch, slot, card, earlier, its_turn)


def _plan_new_call(
    state: State, branch: Branch, slot: ToolSlot, card: ToolCard, earlier: WriteEntry | None, its_turn: bool
) -> Event | None:
    """The call is valid, and repeats no write that stands."""
    if card.effect and remote_admission.keeps_write_waiting(state, slot.call.name, card.effect):
        return None
    if card.effect and not state.roster.old.writes_beside_look_ups and (look_up := look_ups.unseen(branch, slot)):
        if look_up.result is None and look_up.index < slot.index:  # it may yet turn out to bring nothing new
            return None
        return answer(branch, slot, "early", prompts.TOO_EARLY.format(tool=look_up.call.name))
    verdict = enforcing.judge(state, branch, slot, card)
    advice = card.effect and not state.roster.old.writes_unseen_numbers and look_ups.guess(state, branch, slot)
    if advice and not (verdict.blocked and state.roster.old.judges_guesses):  # nobody is asked about an invented number
        return answer(branch, slot, "early", advice)
    if verdict.blocked:
        return _blocked(state, branch, slot, card, verdict.blocked)
    if slot.lapsed:
        return answer(branch, slot, "denied", prompts.EXPIRED)
    if slot.state_as_asked is not None and awaiting.has_lost_its_subject(state, slot, card):
        return answer(branch, slot, "denied", prompts.STATE_HAS_CHANGED)
    if state.awaited and (refusal := awaiting.refusal(state, branch, slot)):
        return refusal
    if card.requires and (refusal := freshness.missing(branch, slot, card)):
        return refusal
    was_asked = state.approvals and approvals.is_asked(state, branch, slot)
    needs_approval = verdict.asking or (slot.checked and slot.checked.approval) or was_asked
    vetoes = state.vetoes_for(branch) if card.effect and (branch.team.veto or branch.team.call) else ()
    if vetoes and not needs_approval:
        return answer(branch, slot, "blocked", prompts.BLOCKED_BY_VETO.format(veto=vetoes[0]))
    if needs_approval and not approvals.is_given(state, branch, slot):
        return approvals.plan(state, branch, slot, card, (*verdict.asking, *vetoes))
    return _plan_start(state, branch, slot, card, earlier) if its_turn else None


def _plan_start(
    state: State, branch: Branch, slot: ToolSlot, card: ToolCard, earlier: WriteEntry | None
) -> Event | None:
    """The call is allowed, and its turn has come."""
    if slot.has_waited and card.checked and not state.roster.old.checks_a_call_once:
        return steps.run_code(state, branch, "tool", slot.index)
    if slot.stale:
        return answer(branch, slot, "stale", slot.stale)
    if (earlier and allowances.is_owed(state, earlier.key)) or (card.requires and freshness.must_wait(state, card)):
        return None
    refresh = freshness.plan_refresh(state, branch, slot, card) if card.requires else None
    step = refresh or _start(state, branch, slot, card, earlier)
    if isinstance(step, ToolStarted) and (short := spending.shortfall(branch, step.reserved)):
        return spending.out_of(state, branch, short)
    return step


def _is_a_request(request: object) -> bool:
    return isinstance(request, str) and bool(request.strip())


def last_check(state: State, step: ToolStarted, now: float) -> ToolFinished | None:
    """Why a step must not be sent after all. An engine asks just before it sends, which may be long after planning."""
    if step.step not in state.open:
        return steps.not_sent(step, "refused", prompts.NEVER_BEGAN)
    if step.mode != "run" or step.call is None:
        return None
    branch = state.live[step.branch]
    slot = branch.tool_slot(step.call)
    card = branch.hold.seat.tools[step.tool]
    verdict = enforcing.judge(state, branch, slot, card, step.key)
    if verdict.blocked:
        return steps.not_sent(step, "blocked", enforcing.refusal(verdict.blocked))
    if verdict.asking and not slot.approved:
        return steps.not_sent(step, "blocked", prompts.NEEDS_APPROVAL_NOW.format(constraint=verdict.asking[0]))
    if branch.halt and branch.halt.cut != "none":
        return steps.not_sent(step, "refused", prompts.NEVER_BEGAN)
    if slot.approved and approvals.has_expired(slot.approved, now):
        return steps.not_sent(step, "refused", prompts.EXPIRED)
    return None


def _blocked(state: State, branch: Branch, slot: ToolSlot, card: ToolCard, found: Breach) -> Event | None:
    if inquiry := intake.about(state, branch, found, card):
        return intake.plan(state, branch, inquiry)
    return replace(
        answer(branch, slot, "blocked", enforcing.refusal(found)), held=consent.held(state, found, slot, card)
    )


def _start(state: State, branch: Branch, slot: ToolSlot, card: ToolCard, earlier: WriteEntry | None) -> ToolStarted:
    name = slot.call.name
    repeat = not (slot.attempts.failed or slot.again) and canonical(name, slot.arguments) in branch.team.asked
    cost = Spent(spend=card.cost, repeats=int(repeat)) if card.cost or repeat else NOTHING
    identity = slot.checked.identity if slot.checked else None
    return ToolStarted(
        step=state.steps + 1,
        agent=branch.hold.agent,
        tool=name,
        arguments=slot.arguments,
        call=slot.index,
        key=identity and writes.key_for(state, identity, earlier),
        identity=identity,
        repeat=repeat,
        reserved=cost,
        child=f"{branch.id}.{branch.forks + 1}" if card.roster else None,
        sources=evidence.origins(state, branch, slot, card) if state.constraints else {},
        branch=branch.id,
    )


# Applying.


def checked(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    assert step.call is not None
    slot = branch.tool_slot(step.call)
    slot.check = event
    slot.has_waited = False
    if event.verdict == "ok":
        slot.checked = convert(event.value, CallChecked)


def not_run(state: State, branch: Branch, event: Answered) -> None:
    slot = branch.batch.slots[event.call]
    value = found = None
    if isinstance(slot, ToolSlot):
        approvals.withdraw(state, branch, slot)
        if event.outcome in ("duplicate", "unknown"):
            value = writes.asked_again(state, branch, slot, event)
        if event.outcome == "blocked":
            found = unmade.not_made(state, branch, slot, event.outcome)
        else:
            _account_for(state, branch, slot, event)
    else:  # its arguments could not be read
        unmade.not_made(state, branch, ToolSlot(slot.index, slot.call, {}), event.outcome)
    if event.held:
        state.held.append(event.held)
    if event.outcome == "stale":
        branch.team.stale[event.tool] = None
    calls.answered(state, branch, event, value)
    lacks_a_source = found and found.cause == "source" and not state.roster.old.forgets_unsourced_writes
    if lacks_a_source and branch.hold.seat.tools[event.tool].effect:  # it is still wanted, with a value looked up
        branch.hold.owes = event.tool


def _account_for(state: State, branch: Branch, slot: ToolSlot, event: Answered) -> None:
    write = state.writes.get(event.key or "") or state.past.get(event.key or "")
    if write is None:
        if event.outcome != "skipped" or not (state.awaited and awaiting.refusal(state, branch, slot)):
            unmade.not_made(state, branch, slot, event.outcome)
    elif write.key in state.past and write.arguments != slot.arguments:
        unmade.not_made(state, branch, slot, event.outcome)
    elif event.outcome == "duplicate":
        unmade.made(state, branch, slot, is_new=False)
    elif not slot.write and write.arguments != slot.arguments:  # or else the doubt about that write says it all
        unmade.not_made(state, branch, slot, event.outcome)


def started(state: State, branch: Branch, step: ToolStarted) -> None:
    assert step.call is not None
    slot = branch.tool_slot(step.call)
    slot.busy = True
    spending.charge(branch, step.reserved)
    if step.mode == "run":
        branch.team.asked[canonical(step.tool, step.arguments)] = state.established
        if state.approvals:
            approvals.use(state, branch, slot)
        if state.agreed or state.held:
            consent.began(state, slot)
        if step.key:
            enforcing.count(state, writes.submitted(state, branch, slot, step))
    elif step.mode == "confirm":
        writes.reading_back(state, branch, step)


def finished(state: State, branch: Branch, step: ToolStarted, event: ToolFinished) -> None:
    assert step.call is not None
    slot = branch.tool_slot(step.call)
    slot.busy = False
    spending.settle(branch, step.reserved, event.charged)
    if event.interrupted and event.outcome == "refused":
        _put_off(state, branch, slot, step, event)
        return
    card = branch.team.roster.card(step.agent, step.tool)
    is_undeclared = step.mode == "run" and not (step.key or card.read_only) and state.roster.is_undeclared(card)
    if event.changed and is_undeclared:
        changes.keep_of_write(state, event.changed)
    elif event.changed and not step.key and not changes.keep(state, event.changed):
        slot.again = True
        return
    for rule in event.constraints:
        enforcing.set_rules(state, (*state.constraints, replace(rule, since=len(state.team.messages))))
    if is_undeclared and event.outcome == "broke":
        writes.cut_off(state, branch, slot, step, event)
        slot.attempts = FIRST_ATTEMPT
        return
    if step.mode == "confirm":
        write = state.writes[step.key or ""]
        write.reading_back = False
        card = writes.card_of(state, write)
        has_returned = slot.returned or write.origin.unseen
        if has_returned and event.outcome != "ok":  # the records may lag, so that is no licence to write again
            event = replace(event, outcome="unknown")
    if event.outcome != "ok" or step.mode == "refresh":
        slot.attempts = _attempts_after(state, branch, slot, step, event, card)
        if slot.attempts.wait is not None:
            return
    if step.key:
        writes.finished(state, branch, slot, step, event)
    if card.requires and step.mode == "run" and event.outcome in ("ok", "unknown") and card.may_write:
        freshness.spoil(state, card)
    if event.outcome == "unknown" or (slot.returned and step.mode == "run"):
        return  # planning reads it back, or tells the model
    results.arrived(state, branch, slot, *(slot.returned or (step, event)))


def _attempts_after(
    state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished, card: ToolCard
) -> Attempts:
    """With a wait, if the step is to be tried again."""
    attempts = slot.attempts
    is_unanswered = event.outcome == "unknown" and step.mode == "confirm"
    if event.outcome == "broke" or is_unanswered:
        before = Attempts(attempts.failed - event.interrupted)  # a step that was given up has not failed
        attempts = steps.after_failure(state, before, card.retries, None if branch.halt else 0, math.inf)
        if attempts.wait is not None:
            return attempts
    if is_unanswered:
        return Attempts(card.retries + 1)  # `confirm` is not asked again for this call
    if step.mode == "refresh" or event.outcome == "unknown":  # the call itself, or its read-back, is yet to be tried
        return FIRST_ATTEMPT
    return attempts


def backs_off(slot: ToolSlot) -> None:
    slot.busy = True
    slot.attempts = Attempts(slot.attempts.failed)


def _put_off(state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished) -> None:
    """It was not sent, and stays in its queue."""
    slot.again = True
    if step.key:
        writes.learn(state, state.writes[step.key], writes.News.DID_NOT_HAPPEN)
    if event.declined:
        spending.heed(branch, event.declined)
