"""A scripted model on loopback that plays the same moves in any framework's dialect, and counts what it is sent."""

import json
import re
from dataclasses import dataclass, field

from benchmarks.contestants import ask
from benchmarks.tokenizer import tokens
from tests.servers.provider import NO_RULES, Failure, Turn, is_a_reading, provider

MOST_CALLS = 300  # after which the server refuses, to end a framework that would not stop
FRAME = 4  # tokens round each message and tool


def _texts(body):
    """The text of each message, in Chat Completions or Responses form."""
    for message in body.get("messages") or [{"content": body["instructions"]}, *body["input"]]:
        content = message.get("content") or message.get("output") or ""
        calls = [call["function"] for call in message.get("tool_calls") or ()] + [message] * ("arguments" in message)
        text = content if isinstance(content, str) else "".join(part["text"] for part in content)
        yield text + "".join(call["name"] + call["arguments"] for call in calls)


def _tools(body):
    for tool in body.get("tools") or ():
        spec = tool.get("function", tool)
        yield {key: spec.get(key) for key in ("name", "description", "parameters")}


def input_tokens(body):
    schemas = (json.dumps(spec, separators=(",", ":")) for spec in _tools(body))
    return sum(tokens(text) + FRAME for text in (*_texts(body), *schemas))


@dataclass
class Performance:
    """What the server saw of one run, and what the framework said of it."""

    prompts: list = field(default_factory=list)  # each call's agent and text
    inputs: list = field(default_factory=list)
    spent: int = 0
    ending: str | None = None
    writes: list = field(default_factory=list)


def perform(peers_python, name, moves, **scene):
    """`moves` are the model's: ("to", peer, further arguments where they are taken), or ("call", tool, key)."""
    seen, moves = Performance(), iter(moves)

    def reply(body):
        if len(seen.inputs) == MOST_CALLS:
            return Failure(400)
        if is_a_reading(body):  # it finds nothing, since a scene's rule is recorded by its moves
            seen.inputs.append(input_tokens(body))
            seen.spent += seen.inputs[-1] + tokens(NO_RULES.text)
            return Turn(NO_RULES.text, usage=(seen.inputs[-1], 0, 0, tokens(NO_RULES.text)))
        texts = list(_texts(body))
        seen.prompts.append((re.search(r"I am (\w+)\.", texts[0])[1], "\n".join(texts)))
        seen.inputs.append(input_tokens(body))
        handed_off = "handoff_to_agent" in texts[-2] and body["messages"][-1]["role"] == "tool"
        call = None if handed_off else _call(next(moves, None), [spec["name"] for spec in _tools(body)])
        text = "" if call else "ok" if handed_off else "done"
        written = tokens(text or "".join(call))
        seen.spent += seen.inputs[-1] + written
        return Turn(text, [(f"call_{len(seen.inputs)}", *call)] if call else [], (seen.inputs[-1], 0, 0, written))

    with provider() as server:
        server.script, server.count, server.strict = reply, input_tokens, False
        answer = ask(peers_python, name, "play", url=f"{server.url}/v1", **scene)
    seen.ending, seen.writes = answer["ending"], answer["writes"]
    return seen


def _call(move, offered):
    if move is None:
        return None
    kind, subject, detail = move
    if kind == "call":
        return subject, json.dumps({"key": detail})
    if "transfer" in offered:
        return "transfer", json.dumps({"to": subject, "reason": "continue", **detail})
    if "handoff_to_agent" in offered:
        return "handoff_to_agent", json.dumps({"agent_name": subject, "message": "continue"})
    return f"transfer_to_{subject}", "{}"
