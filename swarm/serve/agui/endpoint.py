"""The routes of AG-UI. What a request asks is done before its response begins, so a refusal has an HTTP status."""

import time
from collections.abc import AsyncIterator, Mapping, Sequence

from ag_ui import core as ui
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from swarm.core.approvals import has_expired
from swarm.engine.arguments import Decision
from swarm.serve.agui import asking as requests
from swarm.serve.agui.asking import Asking, message_id
from swarm.serve.agui.thread import SNAPSHOT_TURNS, Thread
from swarm.serve.callers import Caller
from swarm.serve.gate import caller_of
from swarm.serve.refusal import as_refusal, not_found
from swarm.serve.runs import AT_WORK, Run, Runs
from swarm.serve.sse import event_stream
from swarm.stores import StoredRun

LISTED_THREADS = 100
WAIT_SECONDS = 50.0  # for someone else's decision; bounded, since an open stream holds up a server's shutdown


def routes(runs: Runs) -> list[Route]:
    async def run(request: Request) -> Response:
        exchange = _Exchange(runs, caller_of(request), requests.read(await request.body()))
        await exchange.carry_out()
        return event_stream(exchange.lines())

    async def threads(request: Request) -> Response:
        prefix = runs.names.prefix_of(caller_of(request))
        listed = [
            {"threadId": runs.names.key(each.id), "text": each.text, "turns": each.turns, "updated": each.updated}
            for each in await runs.team.conversations(prefix=prefix, limit=LISTED_THREADS)
        ]
        return JSONResponse(listed, headers={"Cache-Control": "no-store"})

    return [Route("/ag-ui", run, methods=["POST"]), Route("/ag-ui/threads", threads)]


class _Exchange:
    """One request, and its response."""

    def __init__(self, runs: Runs, caller: Caller, asking: Asking) -> None:
        self._runs = runs
        self._caller = caller
        self._asking = asking
        self._turns: Sequence[StoredRun] = ()  # of the thread, before this request
        self._to_tell: dict[str, Run] = {}
        self._is_in_step = False  # the client has all the messages that the server has

    async def carry_out(self) -> None:
        asking = self._asking
        self._turns = await self._runs.turns(self._caller, asking.thread)
        if asking.cancel:
            for turn in reversed(self._turns):  # last first, so that no queued turn begins meanwhile
                if turn.state in (*AT_WORK, "waiting"):
                    await self._runs.stored(turn.run_id).cancel()
            return
        for key, answers in asking.answers.items():
            await self._answer(key, answers)
        await self._start()

    async def _answer(self, key: str, answers: Mapping[str, Decision | None]) -> None:
        """To leave an interrupt unanswered denies it if the decision is the caller's. Otherwise it stays open."""
        runs = self._runs
        run = await runs.find(self._caller, key)
        state = await run.state()
        if state is None or all(turn.run_id != run.id for turn in self._turns):
            raise not_found()
        decisions = {id_: answer for id_, answer in answers.items() if answer is not None}
        has_lapsed = False
        for pending in state.pending():
            if pending.id in answers and pending.id not in decisions:
                if has_expired(pending, time.time()):
                    has_lapsed = True
                elif await runs.may_approve(self._caller, pending):
                    decisions[pending.id] = False
        if decisions or has_lapsed:
            self._to_tell[run.id] = await runs.decide(self._caller, run, decisions)

    async def _start(self) -> None:
        asking = self._asking
        keys = [self._runs.names.key(turn.run_id) for turn in self._turns]
        if asking.said is None or asking.said_id in keys:  # the latter came by another protocol, and in a snapshot
            return
        if asking.key in keys and (asking.answers or asking.wait):
            return
        run = await self._runs.start(
            self._caller,
            asking.said.text,
            conversation=asking.thread,
            key=asking.key,
            attachments=asking.said.attachments,
        )
        self._to_tell[run.id] = run
        is_settled = not asking.answers and all(turn.state not in AT_WORK for turn in self._turns)
        has_all = asking.held.issuperset(map(message_id, keys[-SNAPSHOT_TURNS:]))
        self._is_in_step = is_settled and has_all and asking.key not in keys

    async def _joined(self) -> list[Run]:
        """The runs that a page with nothing new to say is told: those at work, or else the last."""
        runs = self._runs
        asking = self._asking
        turns = await runs.turns(self._caller, asking.thread)
        if asking.wait and all(turn.state not in AT_WORK for turn in turns):
            waiting = [runs.stored(turn.run_id) for turn in turns if turn.state == "waiting"]
            if decided := await runs.first_decided(waiting, WAIT_SECONDS):
                return [decided]
        chosen = [turn for turn in turns if turn.state in AT_WORK] or turns[-1:]
        return [runs.stored(turn.run_id) for turn in chosen]

    async def lines(self) -> AsyncIterator[str]:
        asking = self._asking
        yield _line(ui.RunStartedEvent(thread_id=asking.thread, run_id=asking.run))
        thread = Thread(self._runs, self._runs.disclosure, self._caller, asking)
        try:
            for run in list(self._to_tell.values()) or await self._joined():
                async for event in thread.tell(run, snapshot=not self._is_in_step):
                    yield _line(event)
            yield _line(await thread.end(joined=not self._to_tell))
        except Exception as error:
            refusal = as_refusal(error)
            yield _line(ui.RunErrorEvent(code=refusal.code, message=str(refusal)))


def _line(event: ui.BaseEvent) -> str:
    return event.model_dump_json(by_alias=True)
