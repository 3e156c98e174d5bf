"""What a rule can be about in a team: its effects, its tools, and their arguments."""

from collections.abc import Iterator

from swarm.core.roster import Roster, ToolCard
from swarm_contracts import Constraint

ANY = "*"  # ends the path of an object whose keys its schema leaves open


def tools(roster: Roster) -> Iterator[tuple[str, ToolCard]]:
    """Those of its nested teams too."""
    for team in roster.teams():
        for seat in team.seats.values():
            yield from seat.tools.items()
            for tool in seat.remote.tools if seat.remote else ():
                read_only = not (tool.effect or tool.undeclared)
                yield tool.name, ToolCard(effect=tool.effect, read_only=read_only, arguments=tool.arguments)


def is_open(roster: Roster) -> bool:
    """Whether a remote peer may have effects that nobody has named."""
    return any(card.open for card in roster.remotes())


def names(roster: Roster) -> list[str]:
    """All that `on` can be."""
    return list(dict.fromkeys([*roster.effects, *(name for name, _ in tools(roster))]))


def arguments(roster: Roster, on: str) -> list[str]:
    """All that `argument` can be, for at least one tool that `on` covers."""
    covered = (card for name, card in tools(roster) if on in (name, card.effect))
    return list(dict.fromkeys(path for card in covered for path in card.arguments))


def has_argument(roster: Roster, on: str, argument: str) -> bool:
    paths = arguments(roster, on)
    return argument in paths or any(path.endswith(ANY) and argument.startswith(path[:-1]) for path in paths)


def counts_reads(roster: Roster, rule: Constraint) -> bool:
    """`total` and `times` go by the table of writes, so they would never stop a read."""
    return rule.counts_writes and not any(card.effect for name, card in tools(roster) if rule.on in (name, card.effect))
