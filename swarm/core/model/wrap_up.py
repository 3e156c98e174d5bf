"""`Swarm(wrap_up=True)`: one small model call, set aside at the start, that words a partial answer."""

from swarm.core import prompts
from swarm.core.briefing.requests import FRAME
from swarm.core.events import CodeFinished, CodeStarted, Event, Halted, ModelStarted
from swarm.core.messages import Reply
from swarm.core.model import model_calls
from swarm.core.model.summaries import WRAP_UP_INPUT, WRAP_UP_OUTPUT
from swarm.core.state.state import Branch, State, TeamState, WrapUp
from swarm.core.steps import spending, steps
from swarm_budgets import NOTHING, Spent


def plan(state: State, branch: Branch, halt: Halted) -> Event | None:
    """The call, then its output guard. Only a team that a limit has stopped with time to spare gets one."""
    team = branch.team
    wrap_up = team.wrap_up
    if wrap_up is None or team.screening or not branch.hold.seat.models or not halt.stopped_by or halt.cut == "all":
        return None
    if wrap_up.text is None:
        step = model_calls.fit_summary(state, branch, "wrap_up")
        return step if isinstance(step, ModelStarted) else None
    if wrap_up.text and team.roster.guards_output and not wrap_up.guarded:
        return steps.run_code(state, branch, "wrap_up")
    return None


def words(team: TeamState) -> str | None:
    """What the model wrote, if the user may be shown it."""
    if team.wrap_up and (team.wrap_up.guarded or not team.roster.guards_output):
        return team.wrap_up.text
    return None


# Applying.


def set_aside(state: State, team: TeamState) -> None:
    """Hold enough back for whichever model ends up in control."""
    team.wrap_up = WrapUp()
    size = WRAP_UP_INPUT + len(prompts.WRAP_UP) + 2 * FRAME
    cards = [card for seat in team.roster.seats.values() for card in seat.models]
    each = [model_calls.reservation(state, card, size + card.hidden, WRAP_UP_OUTPUT) for card in cards]
    if not each:
        return
    most = Spent(calls=1, tokens=max(one.tokens for one in each), spend=max(one.spend for one in each))
    if not any(ledger.short_of(most) for ledger in team.ledgers):
        team.wrap_up.held = most
        spending.hold_back(state, team.ledgers, most)


def release(state: State, team: TeamState) -> None:
    if team.wrap_up:
        spending.release(state, team.ledgers, team.wrap_up.held)
        team.wrap_up.held = NOTHING


def _of(branch: Branch) -> WrapUp:
    """A team that was changed while its run waited may have had none set aside."""
    if branch.team.wrap_up is None:
        branch.team.wrap_up = WrapUp()
    return branch.team.wrap_up


def began(branch: Branch) -> None:
    _of(branch).text = ""


def replied(state: State, branch: Branch, reply: Reply) -> None:
    if reply.stop == "end":
        _of(branch).text = reply.text.strip()


def guarded(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    _of(branch).guarded = True
    if event.verdict != "ok":
        _of(branch).text = ""
