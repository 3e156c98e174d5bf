"""Showing a run as it happens."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Unpack

from swarm.cli.terminal import say, say_change
from swarm.core import events as ev
from swarm.core.loop import apply, begin
from swarm.core.state.state import Branch, State
from swarm.explain.amounts import budget_line, counted
from swarm.explain.changes import Change, changes, short
from swarm.records.run import Result
from swarm.sessions.options import RunOptions
from swarm.stream import Stream
from swarm.team import Swarm
from swarm_contracts.notation import written


async def watch(team: Swarm, text: str, **options: Unpack[RunOptions]) -> Result:
    """Print transfers, progress, changes to the contract and the budget."""
    return await follow(team.stream(text, **options), _View().show)


async def follow(stream: Stream, show: Callable[[ev.Event], None]) -> Result:
    """Ctrl-C ends the run as cancelled, and the command goes on."""
    async with stream:
        with suppress(asyncio.CancelledError):
            async for event in stream:
                show(event)
    return stream.result


class _View:
    """It folds the events that it is shown, to have the contract at each transfer."""

    def __init__(self) -> None:
        self._state: State | None = None

    def show(self, event: ev.Event) -> None:
        if isinstance(event, ev.TextDelta | ev.BudgetChanged):
            return
        if isinstance(event, ev.Progress):
            say_change(Change("·", "progress", f"{event.agent}: {event.text}"))
            return
        if isinstance(event, ev.RunStarted):
            self._state = begin(event)
            say((self._state.root.hold.agent, "bold cyan"), indent=2)
        state = self._state
        if state is None:  # it is a known run that goes on, so its earlier events are not at hand
            _say_move(event)
            return
        for change in changes(event, state):
            say_change(change)
        if event is not state.start:
            apply(state, event)
        _say_move(event)
        if isinstance(event, ev.ToolStarted) and event.child:
            entry = state.teams[event.child].roster.entry
            _say_arrow(f"{event.agent} → {event.tool} / ", entry, event.arguments["request"])
        elif isinstance(event, ev.Forked):
            self._contract(state, state.live[event.child])
        elif isinstance(event, ev.Transferred):
            self._contract(state, state.live[event.branch])

    def _contract(self, state: State, branch: Branch) -> None:
        contract = state.contract(branch, whole=True)
        parts = [f"contract v{branch.version}: {counted(len(branch.facts), 'fact')}"]
        if branch.remaining:
            parts.append(f"{len(branch.remaining)} to do")
        if contract.forbidden:
            parts.append(f"no {', '.join(sorted(contract.forbidden))}")
        for rule in contract.constraints:
            if rule.problem or (rule.on and not rule.is_enforced):
                parts.append(f"“{short(rule.text, 60)}” (not exact yet)")
            elif rule.on or rule.unless_approved:
                parts.append(short(written(rule.terms), 60))
        say((f"{', '.join(parts)} | {budget_line(state.used_and_left()[0], state.ledger.cap)}", "dim"), indent=4)


def _say_move(event: ev.Event) -> None:
    match event:
        case ev.Forked():
            _say_arrow(f"{event.sender} → ", event.to, event.task)
        case ev.Transferred(recovery=True):
            _say_arrow(f"{event.sender} → ", event.to, f"handed back: {event.cause or event.reason}")
        case ev.Transferred():
            _say_arrow(f"{event.sender} → ", event.to, event.reason)


def _say_arrow(way: str, to: str, reason: str) -> None:
    say((way, "cyan"), (to, "bold cyan"), f"  {short(reason)}", indent=2)
