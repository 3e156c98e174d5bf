"""Asking the user's guards, gates, validators and conditions. What follows from their verdicts is the core's."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import msgspec

from swarm.calling.user_call import call_user
from swarm.core import prompts
from swarm.core.contract import consent
from swarm.core.control import answers, results, screening, transfers
from swarm.core.events import CallChecked, Verdict
from swarm.core.messages import Call, CallResult
from swarm.core.state.batch import AnswerSlot, DelegationSlot, ToolSlot, TransferSlot
from swarm.core.state.builtin_calls import listed
from swarm.core.state.state import Branch
from swarm.core.writes import approvals
from swarm.core.writes.identity import identity, is_key
from swarm.definitions.guards import Deny, Retry
from swarm.definitions.hooks import Hook
from swarm.definitions.schemas import Invalid, Shape
from swarm.definitions.tools import Tool
from swarm.engine.faults import log
from swarm.engine.perform.environment import Environment
from swarm.engine.perform.validating import shown, validated
from swarm.records import data
from swarm.records.arguments import as_data
from swarm_contracts import Fact


class Objection(Exception):
    """User code said no. This ends its step, with the fields of that event."""

    def __init__(self, verdict: Verdict, reason: object, value: object = None) -> None:
        self.verdict = verdict
        self.reason = data.clean(str(reason))
        self.value = value  # for "reject", what the user is told; for "retry", the gaps of a run that ends there


async def ask(run: Environment, branch: Branch, fn: Callable[..., Any], subject: Any) -> Any:
    """Call a function with its subject, and with the Context if it has a second parameter for it."""
    wants = sum(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in inspect.signature(fn).parameters.values())
    if wants > 1:
        return await call_user(fn, subject, run.context(branch))
    return await call_user(fn, subject)


async def _guard(run: Environment, branch: Branch, stage: str, subject: str | Call | CallResult) -> None:
    for guard in run.team_of(branch).settings.guards.at(stage):
        verdict = await ask(run, branch, guard, deepcopy(subject))
        if isinstance(verdict, Retry):
            raise Objection("turn_back", verdict.reason)
        if isinstance(verdict, Deny):
            raise Objection("reject", verdict.reason, verdict.answer and data.clean(verdict.answer))
        if verdict is not None and verdict is not True:
            raise Objection("reject", verdict or f"The {stage} guard {getattr(guard, '__name__', '')} refused.")


async def _turned_back(run: Environment, branch: Branch, stage: str, subject: str | CallResult) -> str | None:
    """`_guard`, which returns the reason of a guard that says not now."""
    try:
        await _guard(run, branch, stage, subject)
    except Objection as objection:
        if objection.verdict != "turn_back":
            raise
        return objection.reason
    return None


async def message(run: Environment, branch: Branch) -> None:
    await _guard(run, branch, "input", screening.next_to_guard(branch.team).text)
    if branch is run.state.root and run.state.start.assignment:  # another team's orders come from outside too
        for text in filter(None, (branch.task, branch.reason)):
            await _guard(run, branch, "input", text)


async def wrap_up(run: Environment, branch: Branch) -> None:
    assert branch.team.wrap_up
    await _guard(run, branch, "output", branch.team.wrap_up.text or "")


async def result(run: Environment, branch: Branch, slot: ToolSlot) -> None:
    await _guard(run, branch, "result", results.to_guard(slot))


async def report(run: Environment, branch: Branch) -> dict[str, str]:
    """Guard each fact from a remote peer as a tool's result. Returns why any are withheld, by their ids."""
    assert branch.hold.visit
    withheld = {}
    for fact in branch.hold.visit.unguarded:
        outcome = "failed" if fact.failed else "ok"
        result = results.as_guarded(Call(fact.name, fact.scope or {}), outcome, fact.value, fact.attachments)
        if (reason := await _turned_back(run, branch, "result", result)) is not None:
            withheld[fact.id] = reason
    return withheld


def _value_of(verdict: object) -> object:
    return verdict.value if isinstance(verdict, Fact) else verdict


def _holds(verdict: object) -> bool:
    """A fact is true as an object, even that of a check which said no."""
    return bool(verdict) and _value_of(verdict) is not False


async def offer(run: Environment, branch: Branch) -> list[str]:
    """The holder's tools that cannot be used now."""
    tools = run.team_of(branch).members[branch.hold.agent].toolbox.values()
    return [tool.name for tool in tools if not await _is_usable(run, branch, tool)]


async def _is_usable(run: Environment, branch: Branch, tool: Tool) -> bool:
    return "when" not in tool.options or _holds(await call_user(tool.options["when"], run.context(branch)))


async def tool_call(run: Environment, branch: Branch, slot: ToolSlot) -> CallChecked:
    """Validate and guard a call, and find out which write it is and whether it needs approval."""
    team = run.team_of(branch)
    tool = team.members[branch.hold.agent].toolbox[slot.call.name]
    if "when" in tool.options and not await _is_usable(run, branch, tool):
        raise Objection("turn_back", prompts.NOT_NOW.format(tool=tool.name))
    approved = approvals.approved_values(run.state, branch, slot) if run.state.approvals else None
    arguments = validated(tool, slot.arguments, approved)
    values = shown(tool, arguments)
    if team.settings.guards.tool:
        await _guard(run, branch, "tool", Call(tool.name, values))
    derived = {name: await _derive(run, branch, hook, arguments) for name, hook in tool.derived.items()}
    which = key = None
    if branch.hold.seat.tools[tool.name].effect:
        key = await _option(run, branch, tool, "key", arguments)
        if key is not None and "key" not in tool.hooks:
            key = arguments.get(key)
        asked = tool.asked_for(slot.arguments, tool.validate(slot.arguments) if approved else arguments)
        which = identity(tool.name, asked, key)
    approval = bool(await _option(run, branch, tool, "approval", arguments))
    changed = None if values == slot.arguments else values
    return CallChecked(which, approval, changed, derived, is_key(key), bare=which is not None and not values)


async def _derive(run: Environment, branch: Branch, hook: Hook, arguments: dict[str, Any]) -> Any:
    """None if it cannot be worked out, which breaks any rule about it and harms no other call."""
    try:
        return data.plain(as_data(await call_user(hook.fn, **hook.keywords(arguments, lambda: run.context(branch)))))
    except Exception as error:
        log(error, "A derived value could not be worked out")
        return None


async def _option(run: Environment, branch: Branch, tool: Tool, name: str, arguments: dict[str, Any]) -> Any:
    """The value of an option that may be a function of the arguments."""
    hook = tool.hooks.get(name)
    if hook is None:
        return tool.options.get(name)
    return await call_user(hook.fn, **hook.keywords(arguments, lambda: run.context(branch)))


async def route(run: Environment, branch: Branch, slot: TransferSlot | DelegationSlot) -> Any:
    """Guard a transfer or delegation, try its gates, and return its validated payload."""
    team = run.team_of(branch)
    to = slot.to if isinstance(slot, DelegationSlot) else transfers.receiver(branch, slot)
    seen = {**slot.arguments, "to": to}
    if isinstance(slot, DelegationSlot):
        seen["agent"] = to
    payload = slot.wish.payload
    problem = None
    if shape := team.members[to].payload:
        try:
            payload = seen["payload"] = shape.dump(shape.read(payload))
        except Invalid as error:
            schema = msgspec.json.encode(shape.schema).decode()
            problem = prompts.BAD_PAYLOAD.format(to=to, schema=schema, problem=error)
    await _guard(run, branch, "transfer", Call(slot.call.name, seen))
    if gates := team.gate(branch.hold.agent, to):
        contract = run.state.contract(branch, whole=True)
        verdicts = [_value_of(await call_user(gate, contract.detached())) for gate in gates]
        if not any(verdict is True for verdict in verdicts):
            words = (inspect.getdoc(gates[0]) or "").split("\n")[0]
            why = f": {words}" if words else ""
            if verdicts[0] is not None and verdicts[0] is not False:
                why += prompts.GATE_NOT_TRUE.format(kind=type(verdicts[0]).__name__)
            raise Invalid(prompts.GATE_SHUT.format(to=to, why=why))
    if problem:
        raise Invalid(problem)
    return payload


async def answer(run: Environment, branch: Branch, slot: AnswerSlot) -> Any:
    """Check an answer: its output, then `done_when`, then the guards. Returns the output."""
    team = run.team_of(branch)
    claim = answers.claim(branch, slot)
    is_done = claim.status == "completed" and not claim.gaps  # only then must it have its output and meet `done_when`
    output = claim.output
    shape = team.output_of(branch.hold.agent, to_user=branch.parent is None)
    if shape and output is not None:
        output = _typed(shape, output)
    elif shape and is_done:
        output = _typed_in_answer(shape, claim.answer)
    if branch.parent:  # the conditions and the guards are for what the team answers
        return output
    if is_done and team.conditions:
        contract = run.state.contract(branch, whole=True)
        conditions = team.conditions.items()
        if unmet := [text for text, holds in conditions if not _holds(await call_user(holds, contract.detached()))]:
            told = prompts.NOT_DONE.format(conditions="; ".join(unmet))
            raise Objection("retry", told, [f"Not met: {text}." for text in unmet])
    texts = [claim.answer] if output is None else [claim.answer, msgspec.json.encode(output).decode()]
    texts += listed(claim.gaps)
    if branch is run.state.root and run.state.held:
        texts.append(consent.question(run.state))
    for text in texts:
        if (reason := await _turned_back(run, branch, "output", text)) is not None:
            told = prompts.NOT_ACCEPTED.format(reason=reason)
            raise Objection("retry", told, [f"A guard turned the answer back: {reason}"])
    return output


def _typed_in_answer(shape: Shape, text: str) -> Any:
    try:
        return _typed(shape, text.strip().removeprefix("```json").strip("`\n "))
    except Objection:
        if shape.required:
            raise
        return None


def _typed(shape: Shape, given: Any) -> Any:
    """The output as given, or as the JSON in its text, whichever fits the type."""
    readings = [given]
    if isinstance(given, str):
        with suppress(msgspec.DecodeError, RecursionError):
            readings.append(msgspec.json.decode(given))
    for reading in readings:
        try:
            shape.read(reading)
        except Invalid as error:
            problem = str(error)
        else:
            return reading
    raise Objection("retry", prompts.BAD_OUTPUT.format(problem=problem), [f"No valid output: {problem}"])
