"""The routes of AG-UI. What a request asks is done before its response begins, so a refusal has an HTTP status."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence

from ag_ui import core as ui
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from swarm.core.run.commands import FOLLOW
from swarm.core.views import has_expired
from swarm.serve.agui import asking as requests
from swarm.serve.agui.asking import Asking
from swarm.serve.agui.keys import Listing
from swarm.serve.agui.sending import Sending
from swarm.serve.agui.thread import SNAPSHOT_TURNS, Thread
from swarm.serve.attendance import Page, is_unattended
from swarm.serve.callers import Caller
from swarm.serve.gate import caller_of
from swarm.serve.refusal import as_refusal, not_found
from swarm.serve.runs import AT_WORK, Run, Runs
from swarm.serve.sse import encoded, event_stream
from swarm.sessions.options import Decision
from swarm.stores import StoredRun

LISTED_THREADS = 100
PEER_WAIT_SECONDS = 5.0  # so that a page which asks in a loop does not have a remote peer asked as often
WAIT_SECONDS = 50.0  # for someone else's decision; bounded, since an open stream holds up a server's shutdown


def routes(runs: Runs) -> list[Route]:
    async def threads(request: Request) -> Response:
        prefix = runs.names.prefix_of(caller_of(request))
        listed = [
            {"threadId": runs.names.key(each.id), "text": each.text, "turns": each.turns, "updated": each.updated}
            for each in await runs.team.conversations(prefix=prefix, limit=LISTED_THREADS)
        ]
        return JSONResponse(listed, headers={"Cache-Control": "no-store"})

    async def delete(request: Request) -> Response:
        await runs.delete(caller_of(request), request.path_params["thread"])
        return Response(status_code=204)

    return [
        Route("/ag-ui", _Endpoint(runs), methods=["POST"]),
        Route("/ag-ui/threads", threads),
        Route("/ag-ui/threads/{thread:path}", delete, methods=["DELETE"]),
    ]


class _Endpoint:
    """It is an ASGI app so that it hears of a closed connection at once, even before its response has begun."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        asking = requests.read(await Request(scope, receive).body())
        async with self._runs.attendance.page(receive) as page:
            exchange = _Exchange(self._runs, caller_of(scope), asking, page)
            await exchange.carry_out()
            await event_stream(exchange.lines(), self._runs.settings.limits.stream_seconds)(scope, page.receive, send)


class _Exchange:
    """One request, and its response."""

    def __init__(self, runs: Runs, caller: Caller, asking: Asking, page: Page) -> None:
        self._page = page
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
                    await self._runs.cancel(self._caller, turn.run_id)
            if stopped := await self._stopped_short():  # no page that joins may take it up now
                await self._runs.session.rule(stopped.id, FOLLOW)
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
        unanswered = [each for each in state.pending() if each.id in answers and each.id not in decisions]
        has_lapsed = False
        for pending in unanswered:
            if has_expired(pending, time.time()):
                has_lapsed = True
            elif await runs.may_approve(self._caller, pending):
                decisions[pending.id] = False
        # Only resuming finds out whether someone at a remote peer has decided.
        must_ask_peer = any(pending.elsewhere for pending in unanswered)
        if must_ask_peer and self._asking.wait and not decisions:
            await asyncio.sleep(PEER_WAIT_SECONDS)
        if decisions or has_lapsed or must_ask_peer:
            self._page.attend(run.id)
            self._to_tell[run.id] = await runs.decide(self._caller, run, decisions)

    async def _start(self) -> None:
        listing = Listing(self._turns, self._runs.names)
        if sent := await Sending(self._runs, self._caller, self._asking, listing, self._page).run():
            self._to_tell[sent.id] = sent
            is_new = all(turn.run_id != sent.id for turn in self._turns)
            self._is_in_step = is_new and self._has_seen_all(listing.with_new(self._runs.names.key(sent.id)))

    def _has_seen_all(self, before: Sequence[str]) -> bool:
        """Reading a whole thread back for each message would make long ones slow, so this goes by its listing."""
        turns = self._turns
        if self._asking.answers or any(turn.state in AT_WORK for turn in turns):
            return False
        if any(turn.updated > turns[-1].updated for turn in turns):  # one was approved after the last had ended
            return False
        ids = before[-SNAPSHOT_TURNS:]
        return list(self._asking.users[:-1][-SNAPSHOT_TURNS:]) == ids

    async def _stopped_short(self) -> Run | None:
        """The thread's last turn, if it stopped before a write because its page had gone."""
        turns = await self._runs.turns(self._caller, self._asking.thread)
        if not turns or turns[-1].state != "cancelled" or any(turn.updated > turns[-1].updated for turn in turns):
            return None
        run = self._runs.stored(turns[-1].run_id)
        state = await run.state()
        return run if state and is_unattended(state) and not state.followed else None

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

    async def _latest_key(self, told: Sequence[Run]) -> str | None:
        """That of the thread's last turn. A page that is in step has just begun it."""
        if self._is_in_step:
            return self._runs.names.key(told[-1].id)
        turns = await self._runs.turns(self._caller, self._asking.thread)
        return self._runs.names.key(turns[-1].run_id) if turns else None

    async def lines(self) -> AsyncIterator[bytes]:
        asking = self._asking
        yield _line(ui.RunStartedEvent(thread_id=asking.thread, run_id=asking.run))
        try:
            told = list(self._to_tell.values()) or await self._joined()
            for run in told:
                self._page.attend(run.id)
            thread = Thread(self._runs, self._caller, asking, await self._latest_key(told))
            for run in told:
                async for event in thread.tell(run, snapshot=not self._is_in_step):
                    yield _line(event)
            # That may have been before this page came, or at a replica which could not see it.
            while thread.was_cancelled and self._page.is_there and (stopped := await self._stopped_short()):
                self._page.attend(stopped.id)
                async for event in thread.tell(await self._runs.retry(self._caller, stopped), snapshot=True):
                    yield _line(event)
            yield _line(await thread.end(joined=not self._to_tell))
        except Exception as error:
            refusal = as_refusal(error)
            yield _line(ui.RunErrorEvent(code=refusal.code, message=str(refusal)))


def _line(event: ui.BaseEvent) -> bytes:
    return encoded(event.model_dump_json(by_alias=True))
