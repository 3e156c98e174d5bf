"""Turning what a model returned into a `Reply` that can be recorded."""

from collections.abc import Iterable
from typing import Any

import msgspec

from swarm.core import limits, prompts
from swarm.core.messages import Call, Native, Reply, Stop
from swarm.errors import ModelError
from swarm.records.data import clean, encoded, nests_past, plain
from swarm_budgets import Usage
from swarm_budgets.usage import checked_usage

# Providers' words for how a reply ended. Any other word may mean half a reply, so it fails the call.
_WORDS: dict[Stop, str] = {
    "end": "end stop end_turn stop_sequence tool_calls tool_call tool_use function_call eos eos_token complete "
    "completed",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "refusal": "refusal content_filter content_filtered guardrail_intervened safety recitation blocklist spii "
    "prohibited_content image_safety sensitive",
}
_STOPS = {word: stop for stop, words in _WORDS.items() for word in words.split()}
_NAME_CHARS = 200
_NATIVE_BYTES = 4 * limits.REPLY_BYTES  # it repeats the reply, and adds the reasoning


def stop_named(reason: object) -> Stop | None:
    """What a provider's finish reason means, or None if we do not know. No reason at all is a plain end."""
    if reason is None or reason in ("", "end"):
        return "end"
    if not isinstance(reason, str):
        return None
    word, _, _ = reason.partition(":")  # Gemini adds a cause, as in "content_filter: RECITATION"
    return _STOPS.get(word.strip().lower())


def checked_reply(reply: Any) -> Reply:
    """A copy that can be stored and read back. Each call has its arguments as a dict, or else the reason why not."""
    if not isinstance(reply, Reply):
        raise ModelError(f"it returned a {type(reply).__name__}. Return a Reply.")
    usage = checked_usage(reply.usage)
    stop = "end" if reply.stop == "end" else stop_named(reply.stop)
    if stop is None:
        known = 'Give "end", "length" or "refusal".'
        raise ModelError(f"its reply has stop={reply.stop!r:.100}, which may mean half a reply. {known}", usage=usage)
    text = reply.text or ""
    if not isinstance(text, str):
        raise ModelError(f"its reply's text is a {type(text).__name__}. Give a string.", usage=usage)
    size = 0
    if text:
        text = clean(str.__str__(text))  # a subclass of str cannot be stored
        size = len(text.encode())
    calls: tuple[Call, ...] = ()
    listed = reply.calls
    if type(listed) not in (list, tuple) or len(listed) > limits.CALLS_PER_REPLY:
        listed = _listed(listed, usage)
    for given in listed:
        if not isinstance(given, Call):
            kind = type(given).__name__
            raise ModelError(f"its reply has a {kind} among its calls. Give Call(name, arguments).", usage=usage)
        call, its_size = _checked_call(given)
        calls += (call,)
        size += its_size
    if size > limits.REPLY_BYTES:
        raise ModelError(f"its reply has {size:,} bytes, and the limit is {limits.REPLY_BYTES:,}.", usage=usage)
    model = clean(reply.model[:_NAME_CHARS]) if type(reply.model) is str else None
    id_ = clean(reply.id[:_NAME_CHARS]) if type(reply.id) is str else None
    return Reply(text, calls, usage, stop, None if reply.native is None else _copied(reply.native), model, id_)


def _listed(calls: object, usage: Usage | None) -> list[Any]:
    if calls is None:
        return []
    if not isinstance(calls, Iterable):
        raise ModelError(f"its reply's calls are a {type(calls).__name__}. Give a list of Call.", usage=usage)
    listed = list(calls)
    if len(listed) > limits.CALLS_PER_REPLY:
        limit = limits.CALLS_PER_REPLY
        raise ModelError(f"its reply has {len(listed):,} calls, and the limit is {limit}.", usage=usage)
    return listed


def _copied(native: object) -> Native | None:
    """The provider's own form as JSON data. Where there is none, the reply goes back as its text and calls."""
    if not isinstance(native, Native):
        return None
    try:
        return Native(clean(str(native.origin)), plain(native.data, _NATIVE_BYTES), bool(native.reasoning))
    except ValueError:
        return None


def _checked_call(call: Call) -> tuple[Call, int]:
    """With the size of its arguments."""
    name, given, id_ = call.name, call.arguments, call.id or None
    if not (type(name) is str and type(id_) is str and name.isascii() and id_.isascii()):
        name, id_ = clean(str(name)), id_ and clean(str(id_))
    name = name[:128]
    text = b""
    if call.problem:
        return Call(name, given[:1_000] if isinstance(given, str) else {}, id_, clean(str(call.problem))[:1_000]), 0
    try:
        text = (
            (given.strip() or "{}").encode(errors="replace")
            if isinstance(given, str)
            else encoded({} if given is None else given)
        )
        arguments = msgspec.json.decode(text)
        if not isinstance(arguments, dict):
            problem = prompts.NOT_AN_OBJECT
        elif len(text) > limits.ARGUMENT_DEPTH and nests_past(text, arguments, limits.ARGUMENT_DEPTH):
            problem = prompts.TOO_DEEP.format(limit=limits.ARGUMENT_DEPTH)
        else:
            return Call(name, arguments, id_), len(text)
    except RecursionError:
        problem = prompts.TOO_DEEP.format(limit=limits.ARGUMENT_DEPTH)
    except (TypeError, msgspec.MsgspecError) as error:
        problem = prompts.NOT_JSON.format(error=error)
    return Call(name, text[:2_000].decode(errors="replace"), id_, problem), len(text)
