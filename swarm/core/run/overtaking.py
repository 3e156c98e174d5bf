"""A turn that was interrupted, and is taken up while later messages wait behind it.

Those may say "stop". The rules that their callers gave bind the turn as any do. Their words cannot: they have passed no
guard yet, and an agent that saw them would do the later turn's work. So where anything would heed those words, the turn
goes on only until it would write. The next turn then has all the messages, and does what is still wanted.
"""

from swarm.core.events import ROOT, Event, Halted, RemoteStarted, ToolStarted
from swarm.core.model import model_calls
from swarm.core.state.state import Branch, State
from swarm_contracts import Status

_REASON = "The turn was interrupted and a later message has come, so its writes are left to that message's turn."


def instead_of(state: State, branch: Branch, event: Event) -> Halted | None:
    """The halt that takes the place of a planned step."""
    if _begins_a_write(branch, event) and _words_are_heeded(state, branch):
        return Halted(Status.partial, _REASON, branch=ROOT)
    return None


def _begins_a_write(branch: Branch, event: Event) -> bool:
    seat = branch.hold.seat
    if isinstance(event, ToolStarted):
        return event.mode == "run" and seat.tools[event.tool].may_write
    if isinstance(event, RemoteStarted):  # to ask again is the only way to learn what a peer has done
        return not event.again and seat.remote is not None and seat.remote.can_write
    return False


def _words_are_heeded(state: State, branch: Branch) -> bool:
    """A Python agent works on its own message. With no intake, a later one could neither stop it nor take its work."""
    seat = branch.hold.seat
    return bool(seat.models or seat.remote or state.roster.intake_code or model_calls.readers(branch, state.team))
