"""Who may transfer to whom."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, Self, TypeAlias

if TYPE_CHECKING:
    import networkx as nx

Gate: TypeAlias = Callable[[Any], Any]
Routes: TypeAlias = "Mapping[str, Iterable[str] | Mapping[str, Gate | None]] | nx.DiGraph[str] | str"


def star(hub: str, *spokes: str) -> dict[str, list[str]]:
    """Routes from `hub` to every spoke, and back."""
    return {hub: list(spokes), **{spoke: [hub] for spoke in spokes}}


def chain(*names: str) -> dict[str, list[str]]:
    """Routes from each agent to the next."""
    return {sender: [receiver] for sender, receiver in pairwise(names)}


def ring(*names: str) -> dict[str, list[str]]:
    """A chain whose last agent leads back to the first."""
    return chain(*names, *names[:1])


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, or lists them."""
    folded = {option.casefold(): option for option in known}
    if close := get_close_matches(str(name).casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from {', '.join(map(repr, folded.values()))}." if folded else "There are none to choose from."


def _reach(start: str, edges: Mapping[str, Iterable[str]]) -> set[str]:
    """Every team is checked with this, and importing networkx would take longer than all the rest of starting up."""
    reached, frontier = set[str](), {start}
    while frontier:
        reached |= frontier
        frontier = {peer for name in frontier for peer in edges[name]} - reached
    return reached


@dataclass(frozen=True)
class Graph:
    """Routes between named agents, each with its gate or None. The first agent takes new runs."""

    names: tuple[str, ...]
    edges: Mapping[str, Mapping[str, Gate | None]]

    @classmethod
    def of(cls, names: Sequence[str], routes: Routes) -> Self:
        """Read "mesh", a dict of lists, a dict of `{peer: gate}`, or a networkx graph whose edges may have `when`."""
        edges: dict[str, dict[str, Gate | None]] = {name: {} for name in names}
        if isinstance(routes, str):
            edges = {name: {peer: None for peer in names if peer != name} for name in names}
        elif isinstance(routes, Mapping):
            for sender, peers in routes.items():
                listed = [peers] if isinstance(peers, str) else peers
                edges[sender] = dict(listed) if isinstance(listed, Mapping) else dict.fromkeys(listed)
        else:
            edges |= {
                sender: {peer: data.get("when") for peer, data in peers.items()} for sender, peers in routes.adjacency()
            }
        return cls(tuple(names), edges)

    def problems(self, finishers: Iterable[str], delegates: Mapping[str, Iterable[str]]) -> Iterator[str]:
        """What makes these routes unusable, given who can answer and who can delegate to whom."""
        for sender, peers in self.edges.items():
            for name in (sender, *peers):
                if name not in self.names:
                    yield f"routes: {name!r} is not an agent. {did_you_mean(name, self.names)}"
                    return
            if sender in peers:
                yield f"routes: {sender!r} has a route to itself. Remove it: an agent keeps control until it transfers."
            for peer, gate in peers.items():
                if gate is not None and not callable(gate):
                    yield f"routes: the gate from {sender!r} to {peer!r} is {gate!r}. Give a function or None."
        entry, ends = self.names[0], set(finishers)
        for name in self.names:
            if name not in ends and ends.isdisjoint(_reach(name, self.edges)):
                yield f"routes: {name!r} has no way to finish. Give it a route to an agent that can answer."
        reached = _reach(entry, {name: [*peers, *delegates.get(name, ())] for name, peers in self.edges.items()})
        for name in self.names:
            if name not in reached:
                yield f"routes: {name!r} cannot be reached from {entry!r}. Add a route to it, or remove the agent."

    def cycles(self, most: int = 20) -> list[list[str]]:
        """Up to `most` cycles, short ones first. A mesh has too many to list."""
        import networkx as nx

        graph = nx.from_dict_of_lists({name: list(peers) for name, peers in self.edges.items()}, nx.DiGraph)
        found: list[list[str]] = []
        for length in range(2, len(self.names) + 1):
            exact = (cycle for cycle in nx.simple_cycles(graph, length_bound=length) if len(cycle) == length)
            for cycle in islice(exact, most - len(found)):
                first = cycle.index(min(cycle, key=self.names.index))
                found.append(cycle[first:] + cycle[:first])
        return sorted(found, key=lambda cycle: (len(cycle), [self.names.index(name) for name in cycle]))

    def dead_ends(self) -> list[str]:
        """Agents with no route out."""
        return [name for name in self.names if not self.edges[name]]
