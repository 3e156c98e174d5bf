"""Giving each call of a reply its one result, and the calls that the runtime answers without any step."""

from typing import Any

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.briefing import requests
from swarm.core.briefing.recall import recall
from swarm.core.contract import transcripts, work
from swarm.core.events import Answer, Answered, CodeFinished, CodeStarted, Ended, Event
from swarm.core.messages import Call, CallResult
from swarm.core.state.batch import DelegationSlot, RecallSlot, Slot
from swarm.core.state.builtin_calls import BUILTINS, canonical
from swarm.core.state.state import Branch, State
from swarm.core.steps import spending
from swarm_budgets import Spent
from swarm_contracts import Fact
from swarm_contracts.log import copied

_UNUSABLE = ("invalid", "refused", "blocked", "early")  # a reply whose every call ends so is a strike
_PASSED_ON = ("blocked", "denied", "invalid", "skipped", "early")  # no facts, and yet the next holder needs them


def plan_immediate(state: State, branch: Branch) -> Event | None:
    """The answer to a call that is malformed, a recall or a note."""
    slot = branch.batch.immediate[0]
    name = slot.call.name
    tools = branch.hold.seat.tools
    if name not in BUILTINS and (name not in tools or not slot.problem):
        return answer(branch, slot, "invalid", prompts.NO_TOOL.format(tool=name[:100], tools=prompts.names(tools)))
    if slot.problem:
        return answer(branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=slot.problem))
    if isinstance(slot, RecallSlot):
        return answer_again(state, branch, slot, "ok", recall(branch, slot.wish))
    return answer_again(state, branch, slot, "ok", slot.recorded or prompts.NOTHING_RECORDED)


def owed_write(branch: Branch, slot: Slot) -> Answered | None:
    """A model that has had a write sent back tends to go on as if it had run. It is reminded before its stay ends."""
    hold = branch.hold
    if hold.owes is None or hold.model.scripted or branch.is_codes(slot.index) or not can_be_reminded(branch):
        return None
    return answer(branch, slot, "reminded", prompts.WRITE_IS_OPEN.format(tool=hold.owes))


def can_be_reminded(branch: Branch) -> bool:
    """Only while another call puts nothing at risk."""
    return not any(ledger.running_low() or ledger.short_of(Spent(calls=1)) for ledger in branch.hold.ledgers)


def answer(
    branch: Branch,
    slot: Slot,
    outcome: Answer,
    text: str,
    *,
    to: str | None = None,
    gaps: tuple[str, ...] = (),
    repeat: bool = False,
) -> Answered:
    return Answered(branch.hold.agent, slot.index, slot.call.name, outcome, text, to, gaps, repeat, branch=branch.id)


def answer_again(
    state: State, branch: Branch, slot: Slot, outcome: Answer, text: str, *, gaps: tuple[str, ...] = ()
) -> Event | None:
    """Answer a call that is charged as a repeat if it brings nothing new."""
    nothing_new = branch.team.asked.get(_asking(branch, slot, outcome)) == state.established
    repeat = outcome == "duplicate" or nothing_new
    if repeat and (short := spending.shortfall(branch, spending.A_REPEAT)):
        return spending.out_of(state, branch, short)
    return answer(branch, slot, outcome, text, gaps=gaps, repeat=repeat)


# Applying.


def checked(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    assert step.call is not None
    branch.batch.slots[step.call].check = event


def _asking(branch: Branch, slot: Slot, outcome: Answer) -> object:
    """Branches that each make the same slip once are not going in circles."""
    asked = canonical(slot.call.name, slot.arguments)
    if outcome == "sent_back":
        return branch.id, asked
    return asked


def answered(state: State, branch: Branch, event: Answered, value: Any = None) -> None:
    slot = branch.batch.slots[event.call]
    if event.repeat:
        spending.charge(branch, spending.A_REPEAT)
    if event.outcome in ("ok", "sent_back"):
        branch.team.asked[_asking(branch, slot, event.outcome)] = state.established
    hold = branch.hold
    if event.outcome == "early":
        hold.wrote_early = True
        hold.owes = event.tool
    elif event.outcome == "reminded" and hold.owes:
        hold.owes = None
    elif event.outcome == "reminded":
        hold.reminded = True
        work.number(branch)
    if event.to and event.gaps:
        work.owe(branch, dict.fromkeys(event.gaps, event.to))
    elif event.gaps:
        branch.unmet = event.gaps
    if isinstance(slot, DelegationSlot):
        slot.due = False
    resolve(branch, slot, event.outcome, event.text, value)


def resolve(branch: Branch, slot: Slot, outcome: str, text: str, value: Any = None) -> None:
    """Give a call its result. With the last one, the branch goes back to thinking."""
    if transcripts.is_kept(branch):
        transcripts.add_result(branch, slot, text)
    hold = branch.hold
    if slot.call.name == hold.owes and outcome != "early":
        hold.owes = None
    if outcome != "ok" and slot.call.name in hold.look_ups():
        hold.looked_in_vain = True
    if slot.notice:
        text = f"{text} {slot.notice}"
    slot.result = CallResult(slot.call, outcome, text, value)
    assert hold.batch
    if hold.batch.dequeue(slot):
        _deliver(branch, hold.batch.slots)


def _deliver(branch: Branch, slots: list[Slot]) -> None:
    """Hand the holder all the results, in the order of its calls."""
    hold = branch.hold
    hold.batch = None
    usable = False
    with_files: list[Fact] = []
    branch.notices = ()
    for slot in slots:
        result = slot.result
        if result is None:
            continue
        usable = usable or result.outcome not in _UNUSABLE
        usable = usable or (result.outcome == "early" and branch.team.roster.old.bears_with_early_writes)
        if slot.fact and slot.fact.attachments:
            with_files.append(slot.fact)
        if not slot.fact and (slot.call.name != "note" or slot.notice or not result.ok):
            branch.notices += (result,)
        if hold.by_code:
            hold.results += (_detached(result),)
        else:
            requests.add_result(branch, slot, result)
    if with_files and not hold.by_code:
        requests.add_files(branch, with_files)
    if usable:
        hold.strikes = 0
    else:
        hold.strike(next(slot.result.text for slot in slots if slot.result))


def pass_on(branch: Branch) -> None:
    """The receiver of a transfer learns what the sender would have been told."""
    branch.notices = ()
    for slot in branch.batch.slots:
        if slot.result and slot.result.outcome in _PASSED_ON:
            branch.notices += (slot.result,)
        elif slot.notice:
            branch.notices += (CallResult(slot.call, "ok", slot.notice),)


def pass_back(branch: Branch) -> None:
    """And so does the agent that a failed holder hands back to."""
    branch.notices = tuple(notice for notice in branch.notices if notice.outcome in _PASSED_ON)


def were_read(branch: Branch) -> None:
    """The holder has replied since its results, so no later briefing has to show them."""
    branch.notices = ()


def _detached(result: CallResult) -> CallResult:
    """A Python agent's own copy, which it may change without changing the record."""
    call = result.call
    own = Call(call.name, copied(call.arguments), call.id, call.problem)
    value = result.value
    if isinstance(value, Ended):  # of a delegation
        value = replace(value, output=copied(value.output))
    return CallResult(own, result.outcome, result.text, copied(value))
