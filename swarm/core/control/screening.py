"""Passing each of the user's messages through the input guard and an intake function, before any agent sees it.

Usually that is the one new message. But a turn may end before its message is through, and `history=` brings many, so a
turn hands on the positions of those that still have to pass. Nothing else happens in a team until all have.
An intake that is a model costs money, so it waits until it is needed: see intake.py.

A check that raises fails its turn, and the message is kept, as the check may only be down. If the guard raises for that
message again and yet passes a newer one, the message is left out like a refused one. One that the guard has passed is
never left out: it may state a rule.
"""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from swarm.core.briefing import render
from swarm.core.contract import enforcing
from swarm.core.events import CodeFinished, CodeStarted, Event, Noted
from swarm.core.messages import Reply
from swarm.core.state.state import Branch, Screening, State, TeamState
from swarm.core.steps import steps
from swarm_contracts import Said, Status

UNREADABLE = "The intake's reply could not be read, so no agent acted."


def plan(state: State, branch: Branch) -> Event | None:
    if branch.busy:
        return None
    if _of(branch.team).unguarded:
        return steps.run_code(state, branch, "input")
    if branch.team.roster.intake_code:
        return steps.run_code(state, branch, "intake")
    return Noted(branch.hold.agent, branch=branch.id)  # a run of format 2 was about to have a model read them


def next_to_guard(team: TeamState) -> Said:
    return team.messages[_of(team).unguarded[0]]


def next_to_read(team: TeamState) -> Said:
    return team.messages[_of(team).unread[0]]


def _of(team: TeamState) -> Screening:
    assert team.screening
    return team.screening


# Applying.


def begin(team: TeamState, unguarded: Sequence[int], unread: Sequence[int], raised: Sequence[int] = ()) -> None:
    """The team's latest message is new, and these are left over from before."""
    roster = team.roster
    has_intake = roster.intake is not None or roster.intake_code
    if not (roster.checks_input or has_intake):
        return
    latest = len(team.messages) - 1
    team.screening = Screening(raised=list(raised))
    if roster.checks_input:
        team.screening.unguarded = [*unguarded, latest]
    if has_intake:
        team.screening.unread = [*unread, latest]


def guarded(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    team = branch.team
    if event.verdict == "error":
        _raised(state, branch, event.reason)
        return
    position = _of(team).unguarded.pop(0)
    if event.verdict != "ok":  # there is no agent to turn back
        if position == len(team.messages) - 1:
            branch.fail(Status.rejected, event.reason)
            team.refused_input = True
        _leave_out(state, team, position)
    team.end_screening_if_done()


def _raised(state: State, branch: Branch, reason: str) -> None:
    team = branch.team
    screening = _of(team)
    waiting = screening.unguarded
    position = waiting[0]
    latest = len(team.messages) - 1
    if position == latest or position not in screening.raised or state.old.keeps_messages_that_break_the_guard:
        screening.raised = sorted({*screening.raised, position})
        branch.fail(Status.failed, reason)
    elif latest in waiting:
        waiting.append(waiting.pop(0))
    else:
        _leave_out(state, team, position)
        team.end_screening_if_done()


def _leave_out(state: State, team: TeamState, position: int) -> None:
    """No agent, now or in a later turn, may see it."""
    screening = _of(team)
    line = (None, False, render.said_line(team.messages[position]))
    if line in team.root.transcript:
        team.root.transcript.remove(line)
    team.remove_message(position)
    screening.unguarded = _without(screening.unguarded, position)
    screening.unread = _without(screening.unread, position)
    screening.raised = _without(screening.raised, position)
    if team is state.team:
        moved = (replace(rule, since=rule.since - (rule.since > position)) for rule in state.constraints)
        enforcing.set_rules(state, tuple(moved))


def _without(positions: list[int], gone: int) -> list[int]:
    return [each for each in positions if each < gone] + [each - 1 for each in positions if each > gone]


def intake_returned(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    _found(branch.team, [event.value] if event.value else [], messages=1)


def intake_replied(state: State, branch: Branch, reply: Reply) -> None:
    """Up to format 2, a model read the messages here, and answered with calls of `note`."""
    found = [call.arguments for call in reply.calls if isinstance(call.arguments, dict)]
    if reply.stop == "end" and len(found) == len(reply.calls):
        _found(branch.team, found, messages=len(_of(branch.team).unread))
    else:
        branch.fail(Status.failed, UNREADABLE)
        _found(branch.team, found, messages=0)


def _found(team: TeamState, notes: list[dict[str, Any]], messages: int) -> None:
    """So many messages count as read, unless one of their notes turns out to be unreadable."""
    screening = _of(team)
    screening.notes = notes
    screening.being_noted = screening.unread[:messages]
    del screening.unread[:messages]
    team.end_screening_if_done()
