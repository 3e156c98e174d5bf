"""One event in a line of words, for the timeline, the viewer and the live view."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import json
from msgspec.structs import replace

from swarm.core import events as ev
from swarm.core import views
from swarm.core.roster import JoinCard
from swarm.core.state import user_state
from swarm.core.state.state import Branch, State
from swarm.explain.amounts import moment
from swarm_budgets.allowances import SHARED_LIMITS
from swarm_contracts import Constraint
from swarm_contracts.compact import compact, unpacked

Mark = Literal["+", "-", "✓", "✗", "!", "·"]
# The kinds of change that show whole at once: any argument may be the one that was approved.
NEVER_CUT = ("waits", "waited")


class Change(NamedTuple):
    """`+` and `-` change the contract, `✓` closes work, `✗` did not happen, `!` needs a look, `·` is a remark."""

    mark: Mark
    kind: str
    text: str
    about: str | None = None  # the id of the decision that it waits for


def short(text: str, most: int = 160) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def as_json(value: object) -> str:
    return json.encode(value, enc_hook=list).decode()


def call_text(tool: str, arguments: Mapping[str, Any]) -> str:
    return f"{tool}({_keywords(arguments)})"


def _keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={as_json(value)}" for name, value in values.items())


def pending_text(pending: ev.Pending) -> str:
    """What a person is asked to decide: a call with all that bears on it, or a choice."""
    if not pending.tool:
        return " or ".join(f"{agent} ({_keywords(values)})" for agent, values in pending.options.items())
    text = call_text(pending.tool, pending.arguments)
    if pending.payload is not None:
        text += f" for {as_json(pending.payload)}"
    if pending.derived:
        text += f", which comes to {_keywords(pending.derived)}"
    text += _sources(pending.sources)
    if pending.constraints:
        text += ", because of " + " and ".join(f"“{rule}”" for rule in pending.constraints)
    if pending.elsewhere:
        text += f", at the server of {pending.agent}"
    return text


def changes(event: ev.Event, state: State) -> Iterator[Change]:
    """What an event does to this state, which it has not been folded into yet. Nothing is cut."""
    match event:
        case ev.RunStarted():
            yield from _started(event, state)
        case ev.Resumed() if event.cancelled_by:
            yield Change("·", "cancelled", f"by {event.cancelled_by}")
        case ev.Resumed():
            yield from _callers_rules(event.constraints)
            yield Change("·", "resumed", "with a changed team" if event.roster else "the run was taken up again")
            if event.overtaken:
                yield Change("·", "overtaken", "a later message waits behind it")
        case ev.Noted():
            yield from _noted(event)
        case ev.Finished():
            step = state.open.get(event.step) or _team_call(state, event.step)
            yield from _finished(event, step)
            if isinstance(event, ev.ToolFinished | ev.CodeFinished) and event.changed:
                yield from _state_changed(event.changed, step, state)
        case ev.CaughtUp():
            yield from _caught_up(event.earlier, state)
        case ev.Answered() if event.outcome != "ok":
            yield Change("✗", event.outcome.replace("_", " "), f"{event.tool}: {event.text}")
        case ev.Transferred():
            yield from _owed(event.owed)
            if event.payload is not None:
                yield Change("+", "payload", f"for {event.to}: {as_json(event.payload)}")
        case ev.Joined():
            yield from _conflicts(event, state.live[event.branch])
            yield from _owed(event.owed)
        case _:
            if remark := _remark(event, state):
                yield remark


def _decided(event: ev.Decided, state: State) -> Change:
    pending = next((each for each in state.pending() if each.id == event.id), None)
    what = call_text(pending.tool, pending.arguments) if pending and pending.tool else event.id
    did = f"{'approved' if event.answer else 'denied'} {what}"
    if isinstance(event.answer, str):
        did = f"chose {event.answer}"
    reason = f": “{event.reason}”" if event.reason else ""
    words = f"{event.by or 'Someone unnamed'} {did}, at {moment(event.at)}{reason}"
    return Change("✗" if event.answer is False else "✓", "decided", words)


def _team_call(state: State, step: int) -> ev.Started:
    call = state.calling[step].call
    assert call
    return call.step


def _started(event: ev.RunStarted, state: State) -> Iterator[Change]:
    for rule in event.earlier.contract.constraints if event.earlier else ():
        if rule in state.constraints:
            yield Change("·", "inherited", f"{rule_text(rule)}, from an earlier turn")
    yield from _callers_rules(event.constraints)
    if event.assignment:
        lent = (rule.constraint for rule in event.assignment.terms.rules)
        yield from (Change("+", "constraint", f"{rule_text(rule)}, from the calling team") for rule in lent)
    for text in event.lifted:
        yield Change("-", "constraint", f"{text}, lifted by the caller")
    if state.user_state.values:
        yield Change("·", "state", f"ctx.state = {as_json(state.user_state.values)}")
    for allowance in event.allowances:
        limits = (name for name in SHARED_LIMITS if getattr(allowance, name) is not None)
        yield Change("·", "draws on", ", ".join(map(allowance.describe, limits)))
    for call in state.awaited:
        yield Change("·", "still waits", f"{call_text(call.tool, call.arguments)}, in run {call.run_id}")


def _state_changed(change: ev.Change, step: ev.Started, state: State) -> Iterator[Change]:
    is_write = isinstance(step, ev.ToolStarted) and step.key is not None
    if change.problem:
        yield Change("✗", "state", f"a change was not kept: {change.problem}")
    elif not is_write and state.user_state.clashing(change):
        yield Change("✗", "state", "a change was not kept, as another step had changed the same part")
    else:
        yield from _edits(change)


def _edits(change: ev.Change) -> Iterator[Change]:
    for edit in user_state.edits(change):
        place = "ctx.state" + "".join(f"[{as_json(key)}]" for key in edit.path)
        if edit.path in change.removed:
            yield Change("·", "state", f"del {place}")
        else:
            yield Change("·", "state", f"{place} {'+=' if edit.adds else '='} {as_json(edit.value)}")


def _caught_up(later: ev.Earlier, state: State) -> Iterator[Change]:
    """What the run takes over from the turns that came while it rested."""
    yield Change("·", "caught up", "the conversation had gone on meanwhile")
    for said in later.contract.messages[len(state.team.messages) :]:
        yield Change("+", "message", f"{said.agent or 'user'}: {said.text}")
    for rule in later.contract.constraints:
        if rule not in state.constraints:
            yield Change("+", "constraint", f"{rule_text(rule)}, from a later turn")
    for rule in state.constraints:
        if rule not in later.contract.constraints:
            yield Change("-", "constraint", f"{rule_text(rule)}, gone in a later turn")
    for fact in later.contract.facts:
        if fact.number > state.fact_count:
            yield Change("+", "fact", f"{fact.name} = {compact(unpacked(fact.value))}, from a later turn")
    yield from _edits(user_state.difference(state.user_state.values, later.state))


def _callers_rules(rules: Iterable[Constraint]) -> Iterator[Change]:
    return (Change("+", "constraint", f"{rule_text(rule)}, from the caller") for rule in rules)


def _owed(work: Iterable[str]) -> Iterator[Change]:
    return (Change("+", "remaining", item) for item in work)


def _finished(event: ev.Finished, step: ev.Started) -> Iterator[Change]:
    if isinstance(event, ev.ToolFinished) and isinstance(step, ev.ToolStarted):
        yield _tool(event, step)
    elif isinstance(event, ev.ModelFinished) and isinstance(step, ev.ModelStarted):
        if step.prompt and step.prompt.text:
            reply = event.reply.text if event.reply else "no reply"
            yield Change("·", "model call", f"code asked {step.model} “{step.prompt.text}”: {reply}")
        if event.overspent:
            yield Change("!", "model", f"it billed ${event.overspent:f} more than was reserved")
        if event.declined:
            yield Change("✗", "not sent", f"a call of {step.model}: {event.error}")
        elif event.error or event.overrun:
            yield Change("!", "model", event.error or f"it reported {event.overrun:,} tokens more than were reserved")
    elif isinstance(event, ev.RemoteFinished):
        yield from _remote(event)
    elif isinstance(event, ev.CodeFinished):
        for call in event.kept:
            yield Change("✗", "not passed on", f"{call.name}({as_json(call.arguments)}), by the agent's own checks")
    elif not isinstance(event, ev.WaitFinished):
        yield _in_its_own_terms(event)


def _remote(event: ev.RemoteFinished, way: tuple[str, ...] = ()) -> Iterator[Change]:
    """What a remote peer says that it did. `way` names the peers through which it was called in turn."""
    steps = {each.step: each for each in event.events if isinstance(each, ev.Started)}
    for each in event.events:
        step = steps.get(each.step) if isinstance(each, ev.Finished) else None
        if isinstance(each, ev.RemoteFinished) and step:
            yield from _remote(each, (*way, step.agent))
            continue
        for change in _at_peer(each, step):
            yield change._replace(text=f"[{' / '.join(('remote', *way))}] {change.text}")
    yield from (Change("!", "breach", breach) for breach in event.breaches)
    if event.error:
        yield Change("!", "no report" if event.sent else "not sent", event.error)


def _at_peer(event: ev.Event, step: ev.Started | None) -> Iterator[Change]:
    """A peer's events cannot be folded here, so each is told by itself."""
    match event:
        case ev.Finished() if step:
            yield from _finished(event, step)
        case ev.Noted():
            yield from _noted(event)
        case ev.Answered():
            yield Change("✗", event.outcome.replace("_", " "), f"{event.tool}: {event.text}")
        case ev.Transferred():
            yield Change("·", "transfer", f"{event.sender} → {event.to}: {event.reason}".removesuffix(": "))
        case ev.Forked():
            yield Change("·", "delegation", f"{event.sender} → {event.to}: {event.task}".removesuffix(": "))
        case ev.Halted():
            yield Change("!", "stopped", event.reason)


def _conflicts(event: ev.Joined, branch: Branch) -> Iterator[Change]:
    claims = views.conflicts(branch)
    for name, winner in event.conflicts.items():
        values = ", ".join(f"{agent} says {as_json(value)}" for agent, value in claims.get(name, {}).items())
        verdict = f"{winner} prevails" if winner else f"undecided, and left to {event.agent}"
        yield Change("!", "conflict", f"{name}: {values}; {verdict} ({_join_rule(branch.hold.seat.join)})")


def _join_rule(rule: JoinCard) -> str:
    if rule.arbiter == "person":
        return "rule: a person decides"
    if rule.arbiter == "code":
        return "rule: the join's function decides"
    if rule.reviewer:
        return f"rule: the reviewer {rule.reviewer} wins"
    if rule.priority:
        return f"rule: priority to {', then '.join(rule.priority)}"
    return "the join has no rule for conflicts"


def rule_text(constraint: Constraint) -> str:
    forbids = f" forbids {', '.join(constraint.forbids)}" if constraint.forbids else ""
    return f"“{constraint.text}”{forbids}{views.rule_terms(replace(constraint, forbids=()))}"


def _noted(event: ev.Noted) -> Iterator[Change]:
    yield from (Change("+", "constraint", rule_text(each)) for each in event.constraints)
    yield from (Change("-", "constraint", f"“{text}”, lifted by the user: “{quote}”") for text, quote in event.lifted)
    for quote in dict.fromkeys(quote for _, quote in event.agreed):
        yield Change("✓", "constraint", f"the user agreed to what was held back: “{quote}”")
    yield from (
        Change("+", f.kind.replace("_", " "), f"{f.name} = {compact(f.value)} ({f.confidence:g})") for f in event.facts
    )
    yield from (Change("+", "remaining", work) for work in event.remaining)
    yield from (Change("✓", "done", work) for work in event.done)
    yield from (Change("!", "note", problem) for problem in event.problems)


def _tool(event: ev.ToolFinished, step: ev.ToolStarted) -> Change:
    called = call_text(step.tool, step.arguments)
    if step.mode != "run":
        called = f"{step.mode} {called}"
    if event.outcome != "ok":
        return Change("!" if event.outcome == "unknown" else "✗", event.outcome, f"{called}: {event.error}")
    kind = "wrote" if step.key and not step.child else "observed"
    return Change("+", kind, f"{called} = {compact(unpacked(event.value))}{_sources(step.sources)}")


def _sources(sources: dict[str, str]) -> str:
    return "".join(f", with {argument} from {origin}" for argument, origin in sources.items())


def _remark(event: ev.Event, state: State) -> Change | None:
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
            return Change("!", "waits", f"{pending.id}: {pending_text(pending)}", pending.id)
        case ev.Decided():
            return _decided(event, state)
        case ev.Retried(budget=None):
            return Change("!", "retried", "the run had ended, and the caller had it go on")
        case ev.Retried():
            return Change("!", "retried", "the run had ended, and the caller had it go on under a new budget")
        case ev.WriteSettled():
            return Change("·", "settled", f"{event.key} {'happened' if event.happened else 'did not happen'}")
        case ev.Vetoed():
            return Change("✗", "veto", f"{event.agent}: {event.reason}")
        case ev.UndoAsked():
            return Change("!", "undo", "the caller asked to undo the run's writes")
        case ev.Started() | ev.Briefed() | ev.Answered() | ev.Forked() | ev.Ended():  # told by its end, or by a hop
            return None
    return _in_its_own_terms(event)


def _in_its_own_terms(event: ev.Event) -> Change:
    """An event for which there are no words here: its name and its fields."""
    fields = json.decode(as_json(event))
    own = {name: value for name, value in fields.items() if name not in ("type", "at", "branch", "idle")}
    return Change("·", event.type.replace("_", " "), _keywords(own))


def in_flight(step: ev.Started) -> str:
    """A step that has no end yet."""
    match step:
        case ev.ModelStarted():
            return f"a call of {step.model}"
        case ev.ToolStarted():
            return call_text(step.tool, step.arguments)
        case ev.CodeStarted():
            return f"the team's code ({step.job})"
        case ev.RemoteStarted():
            return f"a call of the remote peer {step.agent}"
        case ev.WaitStarted():
            return f"a wait of up to {step.seconds:g} s ({step.why})"
    return " ".join(_in_its_own_terms(step)[1:3])
