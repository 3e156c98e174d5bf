"""An adopted agent's stay in control."""

import base64
from collections.abc import Callable, Collection
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from swarm.adapters import changed_deps
from swarm.adapters.parts import ForeignModel
from swarm.core.messages import Call, CallResult, Reply
from swarm.definitions.context import Context, Send
from swarm.definitions.model import Model, OnText
from swarm.errors import ModelError
from swarm.models.failures import cut_short
from swarm.models.files import as_text
from swarm.models.hosted import HostedModel
from swarm.records import data


class Stay:
    """What the framework's loop is to be given, and the two things that it must do through the runtime.

    `instructions` go beside the agent's own. `text` and `files`, which are images and PDFs, are the user's message.
    `tools` are offered beside the agent's own.
    """

    def __init__(
        self, ctx: Context, its_own: Collection[str], borrow: Callable[[ForeignModel], Model], checks_answers: bool
    ) -> None:
        assert ctx.request
        attachments = [file for message in ctx.request.messages for file in message.attachments]
        self.ctx = ctx
        self.instructions = ctx.request.instructions
        texts = (*(message.text for message in ctx.request.messages), *map(as_text, attachments))
        self.text = "\n".join(filter(None, texts))
        self.files = [file for file in attachments if not file.media_type.startswith("text/")]
        withheld = {*its_own, "finish"} if checks_answers else its_own
        self.tools = [spec for spec in ctx.request.tools if spec.name not in withheld]
        self.latest: Reply | ModelError | None = None  # what came of its last model call
        self._borrow = borrow
        self._speaks = not checks_answers
        self._streams = True
        changed_deps.restore(ctx)

    async def call(self, name: str, arguments: dict[str, Any] | str, id: str | None = None) -> CallResult:
        """In place of running any tool. Give the framework the result's `text`."""
        result = await self.ctx.call(Call(name, arguments, id))
        changed_deps.restore(self.ctx)  # for its instructions and hooks
        return result

    async def model_call(self, model: ForeignModel, request: object, send: Send) -> Reply:
        """As `ctx.model_call`. Give the framework the reply's `native.data`, or without one its text and calls.

        `send` is not called when a run is resumed, so nothing else may come out of it.
        """
        ours = self._borrow(model)

        async def attempt(cap: int, on_text: OnText | None) -> Reply:
            if not (self._streams and (model.client or model.kind == "provider")):  # another may have no way to
                on_text = None
            reply = await _classified(ours, send, cap, on_text)
            if not (reply.usage and reply.usage.input_tokens):  # frameworks report none as zero
                if on_text:  # and some take a stream that broke off for a whole reply, which this may be
                    self._streams = False
                    raise cut_short()
                return replace(reply, usage=None)
            if reply.usage.output_tokens >= cap and reply.stop == "end":  # some hide why it ended
                return replace(reply, stop="length")
            return reply

        try:
            reply = await self.ctx.model_call(attempt, self._without_files(request), ours, speaks=self._speaks)
        except ModelError as error:
            self.latest = error
            raise
        self.latest = reply
        return reply

    def _without_files(self, request: object) -> object:
        """A file is reserved by its `tokens`, since its bytes say nothing of its cost."""
        if not self.files:
            return request
        wire = data.encoded(request)
        for file in self.files:
            wire = wire.replace(base64.b64encode(file.data), b"")
        return Raw(wire)


async def _classified(model: Model, send: Send, cap: int, on_text: OnText | None) -> Reply:
    """A failure of an SDK is named, charged, retried and cleared of keys as that of our own model would be."""
    if not isinstance(model, HostedModel):
        return await send(cap, on_text)
    async with model.attempt() as (_, attempt):

        async def shown(text: str) -> None:
            attempt.generated = True
            if on_text:
                await on_text(text)

        try:
            return await send(cap, on_text and shown)
        except Exception as error:
            cause: BaseException | None = error
            while cause and "request" not in vars(cause):  # the SDK's own, which a framework has wrapped
                cause = cause.__cause__
            raise (cause or error)  # noqa: B904, since its own cause says why
