"""One event in a line of words, for the timeline, the viewer and the live view."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import json
from msgspec.structs import replace

from swarm.core import events as ev
from swarm.core import prompts, rule_lines
from swarm_contracts import Constraint
from swarm_contracts.compact import compact, unpacked

Mark = Literal["+", "-", "✓", "✗", "!", "·"]


class Change(NamedTuple):
    """`+` and `-` change the contract, `✓` closes work, `✗` did not happen, `!` needs a look, `·` is a remark."""

    mark: Mark
    kind: str
    text: str


def short(text: str, most: int = 160) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def call_text(tool: str, arguments: Mapping[str, Any], most: int = 160) -> str:
    return f"{tool}({short(_keywords(arguments), most)})"


def _keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={json.encode(value).decode()}" for name, value in values.items())


def pending_text(pending: ev.Pending, most: int = 160) -> str:
    """What a person is asked to decide: a call with all that bears on it, or a choice."""
    if not pending.tool:
        return " or ".join(pending.options)
    text = call_text(pending.tool, pending.arguments, most)
    if pending.payload is not None:
        text += f" for {short(json.encode(pending.payload).decode(), most)}"
    if pending.derived:
        text += f", which comes to {short(_keywords(pending.derived), most)}"
    if pending.constraints:
        text += ", because of " + " and ".join(f"“{short(rule, most)}”" for rule in pending.constraints)
    return text


def cause_of(hand_back: ev.Transferred) -> str:
    """Why its sender failed, without the advice that is meant for the receiver."""
    return hand_back.reason.removeprefix(prompts.HANDED_BACK.format(agent=hand_back.sender, cause=""))


def changes(event: ev.Event, step: ev.Started | None) -> Iterator[Change]:
    """What an event did. `step` is the start that a finishing event belongs to."""
    if isinstance(event, ev.Noted):
        yield from _noted(event)
    elif isinstance(event, ev.RunStarted | ev.Resumed):
        yield from (Change("+", "constraint", f"{_rule(each)}, from the caller") for each in event.constraints)
        yield from (Change("-", "constraint", f"{text}, lifted by the caller") for text in getattr(event, "lifted", ()))
        if isinstance(event, ev.Resumed):
            yield Change("·", "resumed", "with a changed team" if event.roster else "the run was taken up again")
    elif isinstance(event, ev.ToolFinished) and isinstance(step, ev.ToolStarted):
        yield _tool(event, step)
    elif isinstance(event, ev.Answered):
        if event.outcome != "ok":
            yield Change("✗", event.outcome.replace("_", " "), f"{event.tool}: {event.text}")
    elif isinstance(event, ev.ModelFinished):
        if isinstance(step, ev.ModelStarted) and step.prompt:
            asked = f"code asked {step.model} “{short(step.prompt.text, 100)}”"
            yield Change("·", "model call", f"{asked}: {short(event.reply.text, 2_000) if event.reply else 'no reply'}")
        if event.overspent:
            yield Change("!", "model", f"it billed ${event.overspent:f} more than was reserved")
        if event.error or event.overrun:
            yield Change("!", "model", event.error or f"it reported {event.overrun:,} tokens more than were reserved")
    elif isinstance(event, ev.Transferred | ev.Joined):
        yield from (Change("+", "remaining", work) for work in event.owed)
        for name, winner in getattr(event, "conflicts", {}).items():
            yield Change("!", "conflict", f"{name}: {f'{winner} prevails' if winner else 'undecided'}")
    elif remark := _remark(event):
        yield remark


def _rule(constraint: Constraint) -> str:
    forbids = f" forbids {', '.join(constraint.forbids)}" if constraint.forbids else ""
    return f"“{constraint.text}”{forbids}{rule_lines.terms(replace(constraint, forbids=()))}"


def _noted(event: ev.Noted) -> Iterator[Change]:
    yield from (Change("+", "constraint", _rule(each)) for each in event.constraints)
    yield from (Change("-", "constraint", f"“{text}”, lifted by the user: “{quote}”") for text, quote in event.lifted)
    yield from (
        Change("+", f.kind.replace("_", " "), f"{f.name} = {compact(f.value)} ({f.confidence:g})") for f in event.facts
    )
    yield from (Change("+", "remaining", work) for work in event.remaining)
    yield from (Change("✓", "done", work) for work in event.done)
    yield from (Change("!", "note", problem) for problem in event.problems)


def _tool(event: ev.ToolFinished, step: ev.ToolStarted) -> Change:
    called = ("" if step.mode == "run" else f"{step.mode} ") + call_text(step.tool, step.arguments)
    if event.outcome == "ok":
        return Change(
            "+",
            "wrote" if step.key and not step.child else "observed",
            f"{called} = {short(compact(unpacked(event.value)), 2_000)}",
        )
    return Change("!" if event.outcome == "unknown" else "✗", event.outcome, f"{called}: {event.error}")


def _remark(event: ev.Event) -> Change | None:
    match event:
        case ev.Halted():
            return Change("!", "stopped", event.reason)
        case ev.Warned():
            return Change("·", "warned", event.text)
        case ev.Briefed(why="room" | "fallback" | "unsure"):
            why = {
                "room": "to make room",
                "fallback": "for the fallback model",
                "unsure": "for the model, as code made no choice",
            }
            return Change("·", "rendered", f"afresh, {why[event.why]}")
        case ev.ApprovalAsked(pending=pending):
            return Change("!", "waits", f"{pending.id}: {pending_text(pending)}")
        case ev.Decided():
            reason = f": “{event.reason}”" if event.reason else ""
            return Change("·", "decided", f"{event.id}: {event.answer}, by {event.by or 'someone unnamed'}{reason}")
        case ev.Retried(budget=None):
            return Change("!", "retried", "the run had ended, and the caller had it go on")
        case ev.Retried():
            return Change("!", "retried", "the run had ended, and the caller had it go on under a new budget")
        case ev.WriteSettled():
            return Change("·", "settled", f"{event.key} {'happened' if event.happened else 'did not happen'}")
        case ev.Vetoed():
            return Change("✗", "veto", f"{event.agent}: {event.reason}")
    return None
