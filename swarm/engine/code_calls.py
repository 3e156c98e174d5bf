"""Performing the steps that run user code: agents, routers, guards, gates, validators and policies."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import msgspec

from swarm.calling.threads import call_user
from swarm.core import answers, joins, prompts, routers, transfers
from swarm.core.batch import AnswerSlot, DelegationSlot, Slot, TransferSlot
from swarm.core.events import CodeFinished, CodeStarted
from swarm.core.identity import identity
from swarm.core.messages import Call, Reply
from swarm.core.state import Branch
from swarm.definitions import moves
from swarm.definitions.schemas import Invalid
from swarm.engine import model_calls
from swarm.engine.environment import Environment
from swarm.errors import describe
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_contracts import Constraint
from swarm_contracts.compact import unpacked
from swarm_routing import Router


class _Rejected(Exception):
    """A guard refused."""


class _SentBack(Exception):
    """An answer is not accepted yet."""

    def __init__(self, objection: answers.Objection) -> None:
        self.objection = objection


async def perform(run: Environment, branch: Branch, step: CodeStarted) -> CodeFinished:
    try:
        slot = () if step.call is None else (branch.batch.slots[step.call],)
        value = await _JOBS[step.job](run, branch, *slot)
        if isinstance(value, Reply):
            return CodeFinished(step.step, "ok", reply=checked_reply(value), branch=step.branch)
        return CodeFinished(step.step, "ok", data.plain(value), branch=step.branch)
    except _Rejected as refusal:
        return CodeFinished(step.step, "reject", reason=data.clean(str(refusal)), branch=step.branch)
    except _SentBack as back:
        return CodeFinished(step.step, "retry", back.objection.gaps, back.objection.reason, branch=step.branch)
    except Exception as error:
        if isinstance(error, Invalid) and step.call is not None:
            return CodeFinished(step.step, "retry", [], str(error), branch=step.branch)
        reason = f"The {_WHAT.get(step.job, step.job)} of {step.agent} raised {describe(error)}"
        return CodeFinished(step.step, "error", reason=reason, branch=step.branch)


async def _ask(run: Environment, branch: Branch, fn: Callable[..., Any], subject: Any) -> Any:
    """Call a function with its subject, and with the Context if it has a second parameter for it."""
    wants = sum(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in inspect.signature(fn).parameters.values())
    return await call_user(fn, subject, *([run.context(branch)] if wants > 1 else []))


async def _guard(run: Environment, branch: Branch, stage: str, subject: Any) -> None:
    for guard in run.team.settings.guards.at(stage):
        verdict = await _ask(run, branch, guard, deepcopy(subject))
        if verdict is not None and verdict is not True:
            raise _Rejected(verdict or f"The {stage} guard {getattr(guard, '__name__', '')} refused.")


async def _input(run: Environment, branch: Branch) -> None:
    await _guard(run, branch, "input", run.state.start.said.text)


async def _wrap_up(run: Environment, branch: Branch) -> None:
    await _guard(run, branch, "output", branch.team.wrap_up and branch.team.wrap_up.text)


async def _intake(run: Environment, branch: Branch) -> Any:
    intake: Any = run.team.settings.intake
    found = await _ask(run, branch, intake, run.state.start.said.text) or ()
    if isinstance(found, Call):
        return found.arguments
    return moves.note(constraints=[found] if isinstance(found, Constraint) else list(found)).arguments


async def _instructions(run: Environment, branch: Branch) -> str:
    write: Any = run.team.members[branch.hold.agent].instructions
    return str(await call_user(write, run.context(branch)))


async def _carry(run: Environment, branch: Branch) -> str:
    policy: Any = run.team.settings.carry
    return str(await call_user(policy, run.state.contract(branch)))


async def _count(run: Environment, branch: Branch) -> int:
    hold = branch.hold
    model: Any = run.team.models[hold.agent][hold.choice]
    return int(
        await call_user(model.count_tokens, model_calls.request(run, branch, hold.seat.models[hold.choice].min_output))
    )


async def _agent(run: Environment, branch: Branch) -> Reply | None:
    agent, ctx = run.team.members[branch.hold.agent], run.context(branch)
    if agent.router:
        move = await _route(agent.router, branch, ctx.peers)
    else:
        assert agent.run
        move = await call_user(agent.run, ctx)
    if move is None or isinstance(move, Reply):
        return move
    calls = list(move) if isinstance(move, list | tuple) else [move]
    if not isinstance(move, str) and not all(isinstance(each, Call) for each in calls):
        raise TypeError(f"it returned {move!r:.80}. Return text, or calls made by call, transfer, ask or finish.")
    return Reply(move) if isinstance(move, str) else Reply(calls=calls)


async def _route(router: Router, branch: Branch, peers: tuple[str, ...]) -> Call | None:
    open_peers = routers.open_peers(branch, peers)
    for text in routers.texts_to_route(branch):
        choice = await call_user(router.choose, text, open_peers)
        if choice.to:
            return moves.transfer(choice.to, choice.reason)
    return routers.when_unsure(branch, open_peers)


async def _tool(run: Environment, branch: Branch, slot: Slot) -> dict[str, Any]:
    """Validate and guard a call, and find out which write it is and whether it needs approval."""
    tool = run.team.members[branch.hold.agent].toolbox[slot.call.name]
    arguments = tool.validate(slot.arguments)
    await _guard(run, branch, "tool", Call(tool.name, slot.arguments))

    async def option(name: str) -> Any:
        hook = tool.hooks.get(name)
        return (
            await call_user(hook.fn, **hook.keywords(arguments, lambda: run.context(branch)))
            if hook
            else tool.options.get(name)
        )

    which = None
    if tool.effect:
        key = await option("key")
        if key is not None and "key" not in tool.hooks:
            key = arguments.get(key)
        which = identity(tool.name, arguments, key)
    return {"identity": which, "approval": bool(await option("approval"))}


async def _route_check(run: Environment, branch: Branch, slot: TransferSlot | DelegationSlot) -> Any:
    """Guard a transfer or delegation, try its gates, and validate its payload."""
    team = run.team
    hold = branch.hold
    payload = slot.wish.payload
    to = slot.to if isinstance(slot, DelegationSlot) else transfers.receiver(branch, slot)
    await _guard(run, branch, "transfer", Call(slot.call.name, {**slot.arguments, "to": to}))
    if gates := team.gate(hold.agent, to):
        contract = run.state.contract(branch, whole=True)
        if not any([await call_user(gate, contract) for gate in gates]):
            why = (inspect.getdoc(gates[0]) or "").split("\n")[0]
            raise Invalid(prompts.GATE_SHUT.format(to=to, why=f": {why}" if why else ""))
    shape = team.members[to].payload
    if shape is None:
        return payload
    try:
        return shape.dump(shape.read(unpacked(payload)))
    except Invalid as error:
        schema = msgspec.json.encode(shape.schema).decode()
        raise Invalid(prompts.BAD_PAYLOAD.format(to=to, schema=schema, problem=error)) from None


async def _answer(run: Environment, branch: Branch, slot: AnswerSlot) -> Any:
    """Check a claim to be finished: its output, then `done_when`, then the guards."""
    team, claim = run.team, answers.claim(branch, slot)
    output, complete = claim.output, answers.claims_to_be_done(claim)
    if team.output_shape and (complete or output is not None):
        output = _typed(
            run, output if output is not None else claim.answer.strip().removeprefix("```json").strip("`\n ")
        )
    if complete and team.conditions:
        contract = run.state.contract(branch, whole=True)
        if unmet := [text for text, holds in team.conditions.items() if not await call_user(holds, contract)]:
            raise _SentBack(answers.not_done(unmet))
    await _guard(run, branch, "output", claim.answer)
    if output is not None:
        await _guard(run, branch, "output", msgspec.json.encode(output).decode())
    return output


def _typed(run: Environment, given: Any) -> Any:
    """The output as given, or as the JSON in its text, whichever fits the type."""
    assert run.team.output_shape
    readings = [given]
    if isinstance(given, str):
        with suppress(msgspec.DecodeError, RecursionError):
            readings.append(msgspec.json.decode(given))
    for reading in readings:
        try:
            run.team.output_shape.read(reading)
        except Invalid as error:
            problem = str(error)
        else:
            return reading
    raise _SentBack(answers.bad_output(problem))


async def _resolve(run: Environment, branch: Branch) -> dict[str, str | None]:
    resolver: Any = run.team.members[branch.hold.agent].join.conflict
    winners = {}
    for name, values in joins.conflicts(branch).items():
        winner = winners[name] = await call_user(resolver, name, deepcopy(values))
        if winner is not None and winner not in list(values):
            raise ValueError(f"it returned {winner!r}. Return one of {list(values)}, or None.")
    return winners


_JOBS: dict[str, Callable[..., Awaitable[Any]]] = {
    "input": _input,
    "intake": _intake,
    "instructions": _instructions,
    "carry": _carry,
    "agent": _agent,
    "count": _count,
    "tool": _tool,
    "route": _route_check,
    "answer": _answer,
    "resolve": _resolve,
    "wrap_up": _wrap_up,
}
_WHAT = {
    "input": "input guard", "instructions": "instruction function", "carry": "carry policy", "agent": "code",
    "tool": "check of a tool call", "route": "check of a route", "answer": "check of an answer", "resolve": "resolver",
}  # fmt: skip
