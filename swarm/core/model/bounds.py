"""The most input tokens that a model call can have."""

from itertools import takewhile

from swarm.core.briefing.requests import FRAME, text_size
from swarm.core.roster import ModelCard
from swarm.core.state.state import Branch, Hold, State


def by_bytes(hold: Hold) -> int:
    """A bound that rests on nothing but the request's size."""
    seat = hold.seat
    bound = seat.size + hold.request.size + hold.request.extra + seat.models[hold.choice].hidden
    if hold.instructions:
        bound += text_size(hold.instructions)
    return bound


def prefix_key(branch: Branch) -> tuple[object, ...]:
    """Equal for requests with the same model, instructions and tools."""
    hold = branch.hold
    return (
        hold.seat.digest,
        hold.choice,
        hold.peers,
        hold.request.recall,
        hold.instructions,
        hold.hidden,
        branch.speaks_to_user,
    )


def of_turn(state: State, branch: Branch, *, tight: bool = False) -> int:
    """The byte bound, less what the provider's own count of a prefix has shown to be too much."""
    hold = branch.hold
    bound = by_bytes(hold)
    if hold.request.saved is not None:
        return bound - hold.request.saved
    if tight and (known := state.prefixes.get(prefix_key(branch))):
        saved, before = known
        pairs = zip(before.split("\n"), hold.request.messages[0].text.split("\n"), strict=False)
        shared = "\n".join(old for old, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        # At worst, all that was saved on the earlier briefing was saved on the lines that are gone.
        saved -= text_size(before) - text_size(shared) + FRAME
        if saved > 0:
            return bound - saved
    return bound + _excess(state, hold.model) if state.excess else bound


def of_texts(state: State, card: ModelCard, *texts: str) -> int:
    """For a request that has these messages and no tools."""
    return sum(len(text.encode()) + FRAME for text in texts) + card.hidden + _excess(state, card)


def _excess(state: State, card: ModelCard) -> int:
    """How far this model's server has gone past our bound before."""
    return state.excess.get(card.name, (0, 0))[0]
