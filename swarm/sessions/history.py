"""Starting a conversation from existing chat history."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from swarm.core import limits, prompts, views
from swarm.core.events import Earlier
from swarm.core.messages import Call, Reply
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm.sessions.history_forms import Piece, Returned, Spoken, pieces
from swarm_budgets import SwarmError
from swarm_contracts import Contract, Fact, Said

_WAY_OUT = "Give Chat Completions messages or Responses items, like {'role': 'user', 'content': '...'}."


def earlier(messages: Sequence[Mapping[str, Any]], agent: str) -> Earlier | None:
    """User and assistant text becomes the conversation, and tool results become facts. System messages are left out."""
    if not messages:
        return None
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise SwarmError(f"history= is a {type(messages).__name__}, not a list. {_WAY_OUT}")
    past = _Past(agent)
    for index, entry in enumerate(messages):
        try:
            for piece in pieces(data.plain(entry, limits.MESSAGE_BYTES + 2 * limits.ATTACHMENT_BYTES)):
                past.add(piece)
        except (AttributeError, KeyError, SwarmError, TypeError, ValueError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).removesuffix(".")
            raise SwarmError(f"history[{index}]: {problem}. {_WAY_OUT}") from None
    return past.whole()


class _Past:
    """The conversation so far, all of it credited to one agent."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._said: list[Said] = []
        self._facts_before: list[int] = []
        self._facts: list[Fact] = []
        self._transcript: list[tuple[str | None, bool, str]] = []
        self._calls: dict[str, Call] = {}
        self._unanswered: list[Call] = []

    def add(self, piece: Piece) -> None:
        if isinstance(piece, Spoken):
            self._say(Said(piece.text, None if piece.by_user else self._agent, piece.files))
        elif isinstance(piece, Returned):
            self._observe(self._call_of(piece), piece.text, failed=piece.failed)
            if piece.files:  # a fact holds only data
                self._say(Said("", self._agent, piece.files))
        else:
            call = checked_reply(Reply(calls=[piece])).calls[0]
            self._unanswered.append(call)
            if call.id:
                self._calls[call.id] = call

    def whole(self) -> Earlier:
        # Such a call may have been a write, which an agent who knew nothing of it would make again.
        for call in self._unanswered:
            self._observe(call, prompts.NO_RESULT_KEPT, failed=True)
        contract = Contract(owner=self._agent, messages=self._said, facts=self._facts)
        return Earlier("", contract, transcript=tuple(self._transcript), facts_before=tuple(self._facts_before))

    def _call_of(self, result: Returned) -> Call:
        """By its id or, in the forms that have none, the oldest open call of that name."""
        if result.call_id:
            call = self._calls.get(str(result.call_id))
        else:
            call = next((each for each in self._unanswered if not each.id and result.name in (None, each.name)), None)
        self._unanswered = [each for each in self._unanswered if each is not call]
        return call or Call(str(result.name or "tool"))

    def _say(self, said: Said) -> None:
        self._said.append(said)
        self._facts_before.append(len(self._facts))
        self._transcript.append((None, False, views.said_line(said)))

    def _observe(self, call: Call, text: str, *, failed: bool) -> None:
        scope = call.arguments if isinstance(call.arguments, dict) else {}
        fact = Fact(f"f{len(self._facts) + 1}", call.name, text, "observed", self._agent, scope=scope, failed=failed)
        self._facts.append(fact)
        self._transcript.append((self._agent, False, views.fact_line(fact)))
