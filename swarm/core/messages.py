"""What a model is sent, and what it sends back."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, json

from swarm_budgets import Usage
from swarm_contracts import Attachment

Purpose = Literal["turn", "intake", "summary", "wrap_up", "complete"]
Stop = Literal["end", "length", "refusal"]


class Call(Struct, frozen=True, omit_defaults=True, gc=False):
    """A tool call. `arguments` is a dict or JSON text; the runtime sets `problem` if it cannot read them."""

    name: str
    arguments: dict[str, Any] | str = {}
    id: str | None = None
    problem: str | None = None


class Native(Struct, frozen=True):
    """A reply in its provider's own form, with reasoning and signatures. It goes back to `origin` alone."""

    origin: str
    data: Any
    reasoning: bool = False  # it holds hidden tokens, which are billed again as input


class Reply(Struct, frozen=True, omit_defaults=True, gc=False):
    """A model's reply. `stop` is "length" if it was cut off, and "refusal" if the provider declined."""

    text: str = ""
    calls: Sequence[Call] = ()
    usage: Usage | None = None
    stop: Stop = "end"
    native: Native | None = None
    model: str | None = None  # the provider's names for the model that answered, and for its response
    id: str | None = None


class Message(Struct, frozen=True, omit_defaults=True, gc=False):
    """One message of a request. A "tool" message is the result of the call `call_id`."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    failed: bool = False
    attachments: tuple[Attachment, ...] = ()
    native: Native | None = None
    stable: int = 0  # how many characters of its text the agent's next briefing is likely to begin with


class ToolSpec(Struct, frozen=True):
    """A tool as a model sees it."""

    name: str
    description: str
    schema: dict[str, Any]


class Request(Struct, frozen=True, gc=False):
    """One model call. `purpose` is "turn" unless the runtime wants something else than the agent's next move.

    `spend_limited` is False where no limit in dollars covers the call, so that a gateway may take a dearer route.
    With a `schema`, the reply's text is to be JSON that fits it. The instructions say so too, so it may be ignored.
    """

    agent: str
    instructions: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    max_output_tokens: int
    purpose: Purpose = "turn"
    spend_limited: bool = True
    schema: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        """Instructions and messages as one string."""
        lines = [self.instructions]
        for message in self.messages:
            lines += [message.text] if message.text else []
            lines += [f"{call.name}({json.encode(call.arguments).decode()})" for call in message.calls]
        return "\n".join(lines)


class CallResult(Struct, frozen=True):
    """What came of one call: the tool's `value` if it is `ok`, and the `text` that a model is told."""

    call: Call
    outcome: str
    text: str
    value: Any = None

    @property
    def ok(self) -> bool:
        """Whether the call did what was asked, now or earlier in the turn."""
        return self.outcome in ("ok", "duplicate")
