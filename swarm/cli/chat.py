"""`swarm chat`."""

import asyncio
import sys
from contextlib import suppress

from swarm.cli import live, loading
from swarm.cli.options import Limits, StoreAt
from swarm.cli.terminal import complain, console, say, text
from swarm.core import events as ev
from swarm.explain.changes import pending_text
from swarm.records.run import Result
from swarm.stream import Stream
from swarm_budgets import SwarmError


def chat(team: str, /, *, store: StoreAt = None, conversation: str | None = None, limits: Limits | None = None) -> None:
    """Talk to a team. Each message has the budget to itself. End with Ctrl-D or /quit.

    Args:
        conversation: Begin or go on with the conversation of this id.
    """
    members = loading.team(team, store)
    budget = (limits or Limits()).budget()
    result = None
    with suppress(EOFError), asyncio.Runner() as runner:
        while (message := input("you> " if sys.stdin.isatty() else "").strip()) not in ("/quit", "/exit"):
            try:
                if message:
                    after = None if conversation else result
                    turn = members.stream(message, budget=budget, after=after, conversation=conversation)
                    result = runner.run(_turn(turn))
            except SwarmError as error:
                complain(str(error))
            while result and result.pending:
                decisions = {each.id: _decide(each) for each in result.pending}
                result = runner.run(_turn(members.stream_resume(result, decisions, by="chat")))


def _decide(pending: ev.Pending) -> bool | str:
    if pending.tool:
        say(("approve? ", "bold yellow"), pending_text(pending), " [y/N]")
        return input().strip().casefold() in ("y", "yes")
    say(("choose: ", "bold yellow"), "; ".join(f"{agent} says {facts}" for agent, facts in pending.options.items()))
    choice = input().strip()
    return choice if choice in pending.options else False


async def _turn(stream: Stream) -> Result:
    view = _View()
    result = await live.follow(stream, view.show)
    view.end_line()
    if not view.has_answer:
        say((f"{result.contract.owner}> ", "bold cyan"), result.answer)
    if not result.pending:  # the user is about to be asked for those
        for gap in result.gaps:
            say((f"{result.status}: {gap}", "yellow"), indent=2)
    return result


class _View:
    """Text as it is written, with transfers and progress on lines of their own."""

    def __init__(self) -> None:
        self.has_answer = False  # all of it arrives as text before the run's end does
        self._writing: int | None = None  # the step whose line is open

    def show(self, event: ev.Event) -> None:
        match event:
            case ev.TextDelta(branch=ev.ROOT):
                if event.step != self._writing:
                    self.end_line()
                    console.print(text((f"{event.agent}> ", "bold cyan")), end="")
                self._writing = event.step
                console.print(text(event.text), end="", soft_wrap=True)
            case ev.ModelFinished() if event.error and event.step == self._writing:
                self._remark("that reply broke off")
            case ev.Progress():
                self._remark(f"{event.agent}: {event.text}")
            case ev.Transferred(recovery=True):
                self._remark(f"{event.sender} failed, back to {event.to}")
            case ev.Transferred() | ev.Forked():
                self._remark(f"{event.sender} → {event.to}")
            case ev.Ended(branch=ev.ROOT):
                self.has_answer = True

    def end_line(self) -> None:
        if self._writing is not None:
            console.print()
        self._writing = None

    def _remark(self, words: str) -> None:
        self.end_line()
        say((words, "dim"), indent=2)
