"""Finding out whether a server read the whole request.

Ollama drops messages from the front of a request that is too long, and the contract is the first of them. It says
nothing, and its Chat Completions has no field to forbid that. But its count of the input is of what it kept. So where
there was no room for certain, the request is counted again with a longer first message. The same count means that this
message was read neither time.
"""

from contextlib import suppress

from msgspec import json
from msgspec.structs import replace

from swarm.core.messages import Request
from swarm.errors import ModelError
from swarm.models.failures import status_of
from swarm.models.hosted import HostedModel, count
from swarm_budgets import Usage

_SMALLEST_CONTEXT = 2_048  # in tokens; Ollama has never had a smaller default
_IMAGE_TOKENS = 768  # as Ollama reckons when it makes room
_PADDING = "\n0 1 2 3"


async def check(model: HostedModel, request: Request, usage: Usage) -> None:
    """Raises unless the reply that used this was to the whole request."""
    # It drops no more than it must, so the last thing that it dropped would not have fitted beside the rest.
    most = usage.input_tokens + _largest_piece(request) + model.hidden_tokens
    if most <= _SMALLEST_CONTEXT or most <= await _context_size(model):
        return
    try:
        counted = await _count_longer(model, request)
    except ModelError as error:
        message = f"the server may have dropped part of the request, and a check of that failed: {error}"
        raise ModelError(message, usage=usage, retry_after=error.retry_after) from None
    if counted == usage.input_tokens:
        read = f"the server read only {usage.input_tokens:,} tokens of the request"
        advice = model.dialect.context_advice
        raise ModelError(f"{read}, and dropped its start, where the user's constraints are. {advice}", usage=usage)


async def _context_size(model: HostedModel) -> int:
    """That of the model as it is loaded now, or zero if the server does not say."""
    with suppress(ModelError):
        async with model.attempt():
            loaded = await model.get("../api/ps")
            names = (model.name, f"{model.name}:latest")
            return min(count(each, "context_length") for each in loaded["models"] if each["name"] in names)
    return 0


async def _count_longer(model: HostedModel, request: Request) -> int | None:
    first, *others = request.messages
    longer = replace(request, messages=(replace(first, text=first.text + _PADDING), *others), max_output_tokens=1)
    async with model.attempt() as (post, _):
        try:
            response = await post(model.path, model.body(longer, streamed=False))
        except Exception as error:
            if status_of(error) == 400:  # with some templates it refuses what does not fit
                return None
            raise
        return int(response["usage"]["prompt_tokens"])


def _largest_piece(request: Request) -> int:
    """A bound on its tokens. Messages of the user's in a row are sent as one."""
    largest = len(request.instructions.encode())
    size = images = 0
    for before, message in zip((None, *request.messages), request.messages, strict=False):
        texts = [file for file in message.attachments if file.media_type.startswith("text/")]
        own = len(json.encode((message.text, message.calls, message.native))) + sum(len(file.data) for file in texts)
        size = own + (size if before and before.role == message.role == "user" else 0)
        images += len(message.attachments) - len(texts)
        largest = max(largest, size)
    return largest + images * _IMAGE_TOKENS
