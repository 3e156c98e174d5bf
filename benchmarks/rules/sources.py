"""The recorded airline conversations, replayed under a `source` rule for every id that a write takes."""

from benchmarks.bill import ours
from benchmarks.bill.provider import Provider
from benchmarks.desks import DESKS, OPEN_TO_ALL
from swarm import Constraint
from swarm.building.argument_paths import argument_paths
from swarm.events import Answered

IDS = ("_id", "flight_number")


def rules_for(team):
    tools = [tool for agent in team.agents for tool in agent.toolbox.values()]
    names = dict.fromkeys(name for desk in DESKS.values() for name in (*desk, *OPEN_TO_ALL))
    source = ["user", *(name for name in names if name not in ("think", "calculate"))]
    ids = {(tool.name, path) for tool in tools if tool.effect for path in argument_paths(tool) if path.endswith(IDS)}
    return [Constraint(f"Known {path} in {name}", on=name, argument=path, source=source) for name, path in sorted(ids)]


class _Unbilled:
    """The account of a replay whose bill nobody reads."""

    def __init__(self):
        self.tally = Provider().conversation().tally

    def charge(self, *parts):
        pass


async def measure(recordings):
    """How many writes were asked for, and what was said of each that was blocked."""
    writes, blocked = 0, []
    for recording in recordings:
        for result in await ours.turns(recording, _Unbilled(), declared=True, rules_for=rules_for):
            refused = [event.text for event in result.trace.of(Answered) if event.outcome == "blocked"]
            writes += len(result.writes) + len(refused)
            blocked += refused
    return writes, blocked
