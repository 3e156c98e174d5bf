"""Performing a tool call: running it, reading a write back, or undoing one."""

import time
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from swarm.calling import threads
from swarm.calling.user_call import TimedOut, UserCall
from swarm.core import prompts
from swarm.core.control import tools
from swarm.core.events import ToolFinished, ToolOutcome, ToolStarted
from swarm.core.state.state import Branch
from swarm.core.steps import steps
from swarm.core.writes import approvals
from swarm.definitions.context import Context
from swarm.definitions.tools import Tool
from swarm.engine.faults import reported
from swarm.engine.perform import invocations
from swarm.engine.perform.context_reads import watched
from swarm.engine.perform.environment import Environment
from swarm.engine.perform.services import current_step
from swarm.engine.perform.validating import shown, validated
from swarm.errors import StoreError, ToolError
from swarm.records.returned import returned
from swarm_budgets import Spent, SwarmError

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
_still_running: dict[UserCall, str] = {}  # keys of writes whose functions may yet land them, after a timeout too


async def perform(run: Environment, branch: Branch, step: ToolStarted) -> ToolFinished:
    current_step.set(step)
    if (
        branch.hold.invocation
        and _is_an_awaited_write(branch, step)
        and not await invocations.still_awaits(run, branch)
    ):
        return steps.not_sent(step, "refused", prompts.NEVER_BEGAN)
    if not (run.allowances and step.key and step.mode == "run"):
        return await _ToolCall(run, branch, step).perform()
    write = run.state.writes[step.key]
    is_void = False
    try:
        if why := await run.allowances.writes.reserve(write):
            return steps.not_sent(step, "blocked", prompts.BLOCKED_BY_ALLOWANCE.format(why=why))
        event = await _ToolCall(run, branch, step).perform()
        is_void = event.outcome not in ("ok", "unknown")
        return event
    finally:
        with suppress(StoreError):  # its hold then expires, which comes to the same
            await run.allowances.writes.leave(write, is_void=is_void)


def _is_an_awaited_write(branch: Branch, step: ToolStarted) -> bool:
    """Those run one at a time."""
    hold = branch.hold
    is_awaited = hold.invocation is not None and hold.batch is not None and hold.invocation.batch is hold.batch
    return is_awaited and step.mode == "run" and hold.seat.tools[step.tool].may_write


class _NotSent(Exception):
    """The core withdrew the call at the last moment."""

    def __init__(self, event: ToolFinished) -> None:
        self.event = event


class _ToolCall:
    def __init__(self, run: Environment, branch: Branch, step: ToolStarted) -> None:
        self._run = run
        self._branch = branch
        self._step = step
        self._read: dict[str, None] | None = None  # the parts of its context, if it is a write that takes one

    async def perform(self) -> ToolFinished:
        step = self._step
        try:
            tool = self._tool()
            approved = self._approved_values() if self._run.state.decisions else None
            arguments = validated(tool, step.arguments, approved)
        except Exception as error:
            return self._finished("invalid", error=reported(error, step))
        if approved is not None and step.mode == "run" and shown(tool, arguments) != approved:
            return self._finished("refused", error=prompts.VALUES_HAVE_CHANGED)
        was_running = step.mode == "confirm" and step.key in _still_running.copy().values()
        try:
            value = await self._call(tool, arguments)
            missing = step.mode == "confirm" and not _is_a_finding(value)
        except _NotSent as withdrawn:
            return withdrawn.event
        except Exception as error:
            return self._finished(self._outcome(error), error=reported(error, step))
        if missing and was_running:
            return self._finished("unknown", error=prompts.STILL_RUNNING)
        if missing:
            return ToolFinished(step.step, "failed", None, prompts.NOT_WRITTEN, step.reserved, branch=step.branch)
        try:
            result = returned(value)
            if result.attachments or result.moves:
                return replace(self._finished("ok", result.value), attachments=result.attachments, moves=result.moves)
            return self._finished("ok", result.value)
        except ValueError as error:
            if step.key:  # a write has happened, whatever is wrong with its result
                return self._finished("ok", str(error))
            return self._finished("failed", error=str(error))

    def _tool(self) -> Tool:
        step = self._step
        place = self._run.state.place_of(step)
        tool = self._run.team.within(place).members[step.agent].toolbox[step.tool]
        if tool.nested:  # run as a function, it would be outside the run's constraints and budget
            raise SwarmError("it is a team, which this run's record of its tools does not know")
        return tool

    def _approved_values(self) -> dict[str, Any] | None:
        step = self._step
        state = self._run.state
        if step.mode == "run" and step.call is not None and step.step in state.open:
            slot = self._branch.tool_slot(step.call)
            return approvals.approved_values(state, self._branch, slot) if slot.approved else None
        return state.writes[step.key].approved if step.key else None

    def _outcome(self, error: Exception) -> ToolOutcome:
        if self._step.step not in self._run.sent:
            return "refused"
        if isinstance(error, ToolError):
            return "failed"
        if self._step.key:
            return "unknown"
        is_a_read = self._branch.team.roster.card(self._step.agent, self._step.tool).read_only
        is_ours = isinstance(error, SwarmError) and not is_a_read  # as from `ctx.complete`
        return "failed" if is_ours or isinstance(error, _BUGS) else "broke"

    def _finished(self, outcome: ToolOutcome, value: Any = None, error: str | None = None) -> ToolFinished:
        step = self._step
        charged = step.reserved
        if outcome in ("invalid", "refused"):
            charged = Spent(repeats=step.reserved.repeats)
        if step.mode == "confirm" and outcome != "ok":  # a check that broke is not a check that said no
            outcome = "unknown"
        read = None
        if self._read is not None:
            draft = self._run.drafts.get(step.step)
            read = tuple(self._read if draft is None else self._read | draft.read)
        return ToolFinished(step.step, outcome, value, error, charged, read=read, branch=step.branch)

    async def _call(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        hook = tool.hooks["run" if self._step.mode == "refresh" else self._step.mode]
        call = UserCall(hook.fn, threads.FOR_TOOLS, is_async=hook.is_async)
        keywords = hook.keywords(arguments, self._context)
        timeout = tool.options.get("timeout")
        downstream = tool.options.get("downstream")
        if downstream is None:
            return await self._send(call, keywords, timeout, waited=False)
        async with downstream.admit(until=call.when_over, unless=(_NotSent,)):
            return await self._send(call, keywords, timeout, waited=True)

    async def _send(self, call: UserCall, keywords: dict[str, Any], timeout: float | None, *, waited: bool) -> Any:
        run = self._run
        step = self._step
        try:
            waited = (call.needs_thread and await call.prepare()) or waited
            if step.key and step.mode == "run":
                if waited and run.catch_up:
                    await run.catch_up()
                _still_running[call] = step.key
            if event := tools.last_check(run.state, step, time.time()):
                raise _NotSent(event)
            run.sent.add(step.step)
            return await call.make(keywords, timeout)
        except TimedOut:
            raise TimeoutError(prompts.TIMED_OUT.format(seconds=timeout)) from None
        finally:
            call.when_over(partial(_still_running.pop, call, None))

    def _context(self) -> Context[Any]:
        run = self._run
        step = self._step
        if step.mode == "refresh" and step.agent != self._branch.hold.agent:
            return run.context_of_reader(self._branch, step.agent)
        if step.key is None:
            return run.context(self._branch)
        write = run.state.writes[step.key]
        if step.mode == "confirm":
            return run.context_of(write, step.key)
        if step.mode == "undo":
            return run.context_of(write, f"{step.key}-undo", write.value)
        self._read = {} if self._read is None else self._read
        assert step.call is not None
        as_asked = self._branch.tool_slot(step.call).as_asked
        return watched(run.context(self._branch, step.key, as_asked), self._read)


def _is_a_finding(value: Any) -> bool:
    """Whether `confirm` found the write: it returned something true, or a table with a row that is."""
    try:
        return bool(value)
    except ValueError:  # arrays and data frames refuse to be true or false
        return len(value) > 0 and (getattr(value, "dtype", None) != bool or bool(value.any()))  # noqa: E721
