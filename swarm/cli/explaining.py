"""`swarm trace`, `swarm loss` and `swarm graph`."""

from codecs import BOM_UTF8
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from swarm import explain
from swarm.building.compiled import CompiledTeam
from swarm.cli import loading, stored
from swarm.cli.options import Json
from swarm.cli.telling import tell
from swarm.cli.terminal import complain, say, say_json, say_table
from swarm.explain.amounts import SCRIPTED, amount, counted
from swarm.explain.viewer import page_of
from swarm.records import private_files
from swarm.records.run import is_sqlite
from swarm_budgets import SwarmError
from swarm_contracts.loss import Tally

Run = Annotated[str | None, Parameter(help="Only the run with this id.")]


def trace(
    *files: str,
    why: str | None = None,
    hop: int | None = None,
    html: Path | None = None,
    run: Run = None,
    full: bool = False,
    json: Json = False,
) -> None:
    """Explain a run: its route, cost per hop and findings. Given several, sum them up.

    Args:
        files: Trace files, folders of them, or stores.
        why: Show the chain of decisions that gave this agent control.
        hop: Show this hop's whole contract, all that its model was sent, and its replies.
        html: Write a page that works offline to this file.
        full: Show every hop of a long run, and cut no text.
    """
    if hop is not None and (why or html):
        raise SwarmError("--hop prints one hop, so it does not go with --why or --html. A page has every hop.")
    if html and json:
        raise SwarmError("--html writes a page and --json prints data. Give one of them.")
    traces = stored.traces(files, run)
    first = list(islice(traces, 2))
    if not first:
        raise SwarmError(f"No run{f' {run!r}' if run else ''} was found in {', '.join(map(stored.named, files))}.")
    if len(first) > 1:
        if why or html or hop is not None:
            raise SwarmError("--why, --hop and --html take one run, and these are several. Pick one with --run ID.")
        show = say_json if json else _say_overview
        show(explain.overview(chain(first, traces)))
        return
    story = explain.Story(first[0], running=stored.is_running(files, first[0].start.run_id))
    if html:
        _check_holds_no_runs(html)
        private_files.write(html, page_of(story, why=why))
        say(f"Wrote {html}")
    else:
        tell(story, why=why, hop=hop, full=full, json=json)


def _check_holds_no_runs(target: Path) -> None:
    """It goes by content, which also covers a link to the trace, and a trace that the command did not name."""
    if not target.is_file():
        return
    with target.open("rb") as file:
        start = file.read(4096).removeprefix(BOM_UTF8).lstrip()
    if start.startswith(b"{") or is_sqlite(target):
        raise SwarmError(
            f"--html {target} would overwrite a trace or other data. "
            f"Give the page a name of its own, such as {target.stem}-page.html."
        )


def _say_overview(figures: dict[str, Any]) -> None:
    shares = [(name, f"{share:.1%}") for name, share in figures["outcomes"].items()]
    say_table(f"{figures['runs']:,} runs", ["outcome", "share"], shares)
    rows = [
        [name, *(amount("seconds" if name in ("hops", "calls") else name, value) for value in values.values())]
        for name, values in figures["usage"].items()
    ]
    say_table("Per run", ["", "mean", "p50", "p95", "max"], rows)
    edges = [(f"{edge['sender']} → {edge['to']}", edge["count"]) for edge in figures["edges"]]
    say_table("Busiest edges", ["edge", "times"], edges)
    if figures["scripted"]:
        say(SCRIPTED)


def loss(
    *files: str, workload: str | None = None, fail_over: str | None = None, run: Run = None, json: Json = False
) -> int:
    """Score what each transfer lost, by field and by edge.

    Args:
        files: Trace files, folders of them, or stores.
        workload: Its cases say which constraints and facts a request holds, so that unrecorded ones count as lost.
        fail_over: Exit with 1 if any field loses more than this share, such as 0.01 or 1%.
    """
    limit = None if fail_over is None else _share(fail_over)
    report = explain.loss(stored.traces(files, run), loading.workload(workload).stated() if workload else None)
    edges = {f"{sender} → {to}": tally for (sender, to), tally in report.by_edge.items()}
    if json:
        totals = {"transfers": len(report.transfers), "loss": report.total.loss, "worst": report.worst}
        say_json(totals | {"fields": _with_losses(report.by_field), "edges": _with_losses(edges)})
    else:
        _say_tallies(counted(len(report.transfers), "transfer"), "field", report.by_field)
        _say_tallies("By edge", "edge", edges)
        for name, tally in report.by_field.items():
            for example in tally.examples:
                say((f"lost from {name}: ", "yellow"), example)
    if limit is not None and not report.transfers:
        raise SwarmError("--fail-over has nothing to judge: these runs hold no transfer.")
    if limit is not None and report.worst > limit:
        complain(f"The worst field loses {report.worst:.1%}, which is over {limit:.1%}.")
        return 1
    return 0


def _share(given: str) -> float:
    try:
        share = float(given.removesuffix("%")) / (100 if given.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share < 1:
        raise SwarmError(f"--fail-over {given}: give a share below 1, such as 0.05, or a percentage, such as 5%.")
    return share


def _with_losses(tallies: dict[str, Tally]) -> dict[str, Any]:
    return {name: asdict(tally) | {"loss": tally.loss} for name, tally in tallies.items()}


def _say_tallies(title: str, kind: str, tallies: dict[str, Tally]) -> None:
    rows = [(name, t.shown, t.recallable, t.withheld, t.lost, f"{t.loss:.1%}") for name, t in tallies.items()]
    say_table(title, [kind, "shown", "recallable", "withheld", "lost", "loss"], rows)


def graph(
    team: str, /, *, mermaid: Annotated[bool, Parameter(help="Print a Mermaid flowchart.")] = False, json: Json = False
) -> None:
    """Print a team's routes, cycles and dead ends."""
    members = loading.team(team).compiled
    routes, cycles = members.graph.edges, members.graph.cycles()
    delegates = {agent.name: agent.delegates for agent in members.agents if agent.delegates}
    ends = [name for name in members.graph.dead_ends() if name not in delegates]
    if mermaid:
        print(_mermaid(members))
        return
    if json:
        listed = {name: list(peers) for name, peers in routes.items()}
        say_json({"routes": listed, "delegates": delegates, "cycles": cycles, "dead_ends": ends})
        return
    for agent in members.agents:
        peers = [f"{peer} (gated)" if gate else peer for peer, gate in routes[agent.name].items()]
        peers += [f"{peer} (and back)" for peer in agent.delegates]
        entry = " (entry)" if agent is members.agents[0] else ""
        say((agent.name, "bold cyan"), entry, f" → {', '.join(peers)}" if peers else "")
    for cycle in cycles:
        say(("cycle: ", "yellow"), " → ".join([*cycle, cycle[0]]))
    for name in ends:
        say(("dead end: ", "yellow"), f"{name} has no route out, so it must answer")


def _mermaid(team: CompiledTeam) -> str:
    """Nodes go by number, and labels spell their punctuation as entities, so that no name can be read as syntax."""
    ids = {name: f"n{number}" for number, name in enumerate(team.members)}
    lines = ["flowchart LR"]
    for name, id_ in ids.items():
        label = "".join(c if c.isalnum() or c in " _-" else f"#{ord(c)};" for c in name)
        lines.append(f'  {id_}["{label}"]')
    for agent in team.agents:
        for to, gate in team.graph.edges[agent.name].items():
            lines.append(f"  {ids[agent.name]} {'-. gated .->' if gate else '-->'} {ids[to]}")
        lines += [f"  {ids[agent.name]} <--> {ids[to]}" for to in agent.delegates]
    return "\n".join(lines)
