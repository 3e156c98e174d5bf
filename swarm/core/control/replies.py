"""Taking the holder's reply apart into slots."""

from collections.abc import Sequence

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.briefing import requests
from swarm.core.calls import were_read
from swarm.core.contract import transcripts
from swarm.core.control import delegations
from swarm.core.messages import Call, Reply
from swarm.core.roster import are_plain
from swarm.core.state import builtin_calls
from swarm.core.state.batch import AnswerSlot, Batch, DelegationSlot, RecallSlot, Slot, ToolSlot, TransferSlot
from swarm.core.state.builtin_calls import Ask, Delegate, Finish, Recall, Transfer
from swarm.core.state.state import Branch, Hold, State
from swarm.core.writes import identity
from swarm_contracts import Status


def take(state: State, branch: Branch, reply: Reply) -> None:
    """An answer in plain text becomes a call of `finish` without an id."""
    hold = branch.hold
    if reply.stop == "refusal":
        branch.fail(Status.rejected, f"The model of {hold.agent} declined. {reply.text}".strip())
    elif reply.stop == "length":
        strike(hold, prompts.CUT_OFF)
    elif not reply.calls and not reply.text.strip():
        strike(hold, prompts.EMPTY_REPLY)
    else:
        if branch.notices:
            were_read(branch)
        hold.offered = False
        calls = reply.calls
        if not hold.by_code:
            calls = requests.add_reply(state, branch, reply)
        begin_batch(branch, calls or [Call("finish", {"answer": reply.text})])
        if not calls and isinstance(slot := branch.batch.slots[0], AnswerSlot):
            slot.is_plain = True
        if reply.text and reply.calls and reply.text.strip() and not state.old.drops_text_beside_calls:
            _keep_text(branch.batch, reply.text)
        if transcripts.is_kept(branch):
            transcripts.add_reply(branch, reply)


def _keep_text(batch: Batch, text: str) -> None:
    """Text beside a question or an answer is meant for the user too, and text beside a transfer for the peer."""
    for slot in batch.endings:
        if isinstance(slot, TransferSlot):
            slot.remark = "" if text.strip() in slot.wish.reason else text.strip()
        elif not slot.wish.relay and text.strip() not in slot.wish.answer:
            whole = text if slot.wish.answer.strip() in text else f"{text}\n\n{slot.wish.answer}"
            slot.wish = replace(slot.wish, answer=whole)


def strike(hold: Hold, warning: str) -> None:
    hold.strike(warning)
    hold.warning = warning


def begin_batch(branch: Branch, calls: Sequence[Call]) -> None:
    hold = branch.hold
    batch = hold.batch = Batch()
    for call in calls:
        batch.slots.append(_enqueue(hold, batch, len(batch.slots), call))
    if batch.delegations:
        delegations.arrange(branch, batch)


def extend_batch(branch: Branch, source: Slot, moves: Sequence[Call]) -> None:
    """Add the moves that a tool returned. Their endings go before the model's, which were written without knowing."""
    batch = branch.batch
    for index, call in enumerate(moves, len(batch.slots)):
        batch.returned_by[index] = source.index
        batch.slots.append(_enqueue(branch.hold, batch, index, call))
    batch.endings.sort(key=lambda slot: batch.returned_by.get(slot.index, len(batch.slots)))
    if batch.delegations:
        delegations.arrange(branch, batch)


def _enqueue(hold: Hold, batch: Batch, index: int, call: Call) -> Slot:
    slot: Slot
    if call.problem or not isinstance(call.arguments, dict):
        slot = Slot(index, call, {}, problem=call.problem)
        batch.immediate.append(slot)
        if call.name in ("transfer", "note", "delegate"):
            batch.unreadable = True
    elif call.name in builtin_calls.BUILTINS:
        slot = _enqueue_builtin(hold, batch, index, call, call.arguments)
        if not builtin_calls.NOTES.isdisjoint(call.arguments):
            batch.unnoted.append(slot)
    else:
        slot = ToolSlot(index, call, call.arguments)
        if card := hold.seat.tools.get(call.name):
            batch.tools.append(slot)
            if card.plain is not None and are_plain(call.arguments, card.plain):
                slot.checked = identity.of_plain(call.name, call.arguments, card)
        else:
            batch.immediate.append(slot)
    return slot


def _enqueue_builtin(hold: Hold, batch: Batch, index: int, call: Call, given: dict[str, object]) -> Slot:
    wish = builtin_calls.read(call.name, given)
    if isinstance(wish, Transfer):
        batch.endings.append(TransferSlot(index, call, given, wish=wish))
        return batch.endings[-1]
    if isinstance(wish, Ask):
        wish = Finish(wish.question, status="waiting", about=wish.about)
    if isinstance(wish, Finish):
        batch.endings.append(AnswerSlot(index, call, given, wish=wish))
        return batch.endings[-1]
    if isinstance(wish, Delegate):
        to = builtin_calls.known_as(wish.agent, hold.seat.delegates)
        batch.delegations.append(DelegationSlot(index, call, given, wish=wish, to=to))
        return batch.delegations[-1]
    if isinstance(wish, Recall):
        batch.immediate.append(RecallSlot(index, call, given, wish=wish))
    else:
        batch.immediate.append(Slot(index, call, given, problem=wish))
        batch.unreadable |= call.name == "note" and not given.keys().isdisjoint(builtin_calls.Rule.__struct_fields__)
    return batch.immediate[-1]
