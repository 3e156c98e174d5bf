"""What a model was sent and what it replied.

A trace holds no request. Folding renders the messages again, exactly as the run did, and the instructions and tools
stand once in the trace, in the first call that was sent them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from swarm.core import events as ev
from swarm.core import views
from swarm.core.messages import Call, Message, Purpose, Reply
from swarm.core.state.state import State
from swarm.explain.changes import as_json
from swarm_budgets import NOTHING, Spent
from swarm_contracts import Attachment

NOT_RECORDED = (
    "The trace lacks this call's instructions and tools. They are recorded when a first call ends, unless they are too "
    "large, and the first release recorded none. If it made this trace, the messages may be worded otherwise too."
)
_OF_ITS_OWN = "The agent's own code made this request. The trace holds what that code was given, and the reply."
_PURPOSES = {
    "intake": "to read the user's rules",
    "summary": "for a summary",
    "wrap_up": "to word a partial answer",
    "complete": "from code",
}


class Passage(NamedTuple):
    """Lines of text under a title. The page and the terminal show the same passages."""

    title: str
    lines: Sequence[str]


@dataclass(eq=False)
class Exchange:
    """One model call. It has neither `reply` nor `error` while it is in flight."""

    step: int
    model: str
    purpose: Purpose
    max_output: int
    messages: tuple[Message, ...]
    preamble: ev.Preamble | None = None  # None if the trace does not hold it
    reply: Reply | None = None
    error: str | None = None
    charged: Spent = NOTHING

    @property
    def was_held_back(self) -> bool:
        """It was never sent, as when an allowance had no room for it."""
        return self.error is not None and not self.charged.calls

    @property
    def title(self) -> str:
        """Its model, and its purpose unless that is the agent's next move."""
        return f"{self.model} {_PURPOSES.get(self.purpose, '')}".rstrip()


class Exchanges:
    """Collects the calls of a run while it is folded."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[Exchange, object]] = {}
        self._preambles: dict[object, ev.Preamble] = {}
        self._lacking: dict[object, list[Exchange]] = {}  # began before any call with their preamble had ended

    def begin(self, state: State, step: ev.ModelStarted) -> Exchange:
        branch = state.live[step.branch]
        key = views.preamble_key(state, branch, step)
        preamble = self._preambles.get(key)
        if step.prompt:
            preamble = ev.Preamble(step.prompt.instructions if step.prompt.text else _OF_ITS_OWN)
        messages = views.messages_of(state, step)
        exchange = Exchange(step.step, step.model, step.purpose, step.max_output, messages, preamble)
        self._open[step.step] = (exchange, key)
        if preamble is None:
            self._lacking.setdefault(key, []).append(exchange)
        return exchange

    def end(self, event: ev.ModelFinished) -> None:
        exchange, key = self._open.pop(event.step)
        exchange.reply = event.reply
        exchange.error = event.error
        exchange.charged = event.charged
        if event.preamble:
            self._preambles[key] = event.preamble
            for each in (exchange, *self._lacking.pop(key, ())):
                each.preamble = event.preamble


class Told(NamedTuple):
    """A call in words, less what an earlier call of the same hop has shown."""

    exchange: Exchange
    number: int  # within the hop, from 1
    extends: int | None  # the call whose request and reply it begins with
    instructions: list[Passage]
    tools: list[Passage]
    messages: list[Passage]
    reply: list[Passage]

    @property
    def remark(self) -> str:
        """What the request holds beyond these passages."""
        if self.exchange.was_held_back:
            return "This call was never sent."
        if self.extends and self.messages:
            return f"All of call {self.extends}, and then:"
        if self.extends:
            return f"The same as call {self.extends}."
        if self.exchange.preamble is None:
            return NOT_RECORDED
        return ""


def told(exchanges: Sequence[Exchange]) -> Iterator[Told]:
    """The calls of one hop. A request grows at the end, so each later one is told by what it adds."""
    latest: dict[Purpose, tuple[int, Exchange]] = {}
    for number, exchange in enumerate(exchanges, 1):
        reply = list(_reply(exchange))
        if exchange.was_held_back:
            yield Told(exchange, number, None, [], [], [], reply)
            continue
        earlier, before = latest.get(exchange.purpose, (None, None))
        latest[exchange.purpose] = (number, exchange)
        held = _held(before, exchange) if before else 0
        messages = list(_messages(exchange.messages, held))
        if held:
            yield Told(exchange, number, earlier, [], [], messages, reply)
        elif exchange.preamble is None:
            yield Told(exchange, number, None, [], [], messages, reply)
        else:
            instructions = [_passage("instructions", exchange.preamble.instructions)]
            tools = [
                _passage(f"tool {spec.name}", f"{spec.description}\n{as_json(spec.schema)}")
                for spec in exchange.preamble.tools
            ]
            yield Told(exchange, number, None, instructions, tools, messages, reply)


def _held(before: Exchange, exchange: Exchange) -> int:
    """How many of its messages the call before it has shown, counting that call's reply."""
    count = len(before.messages)
    if before.preamble != exchange.preamble or exchange.messages[:count] != before.messages:
        return 0
    if before.reply and len(exchange.messages) > count:
        following = exchange.messages[count]
        if following.role == "assistant" and _words(following) == _words(before.reply):
            return count + 1
    return count


def _passage(title: str, text: str) -> Passage:
    return Passage(title, text.split("\n"))


def _words(message: Message | Reply) -> str:
    return "\n".join(filter(None, (message.text, *map(_call, message.calls))))


def _call(call: Call) -> str:
    """Arguments that could not be read stay as the model wrote them."""
    if isinstance(call.arguments, str):
        return f"{call.name}({call.arguments})"
    return f"{call.name}({as_json(call.arguments)})"


def _messages(messages: Sequence[Message], start: int) -> Iterator[Passage]:
    tools = {call.id: call.name for message in messages for call in message.calls}
    for message in messages[start:]:
        title: str = message.role
        if message.role == "tool":
            title = f"result of {tools.get(message.call_id, 'a tool')}"
        if message.failed:
            title += ", marked as failed"
        yield _passage(title, _words(message))
        yield from map(_file, message.attachments)


def file_name(file: Attachment) -> str:
    return f"{file.name or 'unnamed'} ({file.media_type}, {len(file.data):,} bytes)"


def _file(file: Attachment) -> Passage:
    title = f"attached: {file_name(file)}"
    if file.media_type.startswith("text/"):
        return _passage(title, file.data.decode(errors="replace"))
    return Passage(title, ())


def _reply(exchange: Exchange) -> Iterator[Passage]:
    reply = exchange.reply
    if reply is None:
        yield _passage("no reply", exchange.error or "The call has not ended.")
        return
    if reply.native and reply.native.reasoning:
        yield _passage("reply with its reasoning, in the provider's form", as_json(reply.native.data))
    titles = {"end": "reply", "length": f"reply, cut off at {exchange.max_output:,} tokens", "refusal": "refusal"}
    yield _passage(titles[reply.stop], _words(reply))
