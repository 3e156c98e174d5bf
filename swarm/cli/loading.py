"""Loading the teams, models and workloads that the command line names."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from swarm.compare import Workload, read_workload
from swarm.definitions.model import Model
from swarm.errors import describe
from swarm.models import model as named_model
from swarm.models import resolve
from swarm.team import Swarm
from swarm_budgets import Price, SwarmError
from swarm_routing import did_you_mean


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
        place = ""
        if len(frames) > 1:
            place = f" ({frames[-1].filename}, line {frames[-1].lineno})"
        raise SwarmError(f"{name} could not be loaded: {describe(error)}{place}") from None


def _from_name(module: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    return importlib.import_module(module)


def _from_file(file: Path) -> ModuleType:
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
    if store:
        return found.replace(store=store)
    return found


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
    return resolve(found)[0]


def _price(given: str | None) -> Price | None:
    if given is None:
        return None
    rates = [rate.strip().removeprefix("$") for rate in given.split(",")]
    if len(rates) != 2:
        raise SwarmError(f"--price {given}: give dollars per million tokens in and out, as in 2.50,15.")
    return Price(rates[0], rates[1])


def workload(name: str, notes: Sequence[str] = ()) -> Workload:
    found = Path(name) if Path(name).exists() or ":" not in name else attribute(name)
    if isinstance(found, Path):
        return read_workload(found, notes=notes)
    cases = Workload.of(found)
    return replace(cases, name=cases.name or name)
