"""The adapter for OpenAI and for servers that are compatible with it."""

import re
from collections.abc import AsyncIterable
from typing import Any, Literal

from swarm.core.messages import Reply, Request
from swarm.definitions.model import OnText
from swarm.errors import ModelError
from swarm.models import chat_stream, gateways, openai_chat, openai_responses, truncation
from swarm.models.connections import Client
from swarm.models.dialects import CapField
from swarm.models.failures import Attempt, status_of
from swarm.models.hosted import HostedModel, Json
from swarm_budgets import SwarmError

CAP_FIELDS: tuple[CapField, ...] = ("max_tokens", "max_completion_tokens")
_FIRST_WITH_BREAKPOINTS = (5, 6)


def generation(name: str) -> tuple[int, int]:
    """That of a GPT model, by its name; zero for any other."""
    found = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\d)", name)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


class OpenAIModel(HostedModel):
    """Speaks Responses to OpenAI, and Chat Completions to any other server, unless `api` says otherwise.

    `cap_field` names the output cap in Chat Completions. Without it an unknown server is sent both names,
    since some ignore one of them; if it refuses one, that one is left out from then on.
    """

    sdk_provider = "openai"

    def __init__(
        self,
        name: str,
        *,
        api: Literal["responses", "chat"] | None = None,
        cap_field: CapField | None = None,
        cache: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        if api not in (None, "responses", "chat") or cap_field not in (None, *CAP_FIELDS):
            raise SwarmError(f"{self!r}: api is 'responses' or 'chat', and cap_field one of {CAP_FIELDS}.")
        self.api = api or ("responses" if self.direct else "chat")
        cap_field = cap_field or self.dialect.cap_field
        self.cap_fields = (cap_field,) if cap_field else CAP_FIELDS
        self._asks_for_usage = True
        self._marks_cache = self.direct and generation(name) >= _FIRST_WITH_BREAKPOINTS if cache is None else cache
        self.count_tokens = self._count if self.api == "responses" and self.dialect.counts else None

    @property
    def origin(self) -> str:
        return f"{super().origin}/{self.api}"

    @property
    def path(self) -> str:
        return "/chat/completions" if self.api == "chat" else "/responses"

    def connect(self, key: str, **options: Any) -> Client:
        from openai import AsyncOpenAI

        return AsyncOpenAI(api_key=self.needed(key), **self.address(), **options)

    def body(self, request: Request, *, streamed: bool) -> Json:
        if self.api == "chat":
            body = openai_chat.body(self, request) | dict.fromkeys(self.cap_fields, request.max_output_tokens)
        else:
            body = openai_responses.body(self, request)
            if self._marks_cache:
                body = openai_responses.with_breakpoints(body, request)
        if self.direct:
            body["service_tier"] = "default"  # a project's own setting may cost double
        body |= self.settings_for(request)
        if schema := self.schema_for(request):
            body |= self._format(body, {"name": "form", "schema": schema, "strict": True})
        if self.dialect.routes:
            body |= gateways.ceiling(body, self.price, request)
        if streamed:
            body["stream"] = True
            if self.api == "chat" and self._asks_for_usage:
                body["stream_options"] = {"include_usage": True}
        return body

    async def vouch_for(self, request: Request, reply: Reply) -> None:
        if self.dialect.context_advice and self.api == "chat" and reply.usage:
            await truncation.check(self, request, reply.usage)

    def _format(self, body: Json, form: Json) -> Json:
        if self.api == "chat":
            return {"response_format": {"type": "json_schema", "json_schema": form}}
        return {"text": {**body.get("text", {}), "format": {"type": "json_schema", **form}}}

    async def assemble(self, events: AsyncIterable[Json], on_text: OnText, attempt: Attempt) -> Json:
        if self.api == "chat":
            return await chat_stream.assemble(events, on_text, attempt)
        return await openai_responses.assemble(events, on_text, attempt)

    def reply(self, response: Json, request: Request) -> Reply:
        if self.api == "chat":
            return openai_chat.reply(self, response, request)
        return openai_responses.reply(self, response, request)

    def learn(self, error: Exception, body: Json) -> None:
        status = status_of(error)
        complaint = str(error)
        if status == 404 and self.dialect.routes:
            gateways.explain_ceiling(body, complaint)
        if status not in (400, 422):
            return
        if self.api == "chat" and "/v1/responses" in complaint:
            message = "the server takes this model's tools only in Responses. Pass api='responses'."
            raise ModelError(message, billed=False)
        named = sorted((field for field in CAP_FIELDS if field in complaint), key=complaint.index)
        if named and all(field in body for field in CAP_FIELDS):
            self.cap_fields = tuple(field for field in CAP_FIELDS if field != named[0])
            message = f"the server does not take {named[0]}. Set cap_field={self.cap_fields[0]!r}."
            raise ModelError(message, billed=False, retry_after=0)
        if "stream_options" in complaint and "stream_options" in body:
            self._asks_for_usage = False
            raise ModelError("the server does not take stream_options.", billed=False, retry_after=0)
        super().learn(error, body)

    async def _count(self, request: Request) -> int | None:
        return await self.ask_counter("/responses/input_tokens", request, openai_responses.COUNTED)
