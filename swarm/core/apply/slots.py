"""Giving each call of a reply its one result."""

from typing import Any

from swarm.core import prompts, thread
from swarm.core.apply.knowledge import owe, tell
from swarm.core.arguments import canonical
from swarm.core.events import Answered, WaitFinished, WaitStarted
from swarm.core.messages import CallResult
from swarm.core.state import Branch, Slot, State
from swarm_budgets import Spent
from swarm_contracts.compact import quoted, unpacked, word

_STRIKES = ("invalid", "refused", "blocked")
A_REPEAT = Spent(repeats=1)


def answered(state: State, branch: Branch, event: Answered) -> None:
    slot = branch.hold.slots[event.call]
    if event.repeat:
        state.ledger.charge(A_REPEAT)
    if event.outcome in ("ok", "sent_back"):
        state.asked[canonical(event.tool, slot.arguments)] = state.established
    if event.to and event.gaps:
        owe(branch, dict.fromkeys(event.gaps, event.to))
    elif event.gaps:
        branch.unmet = event.gaps
    write = state.latest_write(slot) if event.outcome in ("duplicate", "unknown") else None
    if write and event.outcome == "unknown":
        state.doubted.add(write.key)
    if event.outcome == "stale":
        state.stale[event.tool] = event.text
    if state.approvals:
        key = canonical(event.tool, slot.arguments)
        approval = state.approvals.get(key)
        if approval and not (approval.decision and approval.decision.answer is False):  # a denial lasts the turn
            del state.approvals[key]
    shown = write.value if write and not event.text.endswith(prompts.WITHHELD) else None
    resolve(state, branch, slot, event.outcome, event.text, shown)


def resolve(state: State, branch: Branch, slot: Slot, outcome: str, text: str, value: Any = None) -> None:
    """Give a call its result. With the last one, all are appended to the request in the order of the calls."""
    hold = branch.hold
    slot.result = CallResult(slot.call, outcome, f"{text} {slot.notice}" if slot.notice else text, value)
    if state.roster.carry != "contract":
        card = hold.seat.tools.get(slot.call.name)
        shown = text if "\n" not in text and not isinstance(unpacked(text), str) else quoted(text)
        line = prompts.RETURNED.format(tool=word(slot.call.name), text=shown)
        tell(state, branch, hold.agent, line, private=bool(card and card.private))
    results = [each.result for each in hold.slots if each.result]
    if len(results) < len(hold.slots):
        return
    if all(result.outcome in _STRIKES for result in results):
        hold.strikes, hold.trouble = hold.strikes + 1, results[0].text
    else:
        hold.strikes = 0
    if hold.by_code:
        hold.results += tuple(results)
    else:
        for each, result in zip(hold.slots, results, strict=True):
            thread.add_result(state, hold, each.call.id, result.text, not result.ok, each.fact)
    branch.notices = tuple(
        r for each, r in zip(hold.slots, results, strict=True) if not each.fact and r.text != prompts.NOTED
    )
    hold.slots, hold.fan = [], None


def wait_started(state: State, branch: Branch, event: WaitStarted) -> None:
    hold = branch.hold
    if event.call is not None:
        hold.slots[event.call].busy, hold.slots[event.call].backoff = True, None
    elif event.why == "join" and hold.fan:
        hold.fan.timer = event.step
    else:
        hold.backoff = None


def wait_finished(state: State, branch: Branch, step: WaitStarted, event: WaitFinished) -> None:
    hold = branch.hold
    if step.call is not None:
        hold.slots[step.call].busy = False
    elif step.why == "join" and hold.fan:
        hold.fan.timer, hold.fan.late = None, event.elapsed
