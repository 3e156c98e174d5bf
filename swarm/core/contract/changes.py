"""Keeping what a step did to `ctx.state`. user_state.py says which changes clash."""

from swarm.core.events import Change
from swarm.core.state import user_state
from swarm.core.state.state import State
from swarm_contracts import Status


def gaps(state: State) -> tuple[str, ...]:
    places = ("".join(f"[{key!r}]" for key in path) for path in state.user_state.clashes)
    return tuple(f"A write replaced a change to ctx.state{place} that it had not seen." for place in places)


# Applying.


def keep(state: State, change: Change) -> bool:
    """For a step that can be made again. False if it has to be, because its change clashes."""
    if state.user_state.clashing(change):
        return False
    _keep(state, change)
    return True


def keep_of_write(state: State, change: Change) -> None:
    """A write has happened, so its record of that stands."""
    state.user_state.clashes |= dict.fromkeys(state.user_state.clashing(change))
    _keep(state, change)


def _keep(state: State, change: Change) -> None:
    problem = change.problem
    is_behind = change.seen < len(state.user_state.edits)  # so its step measured a copy without the news
    if problem is None and is_behind and not state.old.measures_no_merged_state:
        problem = user_state.excess(user_state.changed(state.user_state.values, change))
    if problem is None:
        state.user_state.keep(change)
    else:
        reason = f"A change to ctx.state could not be kept: {problem}. Keep small JSON data there."
        state.root.fail(Status.failed, reason)
