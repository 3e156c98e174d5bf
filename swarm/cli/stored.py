"""Opening the stores and traces that the command line names."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from swarm.engine.storage import Storage
from swarm.records.run import Trace, is_sqlite
from swarm.stores import SharedStore, Store, is_url, open_store, rulings
from swarm.stores.addresses import file_name
from swarm_budgets import SwarmError


def store(where: str | Path) -> Store:
    """One that exists: a command that only reads should not make a file."""
    if not is_url(where) and not Path(file_name(where)).is_file():
        raise SwarmError(f"There is no store at {where}.")
    opened = open_store(where)
    assert opened
    return opened


def storage(where: str | None) -> Storage:
    if where is None:
        raise SwarmError("Say which store: --store FILE or --store URL.")
    return Storage(store(where))


def shared_store(where: str | None) -> SharedStore:
    return storage(where).shared


def traces(places: Sequence[str | Path], run: str | None = None) -> Iterator[Trace]:
    """The traces in files, in folders of *.jsonl files, and in stores."""
    if not places:
        raise SwarmError("Name a trace file, a folder of them, or a store.")
    for place in places:
        path = Path(place)
        if not (is_url(place) or os.path.exists(path)):
            file_name(place)  # an address must not be repeated as a file that is missing
        if _is_store(place) and run:
            yield rulings.load(store(place), run)
        elif _is_store(place):
            runs = store(place)
            yield from filter(None, (runs.load(each.run_id) for each in runs.runs()))  # a queued run has no trace yet
        else:
            inside = (file for file in path.rglob("*.jsonl") if file.name != "trials.jsonl")
            files = sorted(inside) if path.is_dir() else [path]
            yield from (trace for trace in map(Trace.load, files) if run in (None, trace.start.run_id))


def is_running(places: Sequence[str | Path], run: str) -> bool | None:
    """Whether a run whose trace had no end still had a process. None if only files hold it, since they cannot tell."""
    stores = [store(place) for place in places if _is_store(place)]
    if not stores:
        return None
    return all(each.run_id != run for runs in stores for each in runs.runs("interrupted"))


def named(place: str | Path) -> str:
    """A file or a store as it may be printed. A URL may hold a password."""
    return "URL" if is_url(place) else str(place)


def _is_store(place: str | Path) -> bool:
    return is_url(place) or is_sqlite(Path(place))
