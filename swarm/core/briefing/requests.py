"""The holder's request as it grows, with a running bound on its size."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import json

from swarm.core import limits, prompts
from swarm.core.briefing import briefing, render
from swarm.core.contract import constraints, work
from swarm.core.events import BudgetTold
from swarm.core.messages import Call, CallResult, Message, Reply
from swarm.core.roster import ModelCard
from swarm.core.state.batch import Slot
from swarm.core.state.state import Branch, GrowingRequest, State
from swarm_budgets import Ledger
from swarm_contracts import Attachment, Fact, Said
from swarm_contracts.compact import compact, in_rows, quoted, unpacked

FRAME = 16  # a message's role and delimiters, in any chat template
_CALL_FRAME = 48
_SHORT_RESULT = 200  # characters, of which too few could be saved
_CALL_ID = attrgetter("call_id")
_NEARLY = 0.75
_IMAGE_TOKENS = 25_000
_PDF_TOKENS = 200_000


def text_size(text: str) -> int:
    """No byte-level tokenizer makes more tokens of a text than it has bytes."""
    return len(json.encode(text)) + FRAME


def is_full(branch: Branch) -> bool:
    request = branch.hold.request
    roster = branch.team.roster
    crowded = request.size > roster.room or len(request.messages) > limits.THREAD_MESSAGES
    return crowded and roster.carry == "contract"


# Applying.


def append(request: GrowingRequest, message: Message) -> None:
    messages = request.messages
    size = len(json.encode(message.text)) + FRAME
    if message.call_id:
        size += len(message.call_id)
    if messages and messages[-1].calls:
        size += _size_of_reply(messages[-1])
    messages.append(message)
    request.size += size
    if message.attachments:
        request.extra += sum(map(_attachment_tokens, message.attachments))


def _size_of_reply(reply: Message) -> int:
    """One with calls is measured with its first result. After a transfer there is none, and it is never sent."""
    size = len(json.encode(reply.text)) + FRAME
    for call in reply.calls:  # chat templates render arguments again, with a space after each comma and colon
        wire = json.encode((call.name, call.id, call.arguments))
        size += len(wire) + wire.count(b",") + wire.count(b":") + _CALL_FRAME
    return size


def _attachment_tokens(file: Attachment) -> int:
    if file.tokens is not None:
        return file.tokens
    if file.media_type.startswith("text/"):
        return len(quoted(file.data.decode(errors="replace")).encode()) + text_size(file.name)
    if file.media_type.startswith("image/"):
        return _IMAGE_TOKENS
    return _PDF_TOKENS


def begin(state: State, branch: Branch) -> None:
    """Begin an empty request with a rendering of the contract."""
    if branch.remaining:
        work.number(branch)
    request = branch.hold.request
    message, request.recall = briefing.of(state, branch)
    append(request, message)
    if branch is state.root:
        _note_budget_told(request, state.ledger)


def add_turn(state: State, said: Said) -> None:
    """Let the request that was kept from the last turn go on with the user's new message."""
    root = state.root
    request = root.hold.request
    lines = [render.said_line(said)]
    if state.roster.carry == "contract":
        work.number(root)
        lines += (*constraints.lines(state, root), *render.open_work(root))
        if not _still_holds(request.budget_told, state.ledger) and (amounts := prompts.amounts(state.ledger)):
            lines.append(prompts.LEFT + amounts)
            _note_budget_told(request, state.ledger)
    append(request, Message("user", "\n".join(lines), attachments=said.attachments))


def _still_holds(told: BudgetTold | None, ledger: Ledger) -> bool:
    """Each turn has a new budget. That is not worth its tokens if the model last read of as much, or a little less."""
    if told is None or told.with_dollars == ledger.spend_is_default:
        return False
    before = Ledger.after(told.used, told.cap).left().named
    now = ledger.left().named
    names = (before.keys() | now.keys()) - ({"repeats"} if told.with_dollars else {"repeats", "spend"})
    if not names <= before.keys() & now.keys():
        return False
    return all(float(now[name]) * _NEARLY <= before[name] <= now[name] for name in names)


def _note_budget_told(request: GrowingRequest, ledger: Ledger) -> None:
    request.budget_told = BudgetTold(ledger.cap, ledger.used(), not ledger.spend_is_default)


def add_reply(state: State, branch: Branch, reply: Reply) -> list[Call]:
    """Append a reply, with ids that are unique in the request and arguments that a server will take back."""
    request = branch.hold.request
    used = set(map(_CALL_ID, request.messages)) if len(request.messages) > 1 else set()
    calls: list[Call] = []
    sent: tuple[Call, ...] = ()
    for call in reply.calls:
        if not call.id or call.id in used:
            fresh_id = f"call_{len(branch.team.messages)}_{state.steps}_{len(calls)}"
            call = Call(call.name, call.arguments, fresh_id, call.problem)
        used.add(call.id)
        calls.append(call)
        sent += (Call(call.name, {}, call.id) if call.problem else call,)
    message = Message("assistant", reply.text, sent, native=reply.native)
    if calls:
        request.messages.append(message)  # see `_size_of_reply`
    else:
        append(request, message)
    if reply.native and reply.native.reasoning:
        request.extra += reply.usage.output_tokens if reply.usage else branch.hold.model.max_output
    return calls


def add_result(branch: Branch, slot: Slot, result: CallResult) -> None:
    """Append a call's result, or the start of one that is too large to show."""
    text = result.text
    if slot.fact and branch.team.roster.carry == "contract":
        hold = branch.hold
        largest = render.largest(branch.team)
        if len(text) > _SHORT_RESULT:
            text = _shorter(text, hold.model)
        if len(text.encode()) > largest:
            text = render.clip(text, largest // 8) + prompts.SHORTENED.format(id=slot.fact.id)
            if not hold.request.recall:  # offering one more tool changes the prefix
                hold.outdate("room")
    call_id = slot.call.id or None
    append(branch.hold.request, Message("tool" if call_id else "user", text, (), call_id, not result.ok))


def _shorter(text: str, card: ModelCard) -> str:
    """JSON as a table for a model that takes one, and else without its spaces. Any other text stays as it is."""
    value = unpacked(text)
    if isinstance(value, str):
        return text
    if card.compact_results:
        return in_rows(compact(value))
    return json.format(text, indent=-1)


def add_files(branch: Branch, facts: Sequence[Fact]) -> None:
    """Follow a reply's results with their files. Not every provider takes a file in a tool's message."""
    files = [file for fact in sorted(facts, key=attrgetter("number")) for file in fact.attachments]
    hold = branch.hold
    readable = [file for file in files if briefing.can_read(hold, file)]
    shown = briefing.latest_files(readable)
    text = prompts.RESULT_FILES
    if shown:
        text += render.clip(render.attached(shown), render.largest(branch.team))
    if len(shown) < len(readable):
        text += prompts.FILES_LEFT_OUT.format(count=len(readable) - len(shown))
    if len(readable) < len(files):
        text += " " + prompts.PDFS_LEFT_OUT.format(count=len(files) - len(readable))
    before = [file for message in hold.request.messages for file in message.attachments]
    if before and len(briefing.latest_files([*before, *shown])) < len(before) + len(shown):
        hold.outdate("room")
    append(hold.request, Message("user", text, attachments=shown))
