"""The events of remote peers, which a trace holds inside the events that brought them."""

from collections.abc import Iterator

from swarm.core.events import Event, RemoteFinished, RemoteStarted


def unfolded(peer: str, finished: RemoteFinished) -> Iterator[tuple[tuple[str, ...], Event]]:
    """In order, each with the names of the peers that lead to it."""
    agents = {each.step: each.agent for each in finished.events if isinstance(each, RemoteStarted)}
    for event in finished.events:
        if isinstance(event, RemoteFinished) and event.step in agents:
            yield from (((peer, *way), further) for way, further in unfolded(agents[event.step], event))
        yield (peer,), event
