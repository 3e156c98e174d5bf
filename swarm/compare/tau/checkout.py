"""Reading the retail domain from a checkout of sierra-research/tau-bench.

Its tools and tasks are Python, so they are imported. The `__init__.py` of the packages above them would import litellm,
which none of them needs, so empty packages stand in for those while the import lasts.
"""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from swarm.compare.workloads.datasets import read_text
from swarm.errors import describe
from swarm_budgets import SwarmError

SPLITS = ("dev", "train", "test")
_RETAIL = "tau_bench.envs.retail"
_PACKAGES = ("tau_bench", "tau_bench.envs", _RETAIL)

Record = dict[str, Any]
Database = Mapping[str, Mapping[str, Record]]  # by table and id


class Action(Protocol):
    name: str
    kwargs: dict[str, Any]


class Task(Protocol):
    instruction: str  # for the simulated user
    actions: list[Action]  # those that leave the right database
    outputs: list[str]  # what the user must have been told


class RetailTool(Protocol):
    def invoke(self, data: Database, **arguments: Any) -> str: ...

    def get_info(self) -> dict[str, Any]: ...


class Checkout:
    """The retail domain in that folder. Loading it runs the folder's code, and writes nothing there."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.root = Path(path).expanduser().resolve()
        if not (self.root / "tau_bench").is_dir() and self.root.name == "tau_bench":
            self.root = self.root.parent
        self._retail = self.root.joinpath(*_RETAIL.split("."))
        if not (self._retail / "wiki.md").is_file():
            raise SwarmError(
                f"{path} is no checkout of τ-bench: it has no tau_bench/envs/retail/wiki.md. "
                "Clone sierra-research/tau-bench from GitHub, and give its folder."
            )
        self.policy = read_text(self._retail / "wiki.md")
        with self.importing():
            tools: list[RetailTool] = importlib.import_module(f"{_RETAIL}.tools").ALL_TOOLS
            self.tools = {tool.get_info()["function"]["name"]: tool for tool in tools}
            self.database: Database = importlib.import_module(f"{_RETAIL}.data").load_data()

    def tasks(self, split: str) -> Sequence[Task]:
        present = [name for name in SPLITS if (self._retail / f"tasks_{name}.py").is_file()]
        if split not in present:
            raise SwarmError(f"{self.root} has no retail tasks named {split!r}. It has: {', '.join(present)}.")
        with self.importing():
            return list(getattr(importlib.import_module(f"{_RETAIL}.tasks_{split}"), f"TASKS_{split.upper()}"))

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Whatever `tau_bench` the process had imported is back afterwards, and this one is forgotten."""
        theirs = _take_modules()
        wrote_bytecode = sys.dont_write_bytecode
        sys.dont_write_bytecode = True
        for name in _PACKAGES:
            package = ModuleType(name)
            package.__path__ = [str(self.root.joinpath(*name.split(".")))]
            sys.modules[name] = package
        try:
            yield
        except Exception as error:
            raise SwarmError(
                f"The retail domain in {self.root} could not be loaded: {describe(error)}. "
                "Commit 59a200c of τ-bench is known to work."
            ) from None
        finally:
            sys.dont_write_bytecode = wrote_bytecode
            _take_modules()
            sys.modules.update(theirs)


def _take_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "tau_bench"]
    return {name: sys.modules.pop(name) for name in names}
