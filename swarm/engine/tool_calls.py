"""Performing a tool call: running it, reading a write back, or undoing one."""

import functools
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import anyio

from swarm.calling.threads import call_user
from swarm.core import prompts
from swarm.core.events import ToolFinished, ToolOutcome, ToolStarted
from swarm.core.state import Branch
from swarm.definitions.downstream import Refused
from swarm.definitions.tools import Tool
from swarm.engine import nesting
from swarm.engine.environment import Environment
from swarm.errors import ToolError, describe
from swarm.records import data
from swarm_budgets import Spent

_BUGS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    NotImplementedError,
    TypeError,
    ValueError,
)
_running_writes: set[str] = set()  # a thread cannot be stopped, so its write may land after its timeout


async def perform(run: Environment, branch: Branch, step: ToolStarted) -> ToolFinished:
    def finished(outcome: ToolOutcome, value: Any = None, error: str | None = None) -> ToolFinished:
        ran = outcome not in ("invalid", "refused")
        charged = step.reserved if ran else Spent(repeats=step.reserved.repeats)
        return ToolFinished(step.step, outcome, value, error, charged, branch=step.branch)

    confirming = step.mode == "confirm"
    try:
        tool = run.team.members[step.agent].toolbox[step.tool]
        arguments = tool.validate(step.arguments)
    except Exception as error:
        return finished("unknown" if confirming else "invalid", error=describe(error))
    if tool.nested:
        return await nesting.perform(run, branch, step, tool)
    was_running = step.key in _running_writes
    try:
        value = await _call(run, branch, step, tool, arguments)
    except Exception as error:
        return finished(
            "unknown" if confirming else _outcome(error, writes=step.key is not None), error=describe(error)
        )
    if confirming and (value is None or value is False or value in ([], {})):
        return (
            finished("unknown", error=prompts.STILL_RUNNING)
            if was_running
            else finished("failed", error=prompts.NOT_WRITTEN)
        )
    try:
        return finished("ok", data.plain(value))
    except ValueError as error:  # a write has happened, whatever is wrong with its result
        return finished("ok", str(error)) if step.key else finished("failed", error=str(error))


def _outcome(error: Exception, *, writes: bool) -> ToolOutcome:
    if isinstance(error, Refused | ToolError):
        return "refused" if isinstance(error, Refused) else "failed"
    return "unknown" if writes else "failed" if isinstance(error, _BUGS) else "broke"


async def _call(run: Environment, branch: Branch, step: ToolStarted, tool: Tool, arguments: dict[str, Any]) -> Any:
    hook = tool.hooks["run" if step.mode == "refresh" else step.mode]
    key, written = (
        (f"{step.key}-undo", run.state.writes[step.key or ""].value) if step.mode == "undo" else (step.key, None)
    )
    keywords = hook.keywords(arguments, lambda: run.context(branch, key, written))
    fn = _tracked(hook.fn, step.key) if step.key and step.mode == "run" else hook.fn
    downstream, timeout = tool.options.get("downstream"), tool.options.get("timeout")
    async with downstream.admit() if downstream else nullcontext():
        if timeout is None:
            return await call_user(fn, **keywords)
        with anyio.move_on_after(timeout):
            return await call_user(fn, **keywords)
        raise TimeoutError(prompts.TIMED_OUT.format(seconds=timeout))


def _tracked(fn: Callable[..., Any], key: str) -> Callable[..., Any]:
    if inspect.iscoroutinefunction(fn):
        return fn

    @functools.wraps(fn)
    def tracked(**keywords: Any) -> Any:
        _running_writes.add(key)
        try:
            return fn(**keywords)
        finally:
            _running_writes.discard(key)

    return tracked
