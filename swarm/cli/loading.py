"""Finding what the command line names: teams, workloads, budgets, traces and stores."""

import importlib
import importlib.util
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from swarm.cli.terminal import complain
from swarm.compare import Workload, read_workload
from swarm.definitions.model import Model
from swarm.engine.storage import Storage
from swarm.errors import describe
from swarm.models import model as named_model
from swarm.records.run import Trace, is_sqlite
from swarm.stores import SharedStore, Store, is_url, open_store, rulings
from swarm.team import Swarm
from swarm_budgets import Budget, Price, SwarmError
from swarm_routing import did_you_mean

Json = Annotated[bool, Parameter(help="Print JSON.")]
Rules = Annotated[
    list[str] | None,
    Parameter(help="A rule on arguments, such as 'refund.amount max=20'.", negative=(), json_list=False),
]
StoreAt = Annotated[str | None, Parameter(help="The store: a SQLite file, or a postgresql:// URL.")]
Address = Annotated[str | None, Parameter(help="The address of a Temporal server, such as localhost:7233.")]


@Parameter(name="*", group="Budget of a run ('none' lifts a limit)")
@dataclass
class Limits:
    hops: str | None = None
    calls: str | None = None
    tokens: str | None = None
    spend: Annotated[str | None, Parameter(help="Dollars.")] = None
    seconds: str | None = None
    repeats: str | None = None

    def budget(self, **defaults: Any) -> Budget:
        limits = dict(defaults)
        for name, given in ((field.name, getattr(self, field.name)) for field in fields(self)):
            read: Any = {"spend": lambda text: text.removeprefix("$"), "seconds": float}.get(name, int)
            try:
                limits |= {} if given is None else {name: None if given.casefold() == "none" else read(given)}
            except ValueError:
                raise SwarmError(f"--{name} {given}: give a number in plain digits, or 'none'.") from None
        return Budget(**limits)


def attribute(name: str, as_it_is: tuple[type, ...] = ()) -> Any:
    """What `module:attribute` or `file.py:attribute` names. A function is called for it, unless it is `as_it_is`."""
    where, _, wanted = name.rpartition(":")
    if not where or not wanted.isidentifier():
        raise SwarmError(f"{name!r}: write module:attribute or file.py:attribute, as in app.py:team.")
    if where.endswith(".py") and not Path(where).is_file():
        raise SwarmError(f"There is no file {where}.")
    try:
        module = _from_file(Path(where)) if where.endswith(".py") else _from_name(where)
        if not hasattr(module, wanted):
            public = [key for key, value in vars(module).items() if isinstance(value, Swarm | Workload)]
            raise SwarmError(f"{where} has no {wanted!r}. {did_you_mean(wanted, public or dir(module))}")
        found = getattr(module, wanted)
        return found() if callable(found) and not isinstance(found, as_it_is) else found
    except SwarmError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if Path(frame.filename).is_file()]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if len(frames) > 1 else ""
        raise SwarmError(f"{name} could not be loaded: {describe(error)}{place}") from None


def _from_name(module: str) -> Any:
    sys.path.insert(0, os.getcwd())
    return importlib.import_module(module)


def _from_file(file: Path) -> Any:
    sys.path.insert(0, str(file.resolve().parent))
    name = f"_swarm_loaded_{file.stem}"  # the file's own name may be that of an installed module
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def team(name: str, store: str | Path | None = None) -> Swarm:
    found = attribute(name)
    if not isinstance(found, Swarm):
        raise SwarmError(f"{name} is a {type(found).__name__}. Name a Swarm, or a function that returns one.")
    return found.replace(store=store) if store else found


def model(
    name: str, *, base_url: str | None = None, price: str | None = None, max_output_tokens: int | None = None
) -> Model:
    """The model provider:name with these options, or the one that file.py:attribute names."""
    given = {"base_url": base_url, "price": _price(price), "max_output_tokens": max_output_tokens}
    options = {option: value for option, value in given.items() if value is not None}
    if not name.rpartition(":")[0].endswith(".py"):
        return named_model(name, **options)
    if options:
        raise SwarmError(f"{name} is built in code. Give {', '.join(options)} there, and not on the command line.")
    found = attribute(name)
    if not callable(getattr(found, "complete", None)):
        raise SwarmError(f"{name} is a {type(found).__name__}. Name a model, or a function that returns one.")
    built: Model = found
    return built


def _price(given: str | None) -> Price | None:
    if given is None:
        return None
    rates = [rate.strip().removeprefix("$") for rate in given.split(",")]
    if len(rates) != 2:
        raise SwarmError(f"--price {given}: give dollars per million tokens in and out, as in 2.50,15.")
    return Price(rates[0], rates[1])


def workload(name: str) -> Workload:
    if Path(name).exists() or ":" not in name:
        return _workload_file(name)
    found = attribute(name)
    if isinstance(found, Path):
        return _workload_file(found)
    if isinstance(found, Workload):
        return found
    return Workload(found)


def _workload_file(path: str | Path) -> Workload:
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        found = read_workload(path)
    for warning in caught or ():
        complain(str(warning.message))
    return found


def store(where: str | Path) -> Store:
    """One that exists: a command that only reads should not make a file."""
    if not is_url(where) and not Path(where).is_file():
        raise SwarmError(f"There is no store at {where}.")
    opened = open_store(where)
    assert opened
    return opened


def shared_store(where: str | None) -> SharedStore:
    if where is None:
        raise SwarmError("Say which store: --store FILE or --store URL.")
    return Storage(store(where)).shared


def traces(places: Sequence[str | Path], run: str | None = None) -> Iterator[Trace]:
    """The traces in files, in folders of *.jsonl files, and in stores."""
    if not places:
        raise SwarmError("Name a trace file, a folder of them, or a store.")
    for place in places:
        path = Path(place)
        if _is_store(place) and run:
            yield rulings.load(store(place), run)
        elif _is_store(place):
            runs = store(place)
            yield from filter(None, (runs.load(each.run_id) for each in runs.runs()))  # a queued run has no trace yet
        elif path.is_dir():
            files = [file for file in sorted(path.rglob("*.jsonl")) if file.name != "trials.jsonl"]
            yield from (trace for trace in map(Trace.load, files) if run in (None, trace.start.run_id))
        elif run in (None, (trace := Trace.load(path)).start.run_id):
            yield trace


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
