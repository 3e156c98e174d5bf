"""The console's routes. The gate lets only operators reach them, and they show every caller's runs, whole."""

import asyncio
from typing import Any, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from swarm.core import prompts
from swarm.core.events import RunStarted
from swarm.core.loop import fold
from swarm.definitions.guards import Deny
from swarm.engine.storage import call
from swarm.records.callers import caller_of as whose
from swarm.records.callers import digest
from swarm.records.run import Trace
from swarm.serve.callers import Caller
from swarm.serve.console import costs, panels
from swarm.serve.console.address import Address
from swarm.serve.console.page import page
from swarm.serve.gate import CONSOLE, caller_of
from swarm.serve.refusal import invalid, not_found
from swarm.serve.runs import AT_WORK, Run, Runs
from swarm.sessions.options import Decision
from swarm.stores import StoredRun
from swarm.stores.finding import Order
from swarm_contracts import Constraint

T = TypeVar("T")

PAGES = (CONSOLE, f"{CONSOLE}/")
LISTED_RUNS = 50  # on a page
COST_ROWS = 8
COSTLIEST_RUNS = 5
SHOWN_TURNS = 200


class _Say(msgspec.Struct):
    conversation: str
    key: str
    text: str


class _Decide(msgspec.Struct):
    run: str
    id: str
    answer: bool | str
    reason: str = ""


class _Settle(msgspec.Struct):
    run: str
    key: str
    happened: bool


class _Which(msgspec.Struct):
    run: str


def routes(runs: Runs) -> list[Route]:
    console = _Console(runs)
    return [
        *(Route(path, page) for path in PAGES),
        Route(f"{CONSOLE}/runs", console.listing),
        Route(f"{CONSOLE}/costs", console.costs),
        Route(f"{CONSOLE}/view", console.view),
        Route(f"{CONSOLE}/say", console.say, methods=["POST"]),
        Route(f"{CONSOLE}/decide", console.decide, methods=["POST"]),
        Route(f"{CONSOLE}/settle", console.settle, methods=["POST"]),
        Route(f"{CONSOLE}/resume", console.resume, methods=["POST"]),
        Route(f"{CONSOLE}/cancel", console.cancel, methods=["POST"]),
    ]


class _Console:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._team = runs.team
        self._rules: list[Constraint] = []
        writes = (*runs.team.compiled.effects, *runs.team.compiled.roster.undeclared_tools())
        if runs.settings.authenticate and writes:  # no customer's rules bind what an operator writes here
            self._rules.append(Constraint(prompts.ASK_IN_CONSOLE, writes, unless_approved=True))

    async def listing(self, request: Request) -> Response:
        """The side of the page: the runs that need a person, and unless it asks for `only` those, a page of runs."""
        parameters = request.query_params
        selected = parameters.get("run")
        address = Address.of(parameters)
        waiting = await self._team.find_runs(needs_person=True, limit=LISTED_RUNS + 1)
        more = Address({}).link(needs_person="1") if waiting[LISTED_RUNS:] else None
        drawn = {"waiting": panels.waiting(waiting[:LISTED_RUNS], selected, more), "chips": address.chips()}
        if "only" not in parameters:
            number = max(1, _number(request, "page"))
            order: Order = "cost" if parameters.get("order") == "cost" else "newest"
            found = await self._team.find_runs(
                order=order, limit=LISTED_RUNS + 1, offset=(number - 1) * LISTED_RUNS, **address.filters
            )
            before = address.link(page=str(number - 1), run=selected) if number > 1 else None
            after = address.link(page=str(number + 1), run=selected) if found[LISTED_RUNS:] else None
            drawn["runs"] = panels.listing(found[:LISTED_RUNS], selected)
            drawn["pager"] = panels.pager(number, before, after)
        notice = self._notice(caller_of(request))
        return _json(team=self._team.name, notice=notice, examples=list(self._runs.settings.examples), panels=drawn)

    async def costs(self, request: Request) -> Response:
        """A table whose subject has been chosen would have one row, and is left out."""
        address = Address.of(request.query_params)
        filters = address.filters
        tables = {}
        for by in costs.TABLES:
            if by not in filters:
                shown = _number(request, "rows") if request.query_params.get("all") == by else 0
                tables[by] = await self._team.costs(by, limit=max(COST_ROWS, 10 * shown), **filters)
        days = await self._team.costs("day", **filters)
        costliest = await self._team.find_runs(order="cost", limit=COSTLIEST_RUNS, **filters)
        return _json(panels={"figures": costs.page(days, tables, costliest, address), "narrowed": address.chips()})

    def _notice(self, caller: Caller) -> str:
        if self._runs.settings.authenticate is None:
            return "The tools are real."
        return f"You write as {caller.name}, under no customer's rules. The tools are real, so each write asks first."

    async def view(self, request: Request) -> Response:
        """A run, in its conversation. If the page has `seen` this version, it is sent nothing else.

        Nor is it sent a completed turn that it `has`, so a long conversation is read once.
        """
        caller = caller_of(request)
        run_id = _asked(request, "run") or ""
        conversation, whole = await self._conversation_of(run_id, _asked(request, "conversation"))
        at = [turn.run_id for turn in whole].index(run_id)
        first = max(0, min(at - SHOWN_TURNS // 2, len(whole) - SHOWN_TURNS))
        turns = whole[first : first + SHOWN_TURNS]
        drafts = [self._draft(turn.run_id) for turn in turns]
        version = digest(run_id, repr(turns), str(len(whole)), *drafts)
        is_at_work = any(turn.state in AT_WORK for turn in turns)
        if version == request.query_params.get("seen"):
            return _json(version=version, atWork=is_at_work)
        shown: list[tuple[str, str | None]] = []
        drawn = {}
        expiries: list[float] = []
        has = request.query_params.get("has", "").split(".")
        whose_run = None
        for turn, draft in zip(turns, drafts, strict=True):
            is_selected = turn.run_id == run_id
            name = digest(repr(turn))[:10] if turn.state == "completed" and not is_selected else ""
            if name and name in has:
                shown.append((name, None))
                continue
            trace = await self._team.trace(turn.run_id)
            read = await self._turn(caller, turn, trace, draft, is_last=turn is whole[-1])
            expiries += read.seconds_to_expire()
            shown.append((name, panels.turn(read, is_selected=is_selected)))
            if trace and is_selected:  # a long run takes a while to draw, and other streams must not wait for that
                drawn = await asyncio.to_thread(panels.run, trace, running=turn.state != "interrupted")
                whose_run = whose(trace.start)
        if earlier := whole[:first]:
            shown.insert(0, ("", panels.more_turns(len(earlier), "earlier", earlier[-1].run_id)))
        if later := whole[first + SHOWN_TURNS :]:
            shown.append(("", panels.more_turns(len(later), "later", later[0].run_id)))
        names = self._runs.names
        is_own = conversation is not None and conversation.startswith(names.prefix_of(caller))
        return _json(
            version=version,
            atWork=is_at_work,
            conversation=conversation,
            key=names.key(conversation) if conversation and is_own else None,
            caller=whose_run or names.caller(run_id),
            latest=whole[-1].run_id,
            turns=shown,
            expiresIn=min(expiries, default=None),
            panels=drawn,
        )

    async def _conversation_of(self, run_id: str, conversation: str | None) -> tuple[str | None, list[StoredRun]]:
        """A run's conversation. If the page knows the conversation, no trace is read to learn that nothing is new."""
        turns = await self._runs.stored_turns(conversation) if conversation else ()
        if all(turn.run_id != run_id or turn.team != self._team.name for turn in turns):
            conversation = (await self._start_of(run_id)).conversation
            turns = await self._runs.stored_turns(conversation) if conversation else ()
        if all(turn.run_id != run_id for turn in turns):
            return None, [await self._alone(run_id)]
        return conversation, list(turns)

    async def _alone(self, run_id: str) -> StoredRun:
        """The row of a run that is in no conversation."""
        events, state = await call(lambda: self._team.storage.shared.events_since(run_id, 0))
        if state is None:
            raise not_found()
        return StoredRun(run_id, self._team.name, "", state, events[-1].at)

    def _draft(self, run_id: str) -> str:
        feed = self._runs.driver.feed(run_id)
        return feed.draft() if feed else ""

    async def _turn(
        self, caller: Caller, stored: StoredRun, trace: Trace | None, draft: str, *, is_last: bool
    ) -> panels.Turn:
        state = fold(trace) if trace else None
        waiting = state.pending() if state else []
        decidable = [pending.id for pending in waiting if await self._runs.may_approve(caller, pending)]
        return panels.Turn(stored, state, draft, frozenset(decidable), is_last)

    async def _start_of(self, run_id: str) -> RunStarted:
        """That of a run of this team, even if it is still queued. Another team may keep runs in the same store."""
        if not run_id.isprintable():
            raise not_found()
        start = await self._runs.stored(run_id).start()
        if start is None or start.roster.name != self._team.name:
            raise not_found()
        return start

    async def _run(self, run_id: str) -> Run:
        await self._start_of(run_id)
        return self._runs.stored(run_id)

    async def say(self, request: Request) -> Response:
        """An operator talks only in conversations of their own, and never in a customer's name."""
        caller = caller_of(request)
        asked = await _read(request, _Say)
        run = await self._runs.start(
            caller, asked.text, conversation=asked.conversation, key=asked.key, constraints=self._rules
        )
        return _json(run=run.id, conversation=self._runs.names.stored(caller, asked.conversation))

    async def decide(self, request: Request) -> Response:
        asked = await _read(request, _Decide)
        decision: Decision = asked.answer
        if asked.answer is False and asked.reason.strip():
            decision = Deny(asked.reason)
        await self._runs.decide(caller_of(request), await self._run(asked.run), {asked.id: decision})
        return _json()

    async def settle(self, request: Request) -> Response:
        asked = await _read(request, _Settle)
        await self._runs.settle(caller_of(request), await self._run(asked.run), asked.key, happened=asked.happened)
        return _json()

    async def resume(self, request: Request) -> Response:
        run = await self._run((await _read(request, _Which)).run)
        await self._runs.decide(caller_of(request), run, {})
        return _json()

    async def cancel(self, request: Request) -> Response:
        run = await self._run((await _read(request, _Which)).run)
        await self._runs.cancel(caller_of(request), run.id)
        return _json()


def _asked(request: Request, name: str) -> str | None:
    value = request.query_params.get(name)
    if value and not value.isprintable():
        raise not_found()
    return value or None


def _number(request: Request, name: str) -> int:
    given = request.query_params.get(name, "")
    return int(given) if given.isdecimal() and len(given) < 10 else 0


async def _read(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.body(), type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        raise invalid("The console did not send this. Reload the page.") from None


def _json(**fields: Any) -> Response:
    return JSONResponse(fields, headers={"Cache-Control": "no-store"})
