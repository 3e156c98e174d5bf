"""A provider on loopback that speaks Chat Completions, Responses and Messages, and refuses what real ones refuse.

It answers at the paths of Azure OpenAI, Bedrock and Vertex AI too.
"""

import base64
import json
import re
import select
import struct
import sys
import threading
import zlib
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import zip_longest

from swarm import AnthropicModel, OpenAIModel, model

KEY = "the-key-0123456789"


@dataclass
class Turn:
    """One reply. `calls` are (id, name, JSON text); `usage` is (plain, cache read, cache write, output)."""

    text: str = ""
    calls: list = field(default_factory=list)
    usage: tuple | None = (100, 0, 0, 10)
    cut: bool = False  # by the output limit
    signature: str = ""  # of hidden reasoning
    ends_early: bool = False
    hangs: bool = False
    reason: str | None = None  # in place of the usual finish reason, stop reason or status
    reported: dict = field(default_factory=dict)  # further fields of its usage


@dataclass
class Raw:
    """A response as it is: `whole` if the request is not streamed or there are no `events`."""

    whole: object
    events: list | None = None
    status: int = 200


@dataclass
class Stall:
    """A response that never comes, on a connection that is kept alive with `ping`."""

    content_type: str
    ping: bytes


@dataclass
class Failure:
    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)


NO_RULES = Turn('{"asks_for": [], "rules_out": []}')


def is_a_reading(body):
    """Whether the intake sent this request."""
    return "asks_for" in json.dumps(body) and not body.get("tools")


def pieces(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def interleaved(streams):
    return [item for row in zip_longest(*streams) for item in row if item]


def check_schema(schema, top=True):
    if top:
        assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, "no union or enum at the top level"
        assert schema.get("type") == "object" and "properties" in schema, "object schema missing properties"
    if isinstance(schema, dict):
        assert schema.get("type") != "array" or isinstance(schema.get("items"), dict), "array schema missing items"
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        check_schema(part, top=False)


class Chat:
    path = "/chat/completions$"

    def check(self, body):
        asked = [call for message in body["messages"] for call in message.get("tool_calls", ())]
        for call in asked:
            json.loads(call["function"]["arguments"])
        for message in body["messages"]:
            assert message.get("content", message.get("tool_calls")), "content is null or empty"
        for each in body.get("tools", ()):
            check_schema(each["function"]["parameters"])
        answered = [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
        return [call["id"] for call in asked], answered, [each["function"]["name"] for each in body.get("tools", ())]

    def whole(self, turn):
        signed = {"extra_content": {"google": {"thought_signature": turn.signature}}} if turn.signature else {}
        calls = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}, **signed}
            for id_, name, arguments in turn.calls
        ]
        message = {"role": "assistant", "content": turn.text or None, "tool_calls": calls or None}
        message |= {"reasoning_content": f"thinking {turn.signature}"} if turn.signature else {}
        reason = None if turn.ends_early else "length" if turn.cut else "tool_calls" if calls else "stop"
        usage = turn.usage and {
            "prompt_tokens": sum(turn.usage[:3]),
            "completion_tokens": turn.usage[3],
            "total_tokens": sum(turn.usage),
            "prompt_tokens_details": {"cached_tokens": turn.usage[1], "cache_write_tokens": turn.usage[2]},
            **turn.reported,
        }
        choices = [{"index": 0, "message": message, "finish_reason": reason if turn.reason is None else turn.reason}]
        return {
            "id": "r",
            "object": "chat.completion",
            "created": 0,
            "model": "test-model",
            "choices": choices,
            "usage": usage,
        }

    def events(self, turn):
        whole = self.whole(turn)
        message, reason = whole["choices"][0]["message"], whole["choices"][0]["finish_reason"]
        deltas = [{key: piece} for key in ("reasoning_content", "content") for piece in pieces(message.get(key) or "")]
        calls = [
            [
                call | {"index": index, "function": call["function"] | {"arguments": ""}},
                *(
                    {"index": index, "function": {"arguments": piece}}
                    for piece in pieces(call["function"]["arguments"])
                ),
            ]
            for index, call in enumerate(message["tool_calls"] or ())
        ]
        deltas += [{"tool_calls": [piece]} for piece in interleaved(calls)]
        ending = [
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
            {"choices": [], "usage": whole["usage"]},
        ]
        head = {"id": "r", "object": "chat.completion.chunk", "created": 0, "model": "test-model"}
        deltas[:1] = [{"role": "assistant"} | delta for delta in deltas[:1]]
        return [head | {"choices": [{"index": 0, "delta": each}]} for each in deltas], [head | each for each in ending]


class Responses:
    path = "/responses$"

    def check(self, body):
        asked = [item for item in body["input"] if item.get("type") == "function_call"]
        for item in asked:
            json.loads(item["arguments"])
        assert all(item["content"] for item in body["input"] if "role" in item), "content is null or empty"
        for each in body["tools"]:
            check_schema(each["parameters"])
        answered = [item["call_id"] for item in body["input"] if item.get("type") == "function_call_output"]
        return [item["call_id"] for item in asked], answered, [each["name"] for each in body["tools"]]

    def whole(self, turn):
        output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": turn.signature}] * bool(
            turn.signature
        )
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        output += [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}]
        output += [
            {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "name": name, "arguments": arguments}
            for id_, name, arguments in turn.calls
        ]
        usage = turn.usage and {
            "input_tokens": sum(turn.usage[:3]),
            "output_tokens": turn.usage[3],
            "total_tokens": sum(turn.usage),
            "output_tokens_details": {"reasoning_tokens": 0},
            "input_tokens_details": {"cached_tokens": turn.usage[1], "cache_write_tokens": turn.usage[2]},
            **turn.reported,
        }
        status = "in_progress" if turn.ends_early else "incomplete" if turn.cut else "completed"
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "test-model"}
        cut = {"incomplete_details": {"reason": "max_output_tokens"}} if turn.cut else {}
        return head | cut | {"status": turn.reason or status, "output": output, "usage": usage}

    def events(self, turn):
        whole = self.whole(turn)
        body = [
            {"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}
        ]
        for index, item in enumerate(whole["output"]):
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
            body.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        where = {"item_id": "msg_1", "output_index": int(bool(turn.signature)), "content_index": 0}
        body += [{"type": "response.output_text.delta", "delta": piece, **where} for piece in pieces(turn.text)]
        body += interleaved(
            [
                {"type": "response.function_call_arguments.delta", "output_index": index, "delta": piece}
                | {"item_id": item["id"]}
                for piece in pieces(item.get("arguments", ""))
            ]
            for index, item in enumerate(whole["output"])
        )
        done = [
            {"type": "response.output_item.done", "output_index": index, "item": item}
            for index, item in enumerate(whole["output"])
        ]
        return body + done[::-1], [{"type": f"response.{whole['status']}", "response": whole}]


class Messages:
    path = r"/v1/messages$|/invoke(-with-response-stream)?$|(?<!count-tokens):(rawPredict|streamRawPredict)$"

    def check(self, body):
        roles = [message["role"] for message in body["messages"]]
        assert roles == (["user", "assistant"] * len(roles))[: len(roles)], "roles must alternate"
        blocks = [
            block for message in body["messages"] for block in message["content"] or [{"type": "text", "text": ""}]
        ]
        assert all(block["text"].strip() for block in blocks if block["type"] == "text"), "content is null or empty"
        asked = [block for block in blocks if block["type"] == "tool_use"]
        assert all(isinstance(block["input"], dict) for block in asked), "input must be an object"
        for each in body.get("tools", ()):
            check_schema(each["input_schema"])
        assert body.get("thinking", {}).get("budget_tokens", 0) < body["max_tokens"], "max_tokens is within the budget"
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        return [block["id"] for block in asked], answered, [each["name"] for each in body.get("tools", ())]

    def whole(self, turn):
        content = [{"type": "thinking", "thinking": "thinking", "signature": turn.signature}] * bool(turn.signature)
        content += [{"type": "text", "text": turn.text}]
        for id_, name, arguments in turn.calls:
            content.append({"type": "tool_use", "id": id_, "name": name, "input": {}})
            with suppress(ValueError):
                content[-1]["input"] = json.loads(arguments)
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        reason = None if turn.ends_early else "max_tokens" if turn.cut else "tool_use" if turn.calls else "end_turn"
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "test-model",
            "content": content,
            "stop_reason": turn.reason or reason,
            "usage": turn.usage and dict(zip(names, turn.usage, strict=True)) | turn.reported,
        }

    def events(self, turn):
        whole, texts = self.whole(turn), iter(arguments for _, _, arguments in turn.calls)
        usage = whole["usage"] or {}
        begun = whole | {"content": [], "stop_reason": None, "usage": usage and usage | {"output_tokens": 1}}
        body, streams = [{"type": "message_start", "message": begun}], []
        for index, block in enumerate(whole["content"]):
            fields = [key for key in ("text", "thinking", "signature") if key in block]
            deltas = [{"type": f"{key}_delta", key: piece} for key in fields for piece in pieces(block[key])]
            if block["type"] == "tool_use":
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(next(texts))]
            empty = block | dict.fromkeys(fields, "") | ({"input": {}} if "input" in block else {})
            body.append({"type": "content_block_start", "index": index, "content_block": empty})
            streams.append([{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas])
        last = {"delta": {"stop_reason": whole["stop_reason"]}, "usage": usage or {"output_tokens": None}}
        return body + interleaved(streams), [{"type": "message_delta", **last}, {"type": "message_stop"}]


WIRES = {"chat": Chat(), "responses": Responses(), "messages": Messages()}
CLOUDS = {
    "azure": {"api_version": "2025-04-01-preview"},
    "bedrock": {"region": "us-east-1"},
    "vertex": {"region": "global", "project": "a-project"},
}


def aws_frame(event):
    """An event in the binary framing of Bedrock's streams."""
    names = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for name, value in names.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack("!I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack("!I", zlib.crc32(frame))


def server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        if not (content := self.rfile.read(int(self.headers["content-length"]))):
            raise ConnectionError("the client left before it had sent its request")
        server, body = self.server, json.loads(content)
        path = self.path.partition("?")[0]
        wire = next((wire for wire in WIRES.values() if re.search(wire.path, path)), None)
        server.path = self.path
        server.headers = self.headers
        if wire is None:
            return self.count(body)
        server.bodies.append(body)
        try:
            asked, answered, tools = wire.check(body) if server.strict else ((), (), ())
            assert asked == answered and len(set(asked)) == len(asked), "calls and results do not pair"
            assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in tools), "a tool's name is invalid"
            turn = server.script(body) if callable(server.script) else server.script.pop(0)
        except (AssertionError, ValueError, LookupError) as error:
            turn = Failure(400, repr(error))
        if isinstance(turn, Failure):
            return self.send(turn.status, {"error": {"message": turn.message}}, turn.headers)
        if isinstance(turn, Stall):
            return self.stall(turn)
        streamed = body.get("stream") or path.endswith("-stream")
        if isinstance(turn, Raw):
            return (
                self.stream(Turn(), turn.events, []) if streamed and turn.events else self.send(turn.status, turn.whole)
            )
        if streamed:
            return self.stream(turn, *wire.events(turn))
        return self.hang() if turn.hangs else self.send(200, wire.whole(turn))

    def count(self, body):
        self.server.counted.append(body)
        counted = self.server.count(body) if self.server.count else Failure(404)
        if isinstance(counted, Failure):
            return self.send(counted.status, {"error": {"message": counted.message}})
        return self.send(200, {"inputTokens" if self.path.endswith("/count-tokens") else "input_tokens": counted})

    def do_GET(self):
        """Ollama's list of the models that it has loaded."""
        loaded = getattr(self.server, "loaded", None)
        self.send(*((200, {"models": loaded}) if loaded and self.path == "/api/ps" else (404, {})))

    def do_CONNECT(self):
        """As a proxy, it wants credentials and opens no tunnel."""
        self.send(407, {})

    def send(self, status, content, headers=()):
        data = json.dumps(content).encode()
        self.begin(status, {"content-type": "application/json", "content-length": len(data), **dict(headers)})
        self.wfile.write(data)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def stream(self, turn, events, ending):
        kind, framed = "text/event-stream", server_sent
        if self.path.endswith("-stream"):
            kind, framed = "application/vnd.amazon.eventstream", aws_frame
        self.begin(200, {"content-type": kind, "connection": "close"})
        for event in events if turn.ends_early or turn.hangs else events + ending:
            self.wfile.write(framed(event))
        if turn.hangs:
            self.hang()

    def stall(self, stall):
        self.begin(200, {"content-type": stall.content_type, "connection": "close"})
        while not select.select([self.connection], [], [], 0.02)[0]:
            self.wfile.write(stall.ping)

    def hang(self):
        if select.select([self.connection], [], [], 60)[0]:
            self.server.hung_up.set()
        self.close_connection = True

    def log_message(self, *arguments):
        """Keep quiet."""


class Provider(ThreadingHTTPServer):
    """`script` is a list of Turns and Failures, or a function of the request's body. `bodies` are those received."""

    request_queue_size, strict = 128, True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.bodies, self.counted, self.count, self.hung_up = [], [], [], None, threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, address):
        if isinstance(sys.exception(), ConnectionError):
            self.hung_up.set()
        else:
            super().handle_error(request, address)

    def model(self, wire, **options):
        return model_at(self.url, wire, **options)

    def preset(self, name, **options):
        """A model such as "ollama:qwen3", with this server in the place of its own."""
        return model(name, **{"base_url": f"{self.url}/v1", "api_key": KEY} | options)


def model_at(url, wire, **options):
    options = {"api_key": KEY} | options
    if wire in CLOUDS:
        return model(
            f"{wire}:{'claude-test' if wire == 'vertex' else 'test-model'}", base_url=url, **CLOUDS[wire] | options
        )
    if wire == "messages":
        return AnthropicModel("test-model", base_url=url, **options)
    return OpenAIModel("test-model", base_url=f"{url}/v1", api=wire, **options)


@contextmanager
def provider(tls=None):
    with Provider() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
