"""Where a run's money went, read off its events with no fold."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from msgspec import Struct

from swarm.core import events as ev
from swarm.core.roster import Roster
from swarm_budgets.money import ZERO

TOOLS = "(tools)"  # these stand where a model's name would
PEERS = "(remote peers)"


class Charge(Struct):
    """What one agent spent through one model. `unpriced` counts the calls whose price nobody knows."""

    agent: str
    model: str
    calls: int = 0
    tokens: int = 0
    spend: Decimal = ZERO
    on_cycles: Decimal = ZERO
    unpriced: int = 0


def charges(events: Sequence[ev.Event]) -> list[Charge]:
    """They add up to what the run's finished steps have used."""
    cycling = steps_on_cycles(events)
    unpriced: set[str] = set()
    steps: dict[int, ev.Started] = {}
    teams: dict[str, str] = {}  # by the branch of a nested team: the tools that lead to it
    found: dict[tuple[str, str], Charge] = {}
    for event in events:
        if isinstance(event, ev.Started):
            steps[event.step] = event
            if isinstance(event, ev.ToolStarted) and event.child:
                teams[event.child] = " / ".join(filter(None, (teams.get(event.branch), event.tool)))
        elif isinstance(event, ev.Finished):
            cost = event.charged
            if cost is None or not (cost.calls or cost.tokens or cost.spend):
                continue
            step = steps[event.step]
            agent = f"{step.agent} ({teams[step.branch]})" if step.branch in teams else step.agent
            model = _payee(step)
            charge = found.setdefault((agent, model), Charge(agent, model))
            charge.calls += cost.calls
            charge.tokens += cost.tokens
            charge.spend += cost.spend
            if step.step in cycling:
                charge.on_cycles += cost.spend
            if model in unpriced and not cost.spend:
                charge.unpriced += cost.calls
        elif isinstance(event, ev.Forked) and event.branch in teams:
            teams[event.child] = teams[event.branch]
        elif isinstance(event, ev.RunStarted | ev.Resumed) and event.roster:
            unpriced = _unpriced(event.roster)
    return list(found.values())


def steps_on_cycles(events: Iterable[ev.Event]) -> set[int]:
    """Those of an agent to which control was transferred again, and of the branches that it then began."""
    held: set[tuple[str, str]] = set()  # each branch, with each agent that has passed it on
    is_cycling: dict[str, bool] = {}
    above: dict[str, bool] = {}
    steps = set()
    for event in events:
        if isinstance(event, ev.Started):
            if is_cycling.get(event.branch):
                steps.add(event.step)
        elif isinstance(event, ev.Transferred):
            held.add((event.branch, event.sender))
            is_back = (event.branch, event.to) in held and not event.recovery
            is_cycling[event.branch] = is_back or above.get(event.branch, False)
        if isinstance(event, ev.Forked | ev.ToolStarted) and event.child:
            is_cycling[event.child] = above[event.child] = is_cycling.get(event.branch, False)
    return steps


def _payee(step: ev.Started) -> str:
    if isinstance(step, ev.ModelStarted):
        return step.model
    return PEERS if isinstance(step, ev.RemoteStarted) else TOOLS


def _unpriced(roster: Roster) -> set[str]:
    cards = [card for team in roster.teams() for card in team.readers]
    cards += [card for team in roster.teams() for seat in team.seats.values() for card in seat.models]
    return {card.name for card in cards if card.price is None}
