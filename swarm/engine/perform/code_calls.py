"""Performing the steps that run user code: agents, routers, instruction functions, intake and policies."""

from collections.abc import Awaitable, Callable
from typing import Any

from swarm.calling.user_call import call_user
from swarm.core.control import joins, routers, screening
from swarm.core.events import CodeFinished, CodeStarted, Job
from swarm.core.messages import Call, Reply
from swarm.core.state.state import Branch
from swarm.definitions import moves
from swarm.definitions.schemas import Invalid
from swarm.engine.faults import reported
from swarm.engine.perform import checks, invocations, model_calls
from swarm.engine.perform.environment import Environment
from swarm.engine.perform.services import current_step
from swarm.errors import ModelError, describe
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_contracts import Constraint
from swarm_contracts.log import copied
from swarm_routing import Router


async def perform(run: Environment, branch: Branch, step: CodeStarted) -> CodeFinished:
    current_step.set(step)
    job, what = _JOBS[step.job]
    try:
        if step.call is None:
            value = await job(run, branch)
        else:
            value = await job(run, branch, branch.batch.slots[step.call])
        if isinstance(value, CodeFinished):
            return value
        if isinstance(value, Reply):
            return CodeFinished(step.step, "ok", reply=checked_reply(value), branch=step.branch)
        return CodeFinished(step.step, "ok", data.plain(value), branch=step.branch)
    except checks.Objection as objection:
        return CodeFinished(step.step, objection.verdict, objection.value, objection.reason, branch=step.branch)
    except Exception as error:
        if isinstance(error, Invalid) and step.job in ("tool", "route", "answer"):
            return CodeFinished(step.step, "retry", [], str(error), branch=step.branch)
        reason = f"The {what} of {step.agent} raised {reported(error, step)}"
        if isinstance(error, ModelError) and step.job == "agent" and branch.hold.seat.for_model:
            reason = f"The model of {step.agent} failed: {describe(error)}"
        return CodeFinished(step.step, "error", reason=reason, branch=step.branch)


async def _intake(run: Environment, branch: Branch) -> Any:
    intake: Any = run.team_of(branch).intake_function
    found = await checks.ask(run, branch, intake, screening.next_to_read(branch.team).text) or ()
    if isinstance(found, Call):
        return found.arguments
    if isinstance(found, Constraint):
        found = [found]
    return moves.note(constraints=list(found)).arguments


async def _instructions(run: Environment, branch: Branch) -> str:
    write: Any = run.team_of(branch).members[branch.hold.agent].instructions
    return str(await call_user(write, run.context(branch)))


async def _carry(run: Environment, branch: Branch) -> str:
    policy: Any = run.team_of(branch).settings.carry
    return str(await call_user(policy, run.state.contract(branch).detached()))


async def _count(run: Environment, branch: Branch) -> int | None:
    hold = branch.hold
    model: Any = run.team_of(branch).models[hold.agent][hold.choice]
    counted = await call_user(model.count_tokens, model_calls.request(run, branch, hold.model.min_output))
    if counted is None:
        return None
    count = int(counted)
    if count < 0:
        raise ValueError(f"it counted {count} tokens")
    return count


async def _agent(run: Environment, branch: Branch) -> CodeFinished | Reply | None:
    agent = run.team_of(branch).members[branch.hold.agent]
    if agent.run:
        return await invocations.perform(run, branch)
    assert agent.router
    move = await _route(agent.router, branch, run.context(branch).peers)
    return None if move is None else Reply(calls=[move])


async def _route(router: Router, branch: Branch, peers: tuple[str, ...]) -> Call | None:
    open_peers = routers.open_peers(branch, peers)
    for text in routers.texts_to_route(branch):
        choice = await call_user(router.choose, text, open_peers)
        if choice.to:
            return moves.transfer(choice.to, choice.reason)
    return routers.when_unsure(branch, open_peers)


async def _resolve(run: Environment, branch: Branch) -> dict[str, str | None]:
    resolver: Any = run.team_of(branch).members[branch.hold.agent].join.conflict
    winners = {}
    for name, values in joins.conflicts(branch).items():
        winner = winners[name] = await call_user(resolver, name, copied(values))
        if winner is not None and winner not in list(values):
            raise ValueError(f"it returned {winner!r}. Return one of {list(values)}, or None.")
    return winners


async def _give_back(run: Environment, branch: Branch) -> None:
    if run.allowances:  # a replay has none
        await run.allowances.writes.give_back(run.state.giving_back)


# Each job's function, and what a failure calls it.
_JOBS: dict[Job, tuple[Callable[..., Awaitable[Any]], str]] = {
    "input": (checks.message, "input guard"),
    "intake": (_intake, "intake"),
    "instructions": (_instructions, "instruction function"),
    "carry": (_carry, "carry policy"),
    "agent": (_agent, "code"),
    "count": (_count, "token counter"),
    "tool": (checks.tool_call, "check of a tool call"),
    "route": (checks.route, "check of a route"),
    "answer": (checks.answer, "check of an answer"),
    "resolve": (_resolve, "resolver"),
    "wrap_up": (checks.wrap_up, "output guard"),
    "offer": (checks.offer, "`when` of a tool"),
    "result": (checks.result, "result guard"),
    "give_back": (_give_back, "store"),
    "report": (checks.report, "result guard"),
}
