"""For tests: models that are a function or a strict script, a `Context`, and the replay of a saved trace."""

import inspect
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

import msgspec

from swarm.building.compiled import CompiledTeam
from swarm.calling.user_call import call_user
from swarm.core.messages import Call, CallResult, Reply, Request
from swarm.definitions.agent import Agent
from swarm.definitions.context import Context, Deps, Payload, Send
from swarm.definitions.model import Model, Models
from swarm.definitions.settings import TeamSettings
from swarm.engine.replay import Diverged, replay, replay_sync
from swarm.engine.showing import Watcher
from swarm.engine.storage import Storage
from swarm.errors import ModelError
from swarm.models import resolve
from swarm.records.data import encoded, plain
from swarm.sessions.session import Session
from swarm_budgets import Price, SwarmError, Usage
from swarm_contracts import Constraint, Contract, Fact, Said

__all__ = [
    "Diverged",
    "FunctionModel",
    "ScriptedModel",
    "context",
    "estimated",
    "estimated_input",
    "replay",
    "replay_sync",
]

Step = Reply | Call | Sequence[Call] | str | Exception


def _as_reply(step: Any) -> Any:
    """Anything else is passed on as it is, for the engine to refuse."""
    if isinstance(step, Reply):
        return step
    if isinstance(step, str):
        return Reply(step)
    if isinstance(step, Call):
        return Reply(calls=[step])
    if isinstance(step, list | tuple):
        return Reply(calls=step)
    return step


def estimated_input(request: Request) -> int:
    """A token for every four bytes of the request, tools included."""
    return (len(request.text.encode()) + len(encoded(request.schema or request.tools))) // 4


def estimated(request: Request, step: Reply | Call | Sequence[Call] | str) -> Reply:
    """A reply with its usage put at a token for every four bytes, and cut off if that passes the request's cap."""
    reply: Reply = _as_reply(step)
    if reply.usage:
        return reply
    size = len(encoded(reply.text)) + sum(len(encoded((call.name, call.arguments))) for call in reply.calls)
    written = 1 + size // 4
    stop = reply.stop
    if written > request.max_output_tokens:
        written = request.max_output_tokens
        stop = "length"
    return msgspec.structs.replace(reply, usage=Usage(estimated_input(request), written), stop=stop)


class FunctionModel(Model):
    """A model that is `fn(request)`, sync or async. It returns a `Reply`, or just text, a `Call` or a list of calls.

    A reply without usage is charged its reservation, as any model's is. Keywords become attributes: see `Model`.
    """

    def __init__(
        self, fn: Callable[[Request], Any], price: Price | None = None, *, name: str = "function", **attributes: Any
    ) -> None:
        self.price = price
        self.name = name
        self.scripted = True
        self._call = fn if inspect.iscoroutinefunction(fn) else partial(call_user, fn)
        vars(self).update(attributes)

    async def complete(self, request: Request) -> Reply:
        reply: Reply = _as_reply(await self._call(request))
        return reply


class ScriptedModel(Model):
    """Gives fixed replies in order: one list for the team, or one for each agent. An exception in it is raised.

    As a context manager, it fails the test if a reply was missing or is left over. Usage is estimated.
    """

    name = "scripted"
    scripted = True
    fixed = True

    def __init__(self, script: Sequence[Step] | Mapping[str, Sequence[Step]], price: Price | None = None) -> None:
        if not isinstance(script, Mapping):
            script = {"": script}  # for whichever agent asks
        self._left = {agent: deque(steps) for agent, steps in script.items()}
        self._missing: list[str] = []
        self.price = price
        self.requests: list[Request] = []

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        left = self._left.get(request.agent, self._left.get(""))
        if not left:
            self._missing.append(f"the script has no reply for call {len(self.requests)}, from {request.agent!r}")
            raise ModelError(self._missing[-1], billed=False)
        if isinstance(step := left.popleft(), Exception):
            raise step
        return estimated(request, step)

    async def count_tokens(self, request: Request) -> int:
        return estimated_input(request)

    def verify(self) -> None:
        """Raise AssertionError unless the script was used exactly."""
        problems = list(self._missing)
        for agent, left in self._left.items():
            if left and agent:
                problems.append(f"unused replies for {agent!r}: {list(left)}")
            elif left:
                problems.append(f"unused replies: {list(left)}")
        if problems:
            raise AssertionError("; ".join(problems))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *rest: object) -> None:
        if kind is None:
            self.verify()


def context(
    deps: Deps | None = None,
    *,
    payload: Payload | None = None,
    text: str = "",
    facts: Mapping[str, Any] | Sequence[Fact] = (),
    constraints: Sequence[Constraint] = (),
    results: Mapping[str, Any] | Sequence[CallResult] = (),
    agent: str = "agent",
    peers: Sequence[str] = (),
    task: str | None = None,
    idempotency_key: str | None = None,
    written: Any = None,
    model: Models | None = None,
    progress: list[str] | None = None,
    state: dict[str, Any] | None = None,
) -> Context[Deps, Payload]:
    """A `Context` for calling a tool, a guard or a Python agent by itself. docs/testing.md describes each argument."""
    if isinstance(facts, Mapping):
        facts = [
            Fact(f"f{n}", name, plain(value), "inferred", agent) for n, (name, value) in enumerate(facts.items(), 1)
        ]
    if isinstance(results, Mapping):
        results = [_succeeded(tool, plain(value)) for tool, value in results.items()]
    if state is None:
        state = {}
    contract = Contract(
        owner=agent,
        task=task,
        messages=[Said(text)] if text else [],
        facts=facts,
        constraints=tuple(constraints),
        payload=plain(payload),
    )
    return Context(
        deps=cast(Deps, deps),
        contract=contract,
        run_id="test",
        agent=agent,
        idempotency_key=idempotency_key,
        peers=tuple(peers),
        payload=cast(Payload, payload),
        results=tuple(results),
        written=written,
        services=_Services(agent, model, progress, state, tuple(results)),
    )


def _succeeded(tool: str, value: Any) -> CallResult:
    text = value if isinstance(value, str) else encoded(value).decode()
    return CallResult(Call(tool, {}), "ok", text, value)


@dataclass(frozen=True)
class _Services:
    agent: str
    model: Models | None
    reported: list[str] | None
    shared: dict[str, Any]
    results: tuple[CallResult, ...]

    async def call(self, move: Call) -> CallResult:
        for result in self.results:
            if result.call.name == move.name:
                return msgspec.structs.replace(result, call=move)
        raise SwarmError(f"ctx.call({move.name!r}) has no result. Give swarm.testing.context one in results=.")

    async def model_call(self, send: Send, request: object, model: Models | None, speaks: bool) -> Reply:
        models = resolve(model or self.model)
        return await send(models[0].max_output_tokens if models else Model.max_output_tokens, None)

    def state(self) -> dict[str, Any]:
        return self.shared

    def progress(self, text: str) -> None:
        if self.reported is not None:
            self.reported.append(text)

    async def complete(self, text: str, model: Models | None, output: Any) -> Any:
        """Each call is a small run of its own, so its prompts, retries and parsing are those of any run."""
        if not (model or self.model):
            raise SwarmError("ctx.complete needs a model. Pass model= to it, or to swarm.testing.context.")
        values: list[Any] = []
        errors: list[Exception] = []

        async def ask(ctx: Context) -> str:
            try:
                values.append(await ctx.complete(text, model or self.model, output))
            except Exception as error:
                errors.append(error)
            return "Asked."

        team = CompiledTeam(TeamSettings([Agent(self.agent, run=ask)]), resolve)
        result = await (await Session(team, Storage(None)).prepare("Ask.", {}))(Watcher())
        if values:
            return values[0]
        if errors:
            raise errors[0]
        raise ModelError(f"ctx.complete failed: {' '.join(result.gaps)}")
