"""`swarm router`."""

import json as jsonlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from swarm.cli import stored
from swarm.cli.options import Json
from swarm.cli.terminal import say, say_json, say_table
from swarm.core.events import ModelStarted
from swarm.explain.amounts import SCRIPTED, amount, counted
from swarm.explain.changes import short
from swarm.records import private_files
from swarm.records.run import Trace
from swarm_budgets import SwarmError
from swarm_routing import EmbeddingRouter, Savings, did_you_mean
from swarm_routing.held_out import savings_on
from swarm_routing.history import Routing, examples_in

_SHOWN_MISTAKES = 5


@dataclass
class _Past:
    """All that is needed of the traces, which may be too many to hold."""

    agent: str | None
    routings: list[Routing] = field(default_factory=list)
    runs: set[tuple[str, float]] = field(default_factory=set)
    agents: set[str] = field(default_factory=set)  # of every run, also of those that teach nothing
    calls: int = 0
    scripted: bool = False

    def read(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            start = trace.start
            roster = start.roster
            self.agents.update(roster.seats)
            # A comparison's folder, or a store, also holds runs in which this agent had no say.
            if roster.supervised:
                continue
            if self.agent is None and roster.seats[roster.entry].peers:
                self.agent = roster.entry
            if self.agent is None or self.agent not in roster.seats:
                continue
            if (start.run_id, start.at) in self.runs:  # as a file, and in a store too
                continue
            self.runs.add((start.run_id, start.at))
            self.routings += trace.routings(self.agent)
            self.calls += len(trace.of(ModelStarted))
            self.scripted = self.scripted or roster.scripted


def router(
    *files: str, agent: str | None = None, max_wrong: float = 0.04, save: Path | None = None, json: Json = False
) -> None:
    """Show how many model calls a router that learns from these runs would have saved on them.

    Args:
        files: Trace files, folders of them, or stores.
        agent: The agent whose transfers it learns. By default, the team's first.
        max_wrong: The share of requests that it may send to a wrong peer.
        save: Write the router's arguments to this JSON file.
    """
    if not 0 < max_wrong < 1:
        raise SwarmError(f"--max-wrong {max_wrong:g}: give a share above 0 and below 1, such as 0.04.")
    if save and save.exists() and not _is_a_saved_router(save):
        raise SwarmError(f"--save {save}: that exists, and is not a saved router. Name another file.")
    if not EmbeddingRouter.installed():
        raise SwarmError("swarm router needs the extra `local`. In the project's folder: pip install '.[local]'")
    past = _Past(agent)
    past.read(stored.traces(files))
    if not past.agents:
        raise SwarmError(f"No run was found in {', '.join(map(stored.named, files))}.")
    if past.agent is None:
        raise SwarmError("In none of these runs can the first agent transfer. Give runs of a swarm, or an --agent.")
    if past.agent not in past.agents:
        raise SwarmError(f"These runs have no agent {past.agent!r}. {did_you_mean(past.agent, sorted(past.agents))}")
    examples, kept = examples_in(past.routings)
    if not examples:
        raise SwarmError(
            f"No completed run has a transfer by {past.agent!r} that did not bounce. Name another with --agent."
        )
    found = savings_on(past.routings, max_wrong=max_wrong)
    counts = {peer: len(texts) for peer, texts in sorted(examples.items())}
    if save:
        arguments = {"examples": examples, "keep": kept, "max_wrong": max_wrong}
        private_files.write(save, jsonlib.dumps(arguments, indent=1))
    if json:
        about = {"agent": past.agent, "max_wrong": max_wrong, "runs": len(past.runs), "all_calls": past.calls}
        say_json(about | {"scripted": past.scripted, "examples": counts, "keep": len(kept)} | asdict(found))
        return
    _say_savings(past, found, max_wrong)
    say_table("Examples", ["sent to", "different requests"], [*counts.items(), (f"(kept by {past.agent})", len(kept))])
    _say_caveats(past, found)
    if save:
        say(f"Wrote {save}")


def _is_a_saved_router(file: Path) -> bool:
    with file.open("rb") as opened:
        return b"".join(opened.read(40).split()).startswith(b'{"examples":')


def _say_savings(past: _Past, found: Savings, max_wrong: float) -> None:
    saved = f"{found.calls:,} of {counted(past.calls, 'model call')} in {counted(len(past.runs), 'run')}"
    spend = f" and {amount('spend', found.spend)}" if found.spend else ""
    say((f"A router for {past.agent} would have saved {saved}", "bold"), f": {counted(found.tokens, 'token')}{spend}.")
    say("Each request was put to a router that had learnt other requests only.")
    say()
    rows = [
        (f"routed as {past.agent} did", found.right),
        ("routed otherwise", found.wrong),
        ("left to the model", found.unsure),
    ]
    title = f"{counted(found.requests, 'request')}, at max_wrong={max_wrong:g}"
    say_table(title, ["", "requests", "share"], [(name, f"{n:,}", f"{n / found.requests:.1%}") for name, n in rows])


def _say_caveats(past: _Past, found: Savings) -> None:
    for text, went, pick in list(dict.fromkeys(found.mistakes))[:_SHOWN_MISTAKES]:
        say(("wrong: ", "yellow"), f"“{short(text, 120)}” to {pick}, not {went or past.agent}")
    if found.wrong:
        say("What wrong routes would have cost is not subtracted.")
    if found.unsure - found.needs_more == found.requests:
        say("It was never sure enough. Give it more runs, or raise --max-wrong.")
    if found.right > found.calls:
        say(f"Code had chosen {found.right - found.calls:,} of the right routes, so those save no call.")
    if found.did_more:
        say(
            f"At {found.did_more:,} of the right routes, {past.agent} also ran a tool or recorded a constraint, a fact "
            "or work. A router does none of that; Swarm(intake=) records constraints."
        )
    if found.needs_more:
        say(f"{found.needs_more:,} went to the model because the peer wants a payload, or has a gate.")
    if found.bounced or found.unfinished:
        say(f"Left out: {found.bounced:,} that bounced, and {found.unfinished:,} in runs that did not complete.")
    if past.scripted:
        say((SCRIPTED, "dim"))
