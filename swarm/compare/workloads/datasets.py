"""Loaders for two public data sets, in their upstream formats: τ-bench trajectories and CLINC150."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarm.compare.workloads.cases import Case
from swarm_budgets import SwarmError

Source = str | os.PathLike[str]


@dataclass(frozen=True)
class Conversation:
    """A recorded conversation. `messages` are in Chat Completions form, as `run(history=)` takes them."""

    task: int
    trial: int
    reward: float
    messages: list[dict[str, Any]]


def read_text(file: Path, most: int = 500_000_000) -> str:
    try:
        if (size := file.stat().st_size) > most:
            raise SwarmError(f"{file} has {size:,} bytes, and the limit is {most:,}. Split it.")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SwarmError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SwarmError(f"{file} is not UTF-8 text. Save it as UTF-8; spreadsheets call that 'CSV UTF-8'.") from None


@contextmanager
def _loaded(path: Source, what: str) -> Iterator[Any]:
    """The JSON in a file. If the block cannot make sense of it, the file is not `what` it should be."""
    try:
        yield json.loads(read_text(Path(path)))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise SwarmError(f"{path} is not {what} ({error!r}).") from None


def tau_conversations(path: Source) -> list[Conversation]:
    """The conversations in one of τ-bench's `historical_trajectories` files."""
    with _loaded(path, "a τ-bench trajectory file") as rows:
        return [Conversation(row["task_id"], row["trial"], row["reward"], row["traj"]) for row in rows]


def tau_cases(path: Source) -> list[Case]:
    """One case for each τ-bench task: its whole instruction as the request, and its reference actions as the tools."""
    cases = {}
    with _loaded(path, "a τ-bench trajectory file") as rows:
        for number, task in ((row["task_id"], row["info"]["task"]) for row in rows if "task" in row["info"]):
            tools = list(dict.fromkeys(action["name"] for action in task["actions"]))
            cases[number] = Case(task["instruction"], id=f"task-{number}", tools=tools, answer=task["outputs"])
    return list(cases.values())


def clinc_cases(path: Source, domains: Source, split: str = "val") -> list[Case]:
    """A split of CLINC150.

    Each request should reach its domain's agent, and one that is out of scope should be asked about.
    """
    with _loaded(domains, "CLINC150's domains.json") as listed:
        owners = {intent: name for name, intents in listed.items() for intent in intents}
    with _loaded(path, f"CLINC150 with a split {split!r}") as data:
        cases = [Case(text, kind=intent, agent=owners[intent]) for text, intent in data[split]]
        return cases + [Case(text, kind="out of scope", status="waiting") for text, _ in data[f"oos_{split}"]]


def recognise(file: Path, rows: list[dict[str, Any]]) -> list[Case] | None:
    """The cases of a public file, if this is one. CLINC150's domains must lie beside it."""
    if rows and "traj" in rows[0]:
        return tau_cases(file)
    if len(rows) == 1 and "oos_val" in rows[0]:
        for domains in sorted(file.parent.glob("*domains.json")):
            return clinc_cases(file, domains)
        raise SwarmError(f"{file} looks like CLINC150, but no domains.json lies beside it. Put that file there.")
    return None
