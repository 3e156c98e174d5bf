"""`swarm runs`: the runs in a store or on Temporal."""

import getpass
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from swarm.building.rules import callers_constraints
from swarm.cli import loading, stored
from swarm.cli.options import Address, Json, Limits, Rules, StoreAt, Which
from swarm.cli.telling import tell
from swarm.cli.terminal import local_time, say, say_json, say_result, say_table
from swarm.core.run.commands import CancelRun, Command, ResumeRun, UndoRun
from swarm.engine.storage import Storage
from swarm.explain import Story
from swarm.explain.amounts import counted, moment
from swarm.explain.changes import call_text, short
from swarm.explain.costs import money
from swarm.records import data
from swarm.records.run import Result, Trace
from swarm.sessions import interrupted, queries
from swarm.sessions.options import retrial
from swarm.sessions.session import Session
from swarm.stores import Store, StoredRun, rulings
from swarm.stores.finding import FoundRun, Order
from swarm.stores.sql.store import SqlStore
from swarm.stores.sqlite import SqliteStore
from swarm_budgets import SwarmError
from swarm_contracts import Status
from swarm_contracts.notation import read_rule

if TYPE_CHECKING:
    from swarm.temporal import Cluster

app = App(name="runs", help="List, show, resume, retry, decide on, cancel, prune and migrate durable runs.")
By = Annotated[str | None, Parameter(help="Who decides. The default is your login name.")]
Team = Annotated[str | None, Parameter(help="Resume the stored run at once, with this team.")]


@Parameter(name="*")
@dataclass
class Place:
    """Where the runs are."""

    store: StoreAt = None
    temporal: Address = None
    namespace: str | None = None
    json: Json = False

    def opened(self) -> Store:
        if self.store is None:
            raise SwarmError("Say where the runs are: --store FILE, --store URL or --temporal ADDRESS.")
        return stored.store(self.store)

    async def cluster(self) -> "Cluster":
        from swarm.temporal import Cluster

        return await Cluster.connect(self.temporal, namespace=self.namespace)

    async def trace(self, run_id: str) -> Trace:
        if self.temporal:
            return await (await self.cluster()).trace(run_id)
        return rulings.load(self.opened(), run_id)

    async def command(self, run_id: str, command: Command, team: str | None) -> int:
        """Temporal's workers carry a command out. A store only records it, unless a team is given."""
        members = loading.team(team) if team else None
        if isinstance(command, ResumeRun) and command.constraints:
            if members is None:
                raise SwarmError("--rule is checked against the team's tools. Name the team too.")
            callers_constraints(members.compiled.roster, command.constraints)
        if self.temporal:
            result = await (await self.cluster()).command(run_id, command, members)
        elif members:
            result = await Session(members.compiled, Storage(self.opened())).command(run_id, command)
        else:
            assert isinstance(command, ResumeRun | CancelRun)  # any other needs the team
            journal = rulings.rule(self.opened(), run_id, command)
            if not journal.state.closed:
                go_on = f"swarm runs resume {run_id} TEAM --store {stored.named(self.store or '')}"
                self.say(f"Recorded. To go on: {go_on}", run_id=run_id, recorded=True)
                return 0
            result = Result(journal)
        code = say_result(result, as_json=self.json)
        if isinstance(command, CancelRun) or (command == UndoRun() and result.status is Status.cancelled):
            return 0  # the run's outcome is what was asked for
        return code

    def say(self, words: str, **data: object) -> None:
        if self.json:
            say_json(data)
        else:
            say(words)


@app.default
async def list_runs(
    *, order: Order = "newest", limit: int = 50, page: int = 1, which: Which | None = None, place: Place | None = None
) -> None:
    """Find runs, each with its cost and why it did not complete.

    Args:
        limit: Runs on a page.
    """
    place, which = place or Place(), which or Which()
    if page < 1 or limit < 1:
        raise SwarmError("--page and --limit take a number from 1 up.")
    skipped = (page - 1) * limit
    runs: Sequence[StoredRun]
    if place.temporal:
        runs = (await _on_temporal(place, which, order, skipped + limit + 1))[skipped:]
    else:
        runs = queries.find(Storage(place.opened()).catalogue, which.team, which.filters(), order, limit + 1, skipped)
    shown = runs[:limit]
    if place.json:
        say_json(shown)
        return
    header = ["run", "state", "updated", "team", "message"]
    if not place.temporal:
        header = ["run", "state", "began (UTC)", "team", "caller", "spend", "message", "reason"]
    more = f"There are more: --page {page + 1}" if len(runs) > limit else ""
    say_table(counted(len(shown), "run"), header, map(_row, shown), more)


async def _on_temporal(place: Place, which: Which, order: Order, limit: int) -> list[StoredRun]:
    if which != Which(status=which.status) or order != "newest":
        raise SwarmError("Temporal lists runs only by --status. The other filters and costs need a store.")
    return await (await place.cluster()).runs(queries.query(None, which.filters()).status, limit)


def _row(run: StoredRun) -> list[str]:
    if not isinstance(run, FoundRun):
        return [run.run_id, run.state, local_time(run.updated), run.team, short(run.text, 50)]
    began = moment(run.started)[: len("2026-03-31 14:00")]
    about = [run.team, run.caller or "", money(run.spend), short(run.text, 50), short(run.reason, 70)]
    return [run.run_id, run.state, began, *about]


@app.command
async def show(
    run_id: str, /, *, trace: Path | None = None, hop: int | None = None, full: bool = False, place: Place | None = None
) -> None:
    """Explain a run, with what it waits for.

    Args:
        trace: Save its trace to this file.
        hop: Show this hop's whole contract, all that its model was sent, and its replies.
        full: Show every hop of a long run, and cut no text.
    """
    place = place or Place()
    events = await place.trace(run_id)
    story = Story(events, running=stored.is_running([place.store] if place.store else [], run_id))
    tell(story, hop=hop, full=full, json=place.json)
    if not place.json and hop is None:
        for write in story.state.writes.values():
            if not write.calls_a_team:  # that team's own writes are listed
                say((f"write {write.state}: ", "bold"), f"{call_text(write.tool, write.arguments)}, key {write.key}")
    if trace:
        events.save(trace)


@app.command
async def resume(run_id: str, team: str | None = None, /, *, rule: Rules = None, place: Place | None = None) -> int:
    """Go on with a run. A stored run needs its TEAM."""
    place = place or Place()
    if team is None and not place.temporal:
        raise SwarmError(f"Name the team: swarm runs resume {run_id} TEAM --store FILE.")
    return await place.command(run_id, ResumeRun(constraints=tuple(map(read_rule, rule or ()))), team)


@app.command
async def resume_interrupted(team: str, /, *, store: StoreAt = None, concurrency: int = 16, json: Json = False) -> int:
    """Finish all the team's runs that a shutdown or a crash has left. It exits with 1 if any could not be resumed.

    Args:
        concurrency: How many to work on at once.
    """
    members = loading.team(team)
    storage = stored.storage(store) if store else members.storage
    if storage.store is None:
        raise SwarmError("The team has no store. Say where the runs are: --store FILE or --store URL.")
    results, left = await interrupted.resume_all(members.compiled, storage, concurrency)
    if json:
        say_json({"resumed": {result.run_id: result.status for result in results}, "left": left})
    else:
        rows = [(result.run_id, result.status, short(result.answer, 70)) for result in results]
        say_table(f"Resumed {counted(len(results), 'run')}", ["run", "outcome", "answer"], rows)
        for run_id, reason in left.items():
            say((f"Left {run_id}: ", "bold"), reason)
    return 1 if left else 0


@app.command
async def retry(run_id: str, team: str, /, *, place: Place | None = None, limits: Limits | None = None) -> int:
    """Go on with a failed, cancelled or partial run.

    A limit that you give replaces the run's, and the others stay. What the run has used counts towards them.
    """
    return await (place or Place()).command(run_id, retrial((limits or Limits()).budget()), team)


@app.command
async def approve(
    run_id: str,
    decision: str,
    /,
    *,
    choose: str | None = None,
    rule: Rules = None,
    by: By = None,
    team: Team = None,
    place: Place | None = None,
) -> int:
    """Approve a call that a run waits for.

    Args:
        choose: In a conflict, the agent whose facts stand.
    """
    rules = tuple(map(read_rule, rule or ()))
    command = ResumeRun(decisions={decision: choose or True}, by=by or getpass.getuser(), constraints=rules)
    return await (place or Place()).command(run_id, command, team)


@app.command
async def deny(
    run_id: str, decision: str, /, *, reason: str = "", by: By = None, team: Team = None, place: Place | None = None
) -> int:
    """Deny a call that a run waits for.

    Args:
        reason: What the agent is told.
    """
    command = ResumeRun(decisions={decision: False}, reasons={decision: data.clean(reason)}, by=by or getpass.getuser())
    return await (place or Place()).command(run_id, command, team)


@app.command
async def settle(
    run_id: str, key: str, finding: Literal["happened", "failed"], /, *, by: By = None, place: Place | None = None
) -> int:
    """Record what you found out about an unknown write."""
    command = ResumeRun(settled={key: finding == "happened"}, by=by or getpass.getuser())
    return await (place or Place()).command(run_id, command, None)


@app.command
async def cancel(run_id: str, /, *, by: By = None, place: Place | None = None) -> int:
    """Cancel a run, wherever it is being driven."""
    return await (place or Place()).command(run_id, CancelRun(by=by or getpass.getuser()), None)


@app.command
async def undo(run_id: str, team: str, /, *, place: Place | None = None) -> int:
    """Undo an ended run's confirmed writes, last first."""
    return await (place or Place()).command(run_id, UndoRun(), team)


@app.command
def prune(*, days: float, place: Place | None = None) -> None:
    """Delete ended runs from a store. Unfinished and waiting runs, those with an unknown write, and
    all the turns of a conversation that has any of these or a newer one, stay.

    Args:
        days: Delete those last changed more than this many days ago.
    """
    place = place or Place()
    if place.temporal:
        raise SwarmError("Temporal prunes ended runs itself. Set the retention period of its namespace.")
    count = place.opened().prune(time.time() - days * 86_400)
    place.say(f"Pruned {counted(count, 'run')}.", pruned=count)


@app.command
async def migrate(*, drain: float = 60, place: Place | None = None) -> int:
    """Bring the runs of earlier releases up to this one. It is safe to repeat, and exits with 1 if any is left.

    Args:
        drain: On Temporal, the seconds that working runs get to end or pause before they are moved.
    """
    place = place or Place()
    moved: list[str] = []
    if place.temporal:
        report = await (await place.cluster()).migrate(drain=drain)
        moved = report.moved
        left = report.left
    else:
        left = _bring_up_to_date(place.opened())
    if place.json:
        say_json({"moved": moved, "left": left})
    elif left:
        say(f"Moved {counted(len(moved), 'run')}, and left {len(left):,}:")
        for run_id, reason in left.items():
            say((f"{run_id}: ", "bold"), reason)
    elif place.temporal:
        say(f"Moved {counted(len(moved), 'run')}. None is left, so the old workers can stop.")
    else:
        say("The store is up to date, and this release can read every run in it.")
    return 1 if left else 0


def _bring_up_to_date(store: Store) -> dict[str, str]:
    """Opening a store has brought its tables up to date. This packs its runs, and says why any would not open."""
    problems = {}
    packed = False
    for run in reversed(store.runs()):
        try:
            if trace := store.load(run.run_id):
                trace.journal()
                if isinstance(store, SqliteStore) and store.pack(run.run_id):
                    packed = True
        except SwarmError as error:
            problems[run.run_id] = str(error)
    if isinstance(store, SqlStore):
        store.read_in()
    if packed and isinstance(store, SqliteStore):
        store.shrink()
    return problems
