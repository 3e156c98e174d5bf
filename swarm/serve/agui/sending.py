"""What the user's message at the end of a request is: a new turn, the same one, a retry, a regeneration or an edit.

AG-UI has no word for these. A page only sends its history again, cut where the user went back. A second tab that has
fallen behind sends just the same, so the two are told apart by the state that each sends back: only a page that has
seen the latest turn can have left it out on purpose.
"""

from itertools import takewhile

from swarm.core.run.commands import may_act_again
from swarm.records.callers import digest
from swarm.serve.agui import keys
from swarm.serve.agui.asking import Asking, said_in, text_of
from swarm.serve.agui.keys import Listing
from swarm.serve.agui.turn import Turn
from swarm.serve.attendance import Page
from swarm.serve.callers import Caller
from swarm.serve.refusal import Refusal
from swarm.serve.runs import AT_WORK, Run, Runs
from swarm.sessions.conversation import wrote_at_a_peer
from swarm_contracts import Said


class Sending:
    def __init__(self, runs: Runs, caller: Caller, asking: Asking, listing: Listing, page: Page) -> None:
        self._runs = runs
        self._caller = caller
        self._asking = asking
        self._listing = listing
        self._page = page
        self._request_id = digest(asking.run)
        self._is_current = bool(listing.keys) and asking.latest_turn == listing.keys[-1]

    async def run(self) -> Run | None:
        """The run to tell, or None if the page has nothing to say and only joins."""
        asking = self._asking
        listing = self._listing
        if not asking.last:
            return await self._from_within()
        message = asking.last[-1]
        position = listing.positions.get(message.id)
        if position is None:
            return await self._new()
        key = listing.keys[position]
        if not keys.is_from_a_page(key):  # it came by another protocol, and to the page in a snapshot
            return None
        run = self._runs.stored(listing.turns[position].run_id)
        start = await run.start()
        text = text_of(message)
        # A snapshot gives messages that were queued back as one.
        if start is None or not (keys.has_text(key, asking.thread, text) or start.said.text == text):
            return await self._start(said_in([message]), self._key(), instead_of=position)
        if asking.answers or asking.wait:
            return None
        is_last = position == len(listing.turns) - 1
        if start.request_id == self._request_id or not (is_last or self._is_current):
            return run
        return await self._again(run, start.said, position)

    async def _from_within(self) -> Run | None:
        """assistant-ui shows a turn as several messages, and to regenerate the last it keeps those before."""
        asking = self._asking
        if asking.answers or asking.wait or not (self._is_current and asking.saw_it_end and asking.users):
            return None
        position = self._listing.positions.get(asking.users[-1])
        if position is None or not keys.is_from_a_page(self._listing.keys[position]):
            return None
        run = self._runs.stored(self._listing.turns[position].run_id)
        trace = await run.trace()
        turn = Turn(self._listing.keys[position], self._runs.disclosure)
        for event in trace or ():
            list(turn.see(event))
        if trace is None or asking.final_id not in list(turn.messages)[:-1]:
            return None
        return await self._again(run, trace.start.said, position)

    def _key(self) -> str:
        message = self._asking.last[-1]
        return keys.key_for(self._asking.thread, text_of(message), message.id)

    async def _again(self, run: Run, said: Said, position: int) -> Run:
        turns = self._listing.turns
        if position == len(turns) - 1:
            state = await run.state()
            if state is None or not (state.ended and state.closed):
                return run
            is_latest = all(turn.updated <= turns[-1].updated for turn in turns)
            if turns[-1].state in ("failed", "cancelled") and is_latest and state.start.turn and may_act_again(state):
                self._page.attend(run.id)
                return await self._runs.retry(self._caller, run)
        return await self._start(said, self._listing.keys[position], instead_of=position)

    async def _new(self) -> Run:
        asking = self._asking
        listing = self._listing
        known = set(map(keys.message_id, listing.keys))
        queued = list(takewhile(lambda each: each.id not in known, reversed(asking.last[:-1])))[::-1]
        before = asking.users[: -1 - len(queued)]
        if listing.was_taken_back(asking.users[-1]) or (self._is_current and any(map(listing.was_taken_back, before))):
            raise Refusal(409, "replaced", "That version of the conversation was replaced. Go on from the latest one.")
        instead_of = None
        if self._is_current:
            instead_of = listing.after(max((listing.positions.get(id_, -1) for id_ in before), default=-1))
        said = said_in([*queued, asking.last[-1]])
        return await self._start(said, self._key(), instead_of=instead_of, continues=bool(before))

    async def _start(self, said: Said, key: str, *, instead_of: int | None, continues: bool = True) -> Run:
        asking = self._asking
        if instead_of is not None:
            key = keys.replacing(key, instead_of)
            await self._clear_from(instead_of)
        self._page.attend(self._runs.names.stored(self._caller, key))
        return await self._runs.start(
            self._caller,
            said.text,
            conversation=asking.thread,
            key=key,
            attachments=said.attachments,
            continues=continues,
            turns=self._listing.turns,
            request_id=self._request_id,
            instead_of=None if instead_of is None else self._listing.turns[instead_of].run_id,
        )

    async def _clear_from(self, position: int) -> None:
        """A turn that is taken back does nothing more, and nobody can approve its calls."""
        turns = self._listing.turns[position:]
        for turn in turns:
            trace = await self._runs.stored(turn.run_id).trace()
            if trace and wrote_at_a_peer(trace):
                raise Refusal(409, "cannot_replace", "Another agent may have acted on that. Send a new message.")
        for turn in reversed(turns):
            if turn.state in (*AT_WORK, "waiting"):
                await self._runs.cancel(self._caller, turn.run_id)
