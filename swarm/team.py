"""A team of agents, and the ways to run it."""

import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Generic, Self, TypeVar, Unpack, overload

from typing_extensions import TypeForm

from swarm.building import modes
from swarm.building.compiled import CompiledTeam
from swarm.calling.blocking import run_blocking
from swarm.core.events import Event
from swarm.core.run.commands import Command, UndoRun, check_owner
from swarm.definitions.context import NOT_GIVEN
from swarm.definitions.model import Models
from swarm.definitions.settings import TeamSettings
from swarm.definitions.tools import Tool
from swarm.engine.showing import OnEvent, Watcher
from swarm.engine.storage import Storage, call
from swarm.models import resolve
from swarm.records.run import Output, Result, Trace
from swarm.sessions import interrupted, queries, records
from swarm.sessions.options import Decision, RunOptions, check_id, resumption, retrial
from swarm.sessions.queries import Filters
from swarm.sessions.records import Conversation
from swarm.sessions.session import Session
from swarm.stores import Balance, Store, StoredConversation, StoredRun, open_store
from swarm.stores.finding import By, Costs, Erased, FoundRun, Order
from swarm.stream import Begin, Stream
from swarm_budgets import Allowance, Cap, SwarmError
from swarm_contracts import Constraint

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Swarm(TeamSettings, Generic[Output]):
    """Agents and the routes between them. It is immutable, and serves any number of runs at once.

    The first agent takes new runs. docs/api.md describes each field.
    """

    # Declared again, to give results their type. With `| None`, mypy would not read `output=A | B` as a type.
    output: TypeForm[Output] = field(default=NOT_GIVEN, kw_only=True)
    store: Store | str | os.PathLike[str] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.compiled  # a mistake raises here, not in the first run

    # Running.

    async def run(self, text: str, **options: Unpack[RunOptions]) -> Result[Output]:
        """Run the team on a user's message. Whatever models, tools and networks do, it returns a `Result`."""
        watcher = Watcher(on_event=options.get("on_event"))
        return await (await self._session.prepare(text, options))(watcher)

    def run_sync(self, text: str, **options: Unpack[RunOptions]) -> Result[Output]:
        """`run` for code that is not async. It works inside a notebook too."""
        return run_blocking(lambda: self.run(text, **options))

    def stream(self, text: str, **options: Unpack[RunOptions]) -> Stream[Output]:
        """`async with team.stream(text) as run`: iterate `run` for events, then read `run.result`."""
        return Stream(partial(self._session.prepare, text, options), options.get("on_event"))

    async def resume(
        self,
        run: str | Result,
        decisions: Mapping[str, Decision] | None = None,
        *,
        by: str | None = None,
        constraints: Sequence[Constraint] = (),
        settled: Mapping[str, bool] | None = None,
        on_event: OnEvent | None = None,
    ) -> Result[Output]:
        """Go on with a stored run, or with a result, after these `decisions` and findings about unknown writes."""
        asked = resumption(self.compiled, decisions, by, constraints, settled)
        return await self._session.command(run, asked, Watcher(on_event=on_event))

    def resume_sync(
        self,
        run: str | Result,
        decisions: Mapping[str, Decision] | None = None,
        *,
        by: str | None = None,
        constraints: Sequence[Constraint] = (),
        settled: Mapping[str, bool] | None = None,
        on_event: OnEvent | None = None,
    ) -> Result[Output]:
        """`resume` for code that is not async."""
        return run_blocking(
            lambda: self.resume(run, decisions, by=by, constraints=constraints, settled=settled, on_event=on_event)
        )

    def stream_resume(
        self,
        run: str | Result,
        decisions: Mapping[str, Decision] | None = None,
        *,
        by: str | None = None,
        constraints: Sequence[Constraint] = (),
        settled: Mapping[str, bool] | None = None,
    ) -> Stream[Output]:
        """`resume`, with the new events as `stream` yields them."""
        return self._streamed(run, resumption(self.compiled, decisions, by, constraints, settled))

    async def retry(
        self,
        run: str | Result,
        budget: Cap | None = None,
        *,
        allowances: Sequence[Allowance] | None = None,
        on_event: OnEvent | None = None,
    ) -> Result[Output]:
        """Go on with a failed, cancelled or partial run. `budget` changes only the limits that it names."""
        return await self._session.command(run, retrial(budget, allowances), Watcher(on_event=on_event))

    def retry_sync(
        self,
        run: str | Result,
        budget: Cap | None = None,
        *,
        allowances: Sequence[Allowance] | None = None,
        on_event: OnEvent | None = None,
    ) -> Result[Output]:
        """`retry` for code that is not async."""
        return run_blocking(lambda: self.retry(run, budget, allowances=allowances, on_event=on_event))

    def stream_retry(
        self, run: str | Result, budget: Cap | None = None, *, allowances: Sequence[Allowance] | None = None
    ) -> Stream[Output]:
        """`retry`, with the new events as `stream` yields them."""
        return self._streamed(run, retrial(budget, allowances))

    def _streamed(self, run: str | Result, asked: Command) -> Stream[Output]:
        async def checked() -> Begin:
            return partial(self._session.command, run, asked)

        return Stream(checked)

    async def undo(self, run: str | Result) -> Result[Output]:
        """Compensate an ended run's confirmed writes, last first. The gaps name what could not be undone."""
        return await self._session.command(run, UndoRun())

    def undo_sync(self, run: str | Result) -> Result[Output]:
        """`undo` for code that is not async."""
        return run_blocking(lambda: self.undo(run))

    async def cancel(self, run_id: str) -> Result[Output]:
        """Cancel a stored run, wherever it is being driven."""
        return await self._session.cancel(run_id)

    async def drain(self) -> None:
        """For a shutdown: let writes in flight finish, and leave this team's stored runs to be resumed."""
        await self.storage.at_work.drain()

    async def resume_interrupted(self, *, concurrency: int = 16) -> list[Result[Output]]:
        """Finish this team's runs that a shutdown or a crash has left. Several processes may call it at once."""
        results, _ = await interrupted.resume_all(self.compiled, self.storage, concurrency)
        return results

    # What it has stored.

    async def stored_runs(self, state: str | None = None, limit: int | None = None) -> list[StoredRun]:
        """Its runs in its store, newest first."""
        store = self.storage.in_use
        if store is None:
            return []
        return await call(lambda: records.own_rows(partial(store.runs, state), self.name, limit))

    async def find_runs(
        self, *, order: Order = "newest", limit: int | None = 50, offset: int = 0, **filters: Unpack[Filters]
    ) -> list[FoundRun]:
        """A page of its stored runs, each with its caller, its cost, and why it did not complete."""
        return await call(lambda: queries.find(self.storage.catalogue, self.name, filters, order, limit, offset))

    async def costs(self, by: By = "agent", *, limit: int | None = None, **filters: Unpack[Filters]) -> Costs:
        """What its stored runs have spent, by agent, caller, team, model, day or status, with a total."""
        return await call(lambda: queries.costs(self.storage.catalogue, self.name, filters, by, limit))

    async def erase(self, caller: str, *, allowances: Sequence[str] = ()) -> Erased:
        """Delete a caller's conversations, runs, files and own allowances. Raises `RunBusy` while a run is at work."""
        return await call(lambda: records.erase(self.storage, caller, self.name, allowances))

    async def trace(self, run_id: str) -> Trace | None:
        """A stored run's events so far."""
        trace = await self.storage.load(run_id)
        if trace:
            check_owner(trace.start, self.name)
        return trace

    def follow(self, run_id: str, since: int = 0) -> AsyncIterator[Event]:
        """A stored run's events from a position on, from any process, until the run rests or is interrupted."""
        return records.follow(self.storage.shared, run_id, since, self.name)

    async def conversations(
        self, prefix: str = "", limit: int | None = None, *, caller: str | None = None
    ) -> list[StoredConversation]:
        """Those of a caller, or whose ids begin with `prefix`, newest first."""
        if prefix != "":
            check_id("prefix", prefix)
        if limit is not None and type(limit) is not int:
            raise SwarmError(f"limit={limit!r}: give a whole number, or None for all.")
        if caller is not None:
            return (await call(lambda: records.conversations_of(self.storage, caller, self.name, prefix)))[:limit]
        return await call(
            lambda: records.own_rows(partial(self.storage.shared.conversations, prefix), self.name, limit)
        )

    async def conversation(self, id: str) -> Conversation | None:
        """One conversation, with its messages and what it waits for."""
        await self._check_conversation(id)
        return await call(lambda: records.read_conversation(self.storage.shared, id))

    async def delete_conversation(self, id: str) -> int:
        """Delete all its runs and files, and return how many runs. Raises `RunBusy` while one is at work."""
        await self._check_conversation(id)
        return await call(lambda: self.storage.shared.delete_conversation(id))

    async def _check_conversation(self, id: str) -> None:
        check_id("conversation", id)
        await call(lambda: records.check_conversation(self.storage.shared, id, self.name))

    async def allowances(self) -> list[Balance]:
        """What each allowance has used, holds and has left in its current period."""
        return await call(lambda: self.storage.shared.balances(time.time()))

    # Other teams from this one.

    @overload
    def replace(self, *, output: TypeForm[T], **changes: Any) -> "Swarm[T]": ...
    @overload
    def replace(self, *, output: object, **changes: Any) -> "Swarm[Any]": ...
    @overload
    def replace(self, **changes: Any) -> Self: ...
    def replace(self, **changes: Any) -> "Swarm[Any]":
        """A team like this one, with other settings."""
        return replace(self, **changes)

    def supervised(self, *, model: Models | None = None, instructions: str = "") -> Self:
        """The same agents under a supervisor, which uses `model` or the team's."""
        return replace(self, **modes.supervised(self.compiled, model, instructions))

    def single(self, *, model: Models | None = None) -> Self:
        """One agent with all the tools and instructions."""
        return replace(self, **modes.single(self.compiled, model))

    def as_tool(self, name: str | None = None, description: str = "", *, cap: Cap | None = None) -> Tool:
        """This team as another's tool. It spends from the outer run's budget, and obeys its constraints."""
        alone = self.replace(store=None)

        def run_alone(request: str) -> str:
            return alone.run_sync(request).answer

        return modes.nested(self.compiled, name or self.name, description, cap or Cap(), run_alone)

    # What follows from the fields.

    @cached_property
    def compiled(self) -> CompiledTeam:
        """The team as engines take it."""
        return CompiledTeam(self, resolve)

    @cached_property
    def storage(self) -> Storage:
        """Its store, or else its memory."""
        return Storage(open_store(self.store))

    @cached_property
    def _session(self) -> Session:
        return Session(self.compiled, self.storage)

    def __repr__(self) -> str:
        return f"Swarm({self.name!r}, agents={list(self.compiled.members)})"
