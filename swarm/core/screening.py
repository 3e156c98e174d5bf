"""Passing the user's message through the input guard and intake, before any agent sees it."""

from swarm.core import model_calls, notes
from swarm.core.events import CodeFinished, CodeStarted, Event
from swarm.core.messages import Reply
from swarm.core.state import Branch, Failure, Screening, State, TeamState
from swarm.core.steps import back_off, run_code
from swarm_contracts import Status


def plan(state: State, branch: Branch) -> Event | None:
    screening = branch.team.screening
    assert screening
    if branch.busy:
        return None
    if branch.hold.backoff is not None:
        return back_off(state, branch, branch.hold.backoff)
    if screening.notes:
        return notes.read(state, branch, screening.notes[0], None)
    if screening.guard:
        return run_code(state, branch, "input")
    if branch.team.roster.intake_code:
        return run_code(state, branch, "intake")
    return model_calls.plan_errand(state, branch, "intake")


# Applying.


def begin(team: TeamState) -> None:
    roster = team.roster
    team.screening = Screening(guard=roster.checks_input, intake=bool(roster.intake or roster.intake_code))
    team.end_screening_if_done()


def guarded(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    assert branch.team.screening
    branch.team.screening.guard = False
    branch.team.end_screening_if_done()


def intake_returned(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    _found(branch.team, [event.value] if event.value else [])


def intake_replied(state: State, branch: Branch, reply: Reply) -> None:
    if reply.stop != "end" or any(call.problem for call in reply.calls):
        branch.failure = Failure(Status.failed, "The intake model's reply could not be read, so no agent acted.")
    _found(branch.team, [call.arguments for call in reply.calls if isinstance(call.arguments, dict)])


def _found(team: TeamState, found: list[dict[str, object]]) -> None:
    assert team.screening
    team.screening.intake = False
    team.screening.notes = found
    team.end_screening_if_done()
