"""Giving the holder what a tool returned, once the result guard has passed it."""

from collections.abc import Sequence

from msgspec.structs import replace

from swarm.core import calls, limits, prompts
from swarm.core.briefing import render
from swarm.core.contract import facts
from swarm.core.control import replies
from swarm.core.events import CodeFinished, CodeStarted, Event, ToolFinished, ToolStarted
from swarm.core.messages import Call, CallResult
from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import Branch, State
from swarm.core.steps import steps
from swarm.core.writes import freshness, unmade, writes
from swarm_contracts import Attachment, Status


def plan_guard(state: State, branch: Branch, slot: ToolSlot) -> Event:
    """For a result that is held. A branch that has been halted asks no guard, and so shows nothing."""
    if branch.halt:
        return calls.answer(branch, slot, "withheld", prompts.NOT_GUARDED)
    return steps.run_code(state, branch, "result", slot.index)


def to_guard(slot: ToolSlot) -> CallResult:
    assert slot.held
    step, event = slot.held
    call = Call(step.tool, step.arguments)
    if event.outcome != "ok":
        return CallResult(call, "failed", prompts.TOOL_FAILED.format(error=event.error))
    value = event.value
    if event.moves:  # what a move says reaches agents just as a value does
        value = [{"name": move.name, "arguments": move.arguments} for move in event.moves]
    return as_guarded(call, "ok", value, event.attachments)


def as_guarded(call: Call, outcome: str, value: object, attachments: Sequence[Attachment]) -> CallResult:
    """A guard also reads what a text file holds."""
    files = [file.data.decode(errors="replace") for file in attachments if file.media_type.startswith("text/")]
    return CallResult(call, outcome, "\n".join((render.as_text(value), *files)), value)


# Applying.


def arrived(state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished) -> None:
    if branch.team.roster.guards_results and event.outcome in ("ok", "failed", "broke"):
        slot.held = (step, event)
        if step.key:
            state.writes[step.key].withheld = True
    else:
        _give(state, branch, slot, step, event)


def guarded(state: State, branch: Branch, check: CodeStarted, verdict: CodeFinished) -> None:
    assert check.call is not None
    slot = branch.tool_slot(check.call)
    if verdict.verdict == "ok":
        assert slot.held
        step, event = slot.held
        slot.held = None
        if step.key:
            state.writes[step.key].withheld = False
        _give(state, branch, slot, step, event)
    elif verdict.verdict == "turn_back":
        withhold(state, branch, slot, verdict.reason)
    else:
        status = Status.rejected if verdict.verdict == "reject" else Status.failed
        branch.team.root.fail(status, verdict.reason)
        withhold(state, branch, slot, prompts.NOT_GUARDED)


def withhold(state: State, branch: Branch, slot: ToolSlot, reason: str) -> None:
    """A write has happened all the same, and the agents must know that much."""
    assert slot.held
    step, event = slot.held
    slot.held = None
    told = prompts.RESULT_WITHHELD.format(reason=reason)
    if step.key and event.outcome == "ok":
        event = ToolFinished(event.step, "ok", told, branch=event.branch)
    else:
        event = ToolFinished(event.step, "failed", error=told, branch=event.branch)
    _give(state, branch, slot, step, event, may_end_turn=False)


def _give(
    state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished, *, may_end_turn: bool = True
) -> None:
    card = branch.team.roster.card(step.agent, step.tool)
    if step.mode == "confirm":
        card = writes.card_of(state, state.writes[step.key or ""])
    is_its_own = step.mode != "refresh" and not step.child
    if is_its_own and event.outcome == "ok":
        unmade.made(state, branch, slot)
    elif is_its_own:
        unmade.not_made(state, branch, slot, event.outcome)
    if step.mode == "refresh":
        freshness.refreshed(state, branch, slot, step, event)
    elif event.outcome == "invalid":
        calls.resolve(branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=event.error))
    elif event.outcome == "blocked":
        calls.resolve(branch, slot, "blocked", event.error or "")
    elif step.mode == "confirm" and not writes.may_see(state, branch, state.writes[step.key or ""]):
        _give_finding(state, branch, slot, step, event, card)
    elif event.outcome == "ok":
        if len(branch.batch.slots) > 1:
            slot.is_news = not facts.is_known(branch, step, event.value)
        slot.fact = facts.observe(state, branch, step, card, event.value, failed=False, attachments=event.attachments)
        branch.team.stale.pop(step.tool, None)
        is_answer = card.final and event.value is not None
        if (event.moves or is_answer) and may_end_turn and step.mode == "run":
            _add_moves(branch, slot, event)
        calls.resolve(branch, slot, "ok", render.as_text(event.value), event.value)
    else:
        slot.fact = facts.observe(state, branch, step, card, event.error, failed=True)
        calls.resolve(branch, slot, "failed", prompts.TOOL_FAILED.format(error=event.error))


def _add_moves(branch: Branch, slot: ToolSlot, event: ToolFinished) -> None:
    """What a tool returns as a move is carried out as if the holder had made it, under all the same checks.

    On a branch that has been halted it waits in the batch, for a retry.
    """
    moves = event.moves
    if not moves and isinstance(event.value, str):
        moves = (Call("finish", {"answer": event.value}),)
    elif not moves:
        moves = (Call("finish", {"answer": render.as_text(event.value), "output": event.value}),)
    if len(branch.batch.slots) + len(moves) > 2 * limits.CALLS_PER_REPLY:  # tools that call each other for ever
        branch.fail(Status.failed, f"The tools of {branch.hold.agent} returned too many moves.")
    else:
        replies.extend_batch(branch, slot, [replace(move, id=None) for move in moves])


def _give_finding(
    state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished, card: ToolCard
) -> None:
    """The holder read back another agent's write. It learns whether that happened, and not what it returned."""
    happened = event.outcome == "ok"
    if state.writes[step.key or ""].team == branch.team.place:
        facts.observe(state, branch, step, card, event.value if happened else event.error, failed=not happened)
    if happened:
        calls.resolve(branch, slot, "ok", prompts.DUPLICATE.format(value=prompts.WITHHELD))
    else:
        calls.resolve(branch, slot, "failed", prompts.TOOL_FAILED.format(error=event.error))
