"""Turning what tools and models return into JSON data within the limits, so that any event can be stored."""

import json
from typing import Any

import msgspec

from swarm.core import limits, prompts
from swarm.core.messages import Call, Reply
from swarm.errors import ModelError
from swarm_contracts.compact import too_deep


def _convert(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "keys"):
        return dict(value)
    if isinstance(value, str) or hasattr(value, "__fspath__"):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored")


_encode = msgspec.json.Encoder(enc_hook=_convert).encode


def encoded(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which models and cut strings do produce
        return json.dumps(msgspec.to_builtins(value, enc_hook=_convert), ensure_ascii=False).encode(errors="replace")


def plain(value: Any, most: int = limits.RESULT_BYTES) -> Any:
    """A copy as JSON data. Raises ValueError, saying why, if there is none within the limits."""
    try:
        text = encoded(value)
        if len(text) > most:
            raise ValueError(prompts.TOO_LARGE.format(size=len(text), limit=most))
        copy = msgspec.json.decode(text)
    except (TypeError, RecursionError, msgspec.MsgspecError) as error:
        raise ValueError(prompts.NOT_DATA.format(error=error)) from None
    if _nests(text, copy, limits.RESULT_DEPTH):
        raise ValueError(prompts.TOO_NESTED.format(limit=limits.RESULT_DEPTH))
    return copy


def _nests(text: bytes, value: Any, most: int) -> bool:
    return len(text) > 2 * most and text.count(b"{") + text.count(b"[") > most and too_deep(value, most)


def clean(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def checked_reply(reply: Any) -> Reply:
    """The reply with each call's arguments as a dict of its own, or else with the reason why not."""
    if not isinstance(reply, Reply):
        raise ModelError(f"it returned a {type(reply).__name__}. Return a Reply.")
    if len(reply.calls) > limits.CALLS_PER_REPLY:
        raise ModelError(f"its reply has {len(reply.calls):,} calls, and the limit is {limits.CALLS_PER_REPLY}.")
    text = clean(reply.text or "")
    sizes = [len(text)]
    calls = tuple([_checked_call(call, sizes) for call in reply.calls])
    if sum(sizes) > limits.REPLY_BYTES:
        raise ModelError(f"its reply has {sum(sizes):,} bytes, and the limit is {limits.REPLY_BYTES:,}.")
    usage = reply.usage
    for count in msgspec.structs.astuple(usage) if usage else ():
        if type(count) is not int or count < 0:
            usage = None
    return Reply(text, calls, usage, reply.stop, reply.native)


def _checked_call(call: Call, sizes: list[int]) -> Call:
    name, given, id_ = clean(str(call.name))[:128], call.arguments, call.id and clean(str(call.id))
    text = b""
    try:
        text = (
            (given.strip() or "{}").encode(errors="replace")
            if isinstance(given, str)
            else encoded({} if given is None else given)
        )
        sizes.append(len(text))
        arguments = msgspec.json.decode(text)
        if not isinstance(arguments, dict):
            problem = prompts.NOT_AN_OBJECT
        elif _nests(text, arguments, limits.ARGUMENT_DEPTH):
            problem = prompts.TOO_DEEP.format(limit=limits.ARGUMENT_DEPTH)
        else:
            return Call(name, arguments, id_)
    except RecursionError:
        problem = prompts.TOO_DEEP.format(limit=limits.ARGUMENT_DEPTH)
    except (TypeError, msgspec.MsgspecError) as error:
        problem = prompts.NOT_JSON.format(error=error)
    return Call(name, text[:2_000].decode(errors="replace"), id_, problem)
