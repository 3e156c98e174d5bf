"""Turning what a model returned into a `Reply` that can be recorded."""

from typing import Any

import msgspec

from swarm.core import limits, prompts
from swarm.core.messages import Call, Reply
from swarm.errors import ModelError
from swarm.records.data import clean, encoded, nests_past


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
        elif nests_past(text, arguments, limits.ARGUMENT_DEPTH):
            problem = prompts.TOO_DEEP.format(limit=limits.ARGUMENT_DEPTH)
        else:
            return Call(name, arguments, id_)
    except RecursionError:
        problem = prompts.TOO_DEEP.format(limit=limits.ARGUMENT_DEPTH)
    except (TypeError, msgspec.MsgspecError) as error:
        problem = prompts.NOT_JSON.format(error=error)
    return Call(name, text[:2_000].decode(errors="replace"), id_, problem)
