"""The adapter for OpenAI and for servers that are compatible with it."""

from typing import Any, Literal

from swarm.core.messages import Reply, Request
from swarm.definitions.model import OnText
from swarm.errors import ModelError
from swarm.models import openai_chat, openai_responses
from swarm.models.hosted import HostedModel, Json
from swarm_budgets import SwarmError


class OpenAIModel(HostedModel):
    """Speaks Responses to OpenAI, and Chat Completions to a `base_url`, unless `api` says otherwise.

    `cap_field` names the output cap in Chat Completions. Without it a compatible server is sent both names,
    since some ignore one of them; if it refuses one, that one is left out from then on.
    """

    sdk_provider = "openai"

    def __init__(
        self,
        name: str,
        *,
        api: Literal["responses", "chat"] | None = None,
        cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        if api not in (None, "responses", "chat") or cap_field not in (None, *openai_chat.CAP_FIELDS):
            raise SwarmError(f"{self!r}: api is 'responses' or 'chat', and cap_field one of {openai_chat.CAP_FIELDS}.")
        self.api = api or ("chat" if self.base_url else "responses")
        self.cap_fields = (cap_field,) if cap_field else openai_chat.CAP_FIELDS[self.base_url is None :]
        self._wire = openai_chat if self.api == "chat" else openai_responses
        self.count_tokens = self._count if self.api == "responses" else None

    @property
    def origin(self) -> str:
        return f"{super().origin}/{self.api}"

    def connect(self, key: str) -> Any:
        from openai import AsyncOpenAI, Timeout

        return AsyncOpenAI(api_key=key, base_url=self.base_url, max_retries=0, timeout=Timeout(self.timeout, connect=5))

    def _body(self, request: Request) -> Json:
        pinned = {} if self.base_url else {"service_tier": "default"}  # a project's own setting may cost double
        body: Json = pinned | self._wire.body(self, request) | self.settings
        return body

    async def _post(self, body: Json, **options: Any) -> Any:
        """Plain JSON goes through the SDK's transport, so that fields which it does not know come back whole."""
        client = await self.client()
        try:
            return await client.post(self._wire.PATH, body=body, cast_to=object, **options)
        except Exception as error:
            if (
                getattr(error, "status_code", 0) in (400, 422)
                and len(fields := body.keys() & openai_chat.CAP_FIELDS) > 1
            ):
                self._drop_refused_cap(error, fields)
            raise

    def _drop_refused_cap(self, error: Exception, fields: set[str]) -> None:
        named = sorted((field for field in fields if field in str(error)), key=str(error).index)
        if named:
            self.cap_fields = tuple(field for field in openai_chat.CAP_FIELDS if field != named[0])
            raise ModelError(
                f"the server does not take {named[0]}. Set cap_field={self.cap_fields[0]!r}.",
                billed=False,
                retry_after=0,
            )

    async def complete(self, request: Request) -> Reply:
        with self.failures():
            reply: Reply = self._wire.reply(self, await self._post(self._body(request)), request)
            return reply

    async def stream(self, request: Request, on_text: OnText) -> Reply:
        from openai import AsyncStream

        with self.failures():
            body = self._body(request) | self._wire.STREAMING
            async with await self._post(body, stream=True, stream_cls=AsyncStream[object]) as chunks:
                reply: Reply = self._wire.reply(self, await self._wire.assemble(chunks, on_text), request)
                return reply

    async def _count(self, request: Request) -> int:
        body = {key: value for key, value in self._body(request).items() if key in openai_responses.COUNTED}
        with self.failures():
            client = await self.client()
            return int((await client.post("/responses/input_tokens", body=body, cast_to=object))["input_tokens"])
