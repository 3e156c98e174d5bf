"""Rules that bind every agent."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import force_setattr

from swarm_budgets import SwarmError


class Constraint(Struct, frozen=True, omit_defaults=True):
    """A rule in words, and the effects that no tool may have while it holds.

    `agent` recorded it from the user's words, when the conversation had `since` messages; it is None for the caller's.
    """

    text: str
    forbids: Sequence[str] = ()
    agent: str | None = None
    since: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise SwarmError(f"Constraint({self.text!r}): say the rule in words, such as 'No email'.")
        force_setattr(self, "forbids", (self.forbids,) if isinstance(self.forbids, str) else tuple(self.forbids))
