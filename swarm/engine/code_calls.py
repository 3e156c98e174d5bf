"""Performing the steps that run user code: agents, routers, guards, gates, validators and policies."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import msgspec

from swarm.calling.threads import call_user
from swarm.core import prompts
from swarm.core.arguments import canonical
from swarm.core.events import CodeFinished, CodeStarted
from swarm.core.messages import Call, Reply
from swarm.core.plan import endings, fanout
from swarm.core.plan.answers import known_as
from swarm.core.state import Branch, Slot
from swarm.definitions import moves
from swarm.definitions.context import Context
from swarm.definitions.schemas import Invalid
from swarm.engine import model_calls
from swarm.errors import describe
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_contracts import Constraint
from swarm_contracts.compact import unpacked
from swarm_routing import Router

if TYPE_CHECKING:
    from swarm.engine.performer import Performer


class _Rejected(Exception):
    """A guard refused."""


class _SentBack(Exception):
    """An answer is not accepted yet. Its arguments are the reason and the gaps."""


async def perform(run: "Performer", branch: Branch, step: CodeStarted) -> CodeFinished:
    try:
        slot = () if step.call is None else (branch.hold.slots[step.call],)
        value = await _JOBS[step.job](run, branch, *slot)
        if isinstance(value, Reply):
            return CodeFinished(step.step, "ok", reply=checked_reply(value), branch=step.branch)
        return CodeFinished(step.step, "ok", data.plain(value), branch=step.branch)
    except _Rejected as refusal:
        return CodeFinished(step.step, "reject", reason=data.clean(str(refusal)), branch=step.branch)
    except _SentBack as back:
        return CodeFinished(step.step, "retry", back.args[1], back.args[0], branch=step.branch)
    except Exception as error:
        if isinstance(error, Invalid) and step.call is not None:
            return CodeFinished(step.step, "retry", [], str(error), branch=step.branch)
        reason = f"The {_WHAT.get(step.job, step.job)} of {step.agent} raised {describe(error)}"
        return CodeFinished(step.step, "error", reason=reason, branch=step.branch)


async def _ask(run: "Performer", branch: Branch, fn: Callable[..., Any], subject: Any) -> Any:
    """Call a function with its subject, and with the Context if it has a second parameter for it."""
    wants = sum(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in inspect.signature(fn).parameters.values())
    return await call_user(fn, subject, *([run.context(branch)] if wants > 1 else []))


async def _guard(run: "Performer", branch: Branch, stage: str, subject: Any) -> None:
    for guard in run.team.settings.guards.at(stage):
        verdict = await _ask(run, branch, guard, deepcopy(subject))
        if verdict is not None and verdict is not True:
            raise _Rejected(verdict or f"The {stage} guard {getattr(guard, '__name__', '')} refused.")


async def _input(run: "Performer", branch: Branch) -> None:
    await _guard(run, branch, "input", run.state.start.said.text)


async def _wrap_up(run: "Performer", branch: Branch) -> None:
    await _guard(run, branch, "output", run.state.wrap_up)


async def _intake(run: "Performer", branch: Branch) -> Any:
    intake: Any = run.team.settings.intake
    found = await _ask(run, branch, intake, run.state.start.said.text) or ()
    if isinstance(found, Call):
        return found.arguments
    return moves.note(constraints=[found] if isinstance(found, Constraint) else list(found)).arguments


async def _instructions(run: "Performer", branch: Branch) -> str:
    write: Any = run.team.members[branch.hold.agent].instructions
    return str(await call_user(write, run.context(branch)))


async def _carry(run: "Performer", branch: Branch) -> str:
    policy: Any = run.team.settings.carry
    return str(await call_user(policy, run.state.contract(branch)))


async def _count(run: "Performer", branch: Branch) -> int:
    hold = branch.hold
    model: Any = run.team.models[hold.agent][hold.choice]
    return int(
        await call_user(model.count_tokens, model_calls.request(run, branch, hold.seat.models[hold.choice].min_output))
    )


async def _agent(run: "Performer", branch: Branch) -> Reply | None:
    agent, ctx = run.team.members[branch.hold.agent], run.context(branch)
    if agent.router:
        move = await call_user(_route, agent.router, ctx, asks=agent.unsure == "ask")
    else:
        assert agent.run
        move = await call_user(agent.run, ctx)
    if move is None or isinstance(move, Reply):
        return move
    calls = list(move) if isinstance(move, list | tuple) else [move]
    if not isinstance(move, str) and not all(isinstance(each, Call) for each in calls):
        raise TypeError(f"it returned {move!r:.80}. Return text, or calls made by call, transfer, ask or finish.")
    return Reply(move) if isinstance(move, str) else Reply(calls=calls)


def _route(router: Router, ctx: Context[Any], *, asks: bool) -> Call | None:
    """Route the task, the next piece of work, or the user's latest words; failing that, those and the ones before."""
    contract = ctx.contract
    refused = [r.call.arguments.get("to") for r in ctx.results if isinstance(r.call.arguments, dict)]
    peers = [peer for peer in ctx.peers if peer not in refused]
    returned = contract.remaining[0] if contract.sender and contract.remaining else None
    choice = router.choose(contract.task or returned or contract.text, peers)
    recent = contract.messages[-3:]
    if choice.to is None and len(recent) == 3 and recent[1].text.startswith(prompts.WHICH):
        choice = router.choose(f"{recent[0].text} {contract.text}", peers)
    if choice.to:
        return moves.transfer(choice.to, choice.reason)
    return (
        moves.ask(prompts.WHICH + (prompts.WHICH_OF.format(peers=prompts.names(peers)) if peers else ""))
        if asks
        else None
    )


async def _tool(run: "Performer", branch: Branch, slot: Slot) -> dict[str, Any]:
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

    identity = None
    if tool.effect:
        key = await option("key")
        same = arguments if key is None else key if "key" in tool.hooks else arguments.get(key)
        identity = sha256(canonical(tool.name, _normal(same))).hexdigest()[:32]
    return {"identity": identity, "approval": bool(await option("approval"))}


def _normal(value: Any) -> Any:
    """JSON data in which 5, 5.0 and Decimal("5.00") are one amount."""
    if isinstance(value, dict):
        return {str(key): _normal(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_normal(item) for item in (sorted(value, key=repr) if isinstance(value, set | frozenset) else value)]
    if isinstance(value, float | Decimal) or type(value) is int:
        return str(value) if type(value) is int else f"{Decimal(str(value)).normalize():f}"
    return _normal(value.model_dump()) if hasattr(value, "model_dump") else msgspec.to_builtins(value, enc_hook=str)


async def _route_check(run: "Performer", branch: Branch, slot: Slot) -> Any:
    """Guard a transfer or delegation, try its gates, and validate its payload."""
    team, hold, payload = run.team, branch.hold, slot.typed.payload
    to = fanout.target(branch, slot) if slot.call.name == "delegate" else known_as(slot.typed.to, hold.seat.peers)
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


async def _answer(run: "Performer", branch: Branch, slot: Slot) -> Any:
    """Check a claim to be finished: its output, then `done_when`, then the guards."""
    team, claim = run.team, endings.claim(branch, slot)
    output, complete = claim.output, claim.status == "completed" and not claim.gaps
    if team.output_shape and (complete or output is not None):
        output = _typed(
            run, output if output is not None else claim.answer.strip().removeprefix("```json").strip("`\n ")
        )
    if complete and team.conditions:
        contract = run.state.contract(branch, whole=True)
        if unmet := [text for text, holds in team.conditions.items() if not await call_user(holds, contract)]:
            raise _SentBack(
                prompts.NOT_DONE.format(conditions="; ".join(unmet)), [f"Not met: {text}." for text in unmet]
            )
    await _guard(run, branch, "output", claim.answer)
    if output is not None:
        await _guard(run, branch, "output", msgspec.json.encode(output).decode())
    return output


def _typed(run: "Performer", given: Any) -> Any:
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
    raise _SentBack(prompts.BAD_OUTPUT.format(problem=problem), [f"No valid output: {problem}"])


async def _resolve(run: "Performer", branch: Branch) -> dict[str, str | None]:
    resolver: Any = run.team.members[branch.hold.agent].join.conflict
    winners = {}
    for name, values in fanout.conflicts(branch).items():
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
