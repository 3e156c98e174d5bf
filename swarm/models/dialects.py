"""What differs between servers, as data: what each preset accepts, and how it bills."""

from decimal import Decimal
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

CapField = Literal["max_tokens", "max_completion_tokens"]


class Dialect(Struct, frozen=True, kw_only=True):
    """What a server accepts and how it bills. The defaults are the safest for a server that we know nothing of."""

    # Requests.
    cap_field: CapField | None = None  # the one that it is known to obey
    alternates: bool = True  # a user's message may follow only the model's, as Mistral's and Gemma's templates demand
    pdf_part: Literal["file", "image_url"] | None = "file"
    follows_refs: bool = True  # in a tool's schema
    reasoning_field: str | None = None  # wanted back on each of the model's messages, even if it is empty
    takes_schemas: bool = True  # for a reply. One that refuses is not sent another
    counts: bool = True  # it has the token counter of its API

    # Replies.
    splits_reasoning: bool = False  # it never leaves reasoning in the text without an opening tag

    # Money.
    catalog: str | None = None  # its name among the published prices, if that is not its name here
    margin: Decimal = Decimal(0)  # a surcharge that an account's own settings can add
    regional_factor: Decimal = Decimal(1)  # on the published price, outside the region "global"
    routes: bool = False  # it picks among providers at several prices, takes a ceiling, and reports its bill

    # What to tell the user.
    context_advice: str | None = None  # set for a server that drops the start of a request that is too long
    tool_advice: str = "Use a model that is trained to call tools, on a server that is set to parse its calls."


_OPENAI = Dialect(cap_field="max_completion_tokens", alternates=False, splits_reasoning=True)
_GEMINI = replace(_OPENAI, pdf_part="image_url")

DIALECTS = {
    "openai": _OPENAI,
    "azure": replace(_OPENAI, counts=False),
    "anthropic": Dialect(margin=Decimal("0.1"), splits_reasoning=True),  # a workspace may default to US inference
    "bedrock": Dialect(catalog="aws", splits_reasoning=True),
    "google": _GEMINI,
    "vertex": replace(_GEMINI, catalog="google", regional_factor=Decimal("1.1")),
    "deepseek": Dialect(
        cap_field="max_tokens", alternates=False, reasoning_field="reasoning_content", takes_schemas=False
    ),
    "openrouter": Dialect(cap_field="max_tokens", routes=True),
    "ollama": Dialect(
        cap_field="max_tokens",
        pdf_part=None,
        follows_refs=False,
        context_advice="Restart Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more.",
        tool_advice="Use a model for which `ollama show` lists the capability 'tools'.",
    ),
    "vllm": Dialect(
        cap_field="max_completion_tokens",
        tool_advice="Start vLLM with --enable-auto-tool-choice and the --tool-call-parser of this model.",
    ),
    "llamacpp": Dialect(
        cap_field="max_tokens",
        pdf_part=None,
        tool_advice="Use a model that is trained to call tools, with a --chat-template-file that renders them.",
    ),
}

# The cloud that each of the SDKs' own clients speaks to.
_CLOUD_CLIENTS = {
    "AsyncAzureOpenAI": "azure",
    "AsyncAnthropicFoundry": "azure",
    "AsyncAnthropicBedrock": "bedrock",
    "AsyncAnthropicBedrockMantle": "bedrock",
    "AsyncAnthropicVertex": "vertex",
}

_HOSTS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "openrouter.ai": "openrouter",
    "api.deepseek.com": "deepseek",
    "generativelanguage.googleapis.com": "google",
}
_OLLAMA_PORT = ":11434"


def cloud_of(client: object) -> str | None:
    return next(filter(None, (_CLOUD_CLIENTS.get(kind.__name__) for kind in type(client).__mro__)), None)


def provider_at(address: str) -> str | None:
    """The provider that an address belongs to, so that a plain `base_url` gets the right dialect."""
    parts = urlsplit(address)
    if parts.netloc.endswith(_OLLAMA_PORT):
        return "ollama"
    return _HOSTS.get(parts.hostname or "")
