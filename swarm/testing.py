"""Models for tests: a function, a strict script, and the replay of a saved trace."""

import inspect
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import msgspec

from swarm.calling.user_call import call_user
from swarm.core.messages import Call, Reply, Request
from swarm.engine.replay import Diverged, replay, replay_sync
from swarm.errors import ModelError
from swarm.records.data import encoded
from swarm_budgets import Price, Usage

__all__ = ["Diverged", "FunctionModel", "ScriptedModel", "estimated", "estimated_input", "replay", "replay_sync"]

Step = Reply | Call | Sequence[Call] | str | Exception


def _as_reply(step: Any) -> Any:
    if isinstance(step, str | Call):
        return Reply(step) if isinstance(step, str) else Reply(calls=[step])
    return Reply(calls=step) if isinstance(step, list | tuple) else step


def estimated_input(request: Request) -> int:
    """A token for every four bytes of the request, tools included."""
    return (len(request.text.encode()) + len(encoded(request.tools))) // 4


def estimated(request: Request, step: Reply | Call | Sequence[Call] | str) -> Reply:
    """A reply with its usage put at a token for every four bytes, and cut off if that passes the request's cap."""
    reply: Reply = _as_reply(step)
    if reply.usage:
        return reply
    written = (
        1 + (len(encoded(reply.text)) + sum(len(encoded((call.name, call.arguments))) for call in reply.calls)) // 4
    )
    stop = "length" if written > request.max_output_tokens else reply.stop
    return msgspec.structs.replace(
        reply, usage=Usage(estimated_input(request), min(written, request.max_output_tokens)), stop=stop
    )


class FunctionModel:
    """A model that is `fn(request)`, sync or async. It returns a `Reply`, or just text, a `Call` or a list of calls.

    A reply without usage is charged its reservation, as any model's is. Keywords become attributes: see `Model`.
    """

    def __init__(
        self, fn: Callable[[Request], Any], price: Price | None = None, *, name: str = "function", **attributes: Any
    ) -> None:
        self.price, self.name, self.scripted = price, name, True
        self._call = fn if inspect.iscoroutinefunction(fn) else partial(call_user, fn)
        vars(self).update(attributes)

    async def complete(self, request: Request) -> Reply:
        reply = await self._call(request)
        return reply if isinstance(reply, Reply) else _as_reply(reply)


class ScriptedModel:
    """Gives fixed replies in order: one list for the team, or one for each agent. An exception in it is raised.

    As a context manager, it fails the test if a reply was missing or is left over. Usage is estimated.
    """

    name, scripted = "scripted", True

    def __init__(self, script: Sequence[Step] | Mapping[str, Sequence[Step]], price: Price | None = None) -> None:
        scripts = script if isinstance(script, Mapping) else {"": script}
        self._left = {agent: deque(steps) for agent, steps in scripts.items()}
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
        unused = [
            f"unused replies{f' for {agent!r}' if agent else ''}: {list(left)}"
            for agent, left in self._left.items()
            if left
        ]
        if self._missing or unused:
            raise AssertionError("; ".join(self._missing + unused))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *rest: object) -> None:
        if kind is None:
            self.verify()
