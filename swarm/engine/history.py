"""Starting a conversation from existing chat history in Chat Completions form."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from swarm.core import limits, render
from swarm.core.events import Earlier
from swarm.core.messages import Call, Reply
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_budgets import SwarmError
from swarm_contracts import Attachment, Contract, Fact, Said


def earlier(messages: Sequence[Mapping[str, Any]], agent: str) -> Earlier | None:
    """User and assistant text becomes the conversation, and tool results become facts. System messages are left out."""
    if not messages:
        return None
    said: list[Said] = []
    facts: list[Fact] = []
    transcript: list[tuple[str | None, bool, str]] = []
    calls: dict[Any, Call] = {}
    for index, entry in enumerate(messages):
        try:
            message = data.plain(entry, limits.MESSAGE_BYTES + 2 * limits.ATTACHMENT_BYTES)
            role, (text, files) = message["role"], _content(message.get("content"))
            if role not in ("system", "developer", "user", "assistant", "tool"):
                raise ValueError(f"its role is {role!r}")
            asked = [
                Call(c["function"]["name"], c["function"]["arguments"], c["id"])
                for c in message.get("tool_calls") or ()
            ]
            calls |= {call.id: call for call in checked_reply(Reply(calls=asked)).calls}
            if role == "tool":
                call = calls.get(message.get("tool_call_id"), Call(message.get("name", "tool")))
                scope = call.arguments if isinstance(call.arguments, dict) else {}
                facts.append(Fact(f"f{len(facts) + 1}", call.name, text, "observed", agent, scope=scope))
                transcript.append((agent, False, render.fact_line(facts[-1])))
            elif role in ("user", "assistant") and (text or files):
                said.append(Said(text, agent if role == "assistant" else None, files))
                transcript.append((None, False, render.said_line(said[-1])))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            raise SwarmError(
                f"history[{index}]: {problem}. Give messages like {{'role': 'user', 'content': '...'}}."
            ) from None
    return Earlier("", Contract(owner=agent, messages=said, facts=facts), transcript=tuple(transcript))


def _content(content: Any) -> tuple[str, tuple[Attachment, ...]]:
    parts: list[Any] = content if isinstance(content, list) else [{"text": content or ""}]
    files = []
    for part in parts:
        if url := part.get("image_url", {}).get("url") or part.get("file", {}).get("file_data"):
            head, _, body = url.partition(";base64,")
            if not body:
                raise ValueError("it links to a file, whose cost cannot be bounded; put the file in as a data: URL")
            files.append(
                Attachment(base64.b64decode(body), head.removeprefix("data:"), part.get("file", {}).get("filename", ""))
            )
    text = "\n".join(filter(None, (part.get("text") or part.get("refusal") for part in parts)))
    if len(text.encode()) > limits.MESSAGE_BYTES:
        raise ValueError(f"it has {len(text.encode()):,} bytes, and the limit is {limits.MESSAGE_BYTES:,}")
    return text, tuple(files)
