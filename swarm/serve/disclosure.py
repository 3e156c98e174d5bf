"""What the person whom a team serves may be shown of its tools.

Nothing of a run reaches such a client unless it is picked out by name: facts, constraints, gaps, reasons for
transfers, errors and `context` never are. The rules here are for the part that varies.
"""

from collections.abc import Collection
from typing import Any

from swarm.core.events import Pending
from swarm.core.roster import Roster
from swarm_budgets import SwarmError
from swarm_routing import did_you_mean


class Disclosure:
    """The application has declared fit to show the calls of the tools in `reveal`, and these `keys` of `ctx.state`."""

    def __init__(self, roster: Roster, reveal: Collection[str], keys: Collection[str] = ()) -> None:
        self.keys = tuple(keys)
        tools = [each for seat in roster.seats.values() for each in seat.tools.items()]
        self._private = {name for name, card in tools if card.private}
        self._remote = {name for name, seat in roster.seats.items() if seat.remote}  # any of their tools may be private
        self._reveal = frozenset(reveal)
        self.is_guarded = any(map(_is_guarded, roster.teams()))
        for name in reveal:
            if name not in dict(tools):
                raise SwarmError(f"reveal: the team has no tool {name!r}. {did_you_mean(name, dict(tools))}")
            if name in self._private:
                raise SwarmError(f"reveal: {name!r} is a private tool. Leave it out, or drop its private=True.")

    def shows_call(self, tool: str) -> bool:
        return tool not in self._private

    def reveals(self, tool: str) -> bool:
        """Whether its arguments and results are shown. An agent may put anything that it has read in an argument."""
        return tool in self._reveal

    def of_pending(self, pending: Pending, *, may_approve: bool) -> dict[str, Any]:
        """Whoever decides must see what they decide on. Anyone else sees no more than of the call."""
        shown: dict[str, Any] = {"agent": pending.agent}
        if pending.tool is None:
            if may_approve:
                shown["options"] = pending.options
        elif may_approve:
            shown |= {"tool": pending.tool, "arguments": pending.arguments, "derived": pending.derived}
            shown |= {"payload": pending.payload, "constraints": list(pending.constraints)}
            if pending.sources:
                shown["sources"] = pending.sources
        elif self.shows_call(pending.tool) and not pending.team and pending.agent not in self._remote:
            shown["tool"] = pending.tool
            if self.reveals(pending.tool):
                shown["arguments"] = pending.arguments
        return shown


def _is_guarded(team: Roster) -> bool:
    """Agents write the arguments. These may then stem from a withheld fact, or hold what a guard would stop."""
    local = [seat for seat in team.seats.values() if not seat.remote]
    withholds = any(seat.sees is not None or any(card.private for card in seat.tools.values()) for seat in local)
    return withholds or team.guards_output
