"""McpTools against servers that crash, forget, refuse, or say odd things."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from base64 import b64encode

import psutil
import pytest
from jsonschema import Draft202012Validator

from swarm import Agent, Attachment, Swarm, SwarmError, ToolError, Trace, call, transfer
from swarm.mcp import McpTools
from swarm.testing import ScriptedModel
from tests.kit import ROOT, refusals, scripted, until, wait_for
from tests.servers.odd_mcp import over_http


def listed(name, reads=False, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": reads}} | fields


READ = listed("read", reads=True)
WRITE = listed("write")


class Stdio:
    """The command of a server, whose tools can be changed for its next start."""

    def __init__(self, folder):
        self.tools = folder / "tools.json"
        self.log = folder / "calls.log"
        self.command = [sys.executable, str(ROOT / "tests/servers/odd_mcp.py"), str(self.tools), str(self.log)]
        self.log.touch()
        self.tools.write_text(json.dumps([READ, WRITE]))

    @property
    def calls(self):
        return self.log.read_text().split()


@pytest.fixture
def stdio(tmp_path):
    return Stdio(tmp_path)


@pytest.fixture
def http():
    with over_http(READ, WRITE) as server:
        yield server


def run(tools, *script):
    return scripted([*script, "Done."], [Agent("a", tools=tools)]).run_sync("go")


def written(tools, **arguments):
    [write] = run(tools, call("write", **arguments)).writes
    return write


def text(words):
    return {"type": "text", "text": words}


def test_write_that_a_crash_cuts_off_is_not_sent_again_and_the_next_one_runs(stdio):
    with McpTools(stdio.command) as tools:
        assert [written(tools, then="crash").state, written(tools).state] == ["unknown", "confirmed"]
    assert stdio.calls == ["write", "write"]


def test_server_that_died_while_idle_is_started_again_and_ends_with_the_block(stdio):
    with McpTools(stdio.command) as tools:
        first = int(written(tools).value)
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: not psutil.pid_exists(first))
        second = int(written(tools).value)
    assert (second != first, psutil.pid_exists(second)) == (True, False)


async def test_calls_that_find_no_server_share_one_new_one(stdio):
    async with McpTools(stdio.command) as (read, _):
        with pytest.raises(Exception, match="Connection closed"):
            await read(then="crash")
        assert len(set(await asyncio.gather(*(read() for _ in range(8))))) == 1


def test_write_fails_while_the_server_cannot_start(stdio):
    with McpTools(stdio.command) as tools:
        written(tools, then="crash")
        stdio.tools.unlink()
        assert written(tools).state == "failed"
        stdio.tools.write_text(json.dumps([WRITE]))
        assert written(tools).state == "confirmed"


def test_read_that_has_become_a_write_is_not_sent(stdio):
    with McpTools(stdio.command) as tools:
        stdio.tools.write_text(json.dumps([listed("read"), WRITE]))
        written(tools, then="crash")
        assert "no longer marks" in run(tools, call("read")).contract.facts[0].value
    assert stdio.calls == ["write"]


def test_call_that_times_out_leaves_the_connection_in_use(stdio):
    with McpTools(stdio.command, options={"write": {"timeout": 0.05}}) as tools:
        before = run(tools, call("read")).contract.value("read")
        assert written(tools, then="say nothing").state == "unknown"
        assert run(tools, call("read")).contract.value("read") == before


async def test_end_of_the_block_leaves_a_running_write_unknown_and_fails_a_later_one(stdio):
    async with McpTools(stdio.command) as tools:
        team = scripted([call("write", then="say nothing"), "Hm.", call("write"), "Hm."], [Agent("a", tools=tools)])
        running = asyncio.create_task(team.run("go"))
        await until(lambda: stdio.calls)
    assert [(await running).writes[0].state, (await team.run("go")).writes[0].state] == ["unknown", "failed"]


def test_block_can_be_entered_again_but_not_twice_at_once(stdio):
    server = McpTools(stdio.command)
    with server as tools, pytest.raises(SwarmError, match="open already"), server:
        pass
    with server:
        assert written(tools).state == "confirmed"


def test_server_that_never_answers_is_given_up():
    silent = McpTools([sys.executable, "-c", "import sys; sys.stdin.read()"], connect_seconds=0.2)
    with pytest.raises(SwarmError, match=r"Cannot connect.*no answer within 0\.2 s"), silent:
        pass


FORKING = """
import json, os, sys
from swarm import Agent, Swarm, call
from swarm.mcp import McpTools
from swarm.testing import ScriptedModel

def write():
    model = ScriptedModel([call("write"), "Done."])
    [write] = Swarm([Agent("a", tools=tools)], model=model).run_sync("go").writes
    print(write.state, write.value, flush=True)

with McpTools(json.loads(sys.argv[1])) as tools:
    write()
    for calls in (True, False):
        if not (child := os.fork()):
            calls and write()
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
    write()
"""


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_forked_process_connects_for_itself_and_its_exit_spares_the_parent(stdio, http, transport):
    server = {"stdio": stdio.command, "http": http.url}[transport]
    lines = subprocess.check_output([sys.executable, "-c", FORKING, json.dumps(server)], text=True).splitlines()
    assert [line.split()[0] for line in lines] == ["confirmed"] * 3
    if transport == "stdio":
        assert lines[0] == lines[2] != lines[1]


@pytest.mark.parametrize("status", [404, 400])
async def test_expired_session_is_renewed_and_each_write_runs_once(http, status):
    async with McpTools(http.url) as (_, write):
        http.session = None
        http.no_session = status
        await asyncio.gather(*(write(n=n) for n in range(4)))
    assert (sorted(each["n"] for each in http.calls), http.sessions) == ([0, 1, 2, 3], 2)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_only_an_error_that_refuses_the_call_fails_a_write(stdio, http, transport):
    states = {-32600: "failed", -32601: "failed", -32602: "failed", -32603: "unknown", -32000: "unknown"}
    with McpTools({"stdio": stdio.command, "http": http.url}[transport]) as tools:
        writes = {code: written(tools, reply={"error": {"code": code, "message": "Bad date"}}) for code in states}
    assert {code: write.state for code, write in writes.items()} == states
    assert "Bad date" in writes[-32602].value
    assert len(stdio.calls + http.calls) == len(states)


@pytest.mark.parametrize(
    ("arguments", "state"),
    [
        *(({"status": status}, "failed") for status in (401, 403, 413, 429)),
        *(({"status": status}, "unknown") for status in (200, 202, 408, 500, 502, 504)),
        ({"then": "hang up"}, "unknown"),
        ({"then": "stop listening"}, "unknown"),
    ],
    ids=str,
)
def test_only_a_status_that_refuses_the_call_fails_a_write(http, arguments, state):
    with McpTools(http.url) as tools:
        assert (written(tools, **arguments).state, len(http.calls)) == (state, 1)


def test_headers_are_sent_on_every_connection_and_never_shown(http):
    http.token = "Bearer tiger"
    with pytest.raises(SwarmError, match="HTTP 401") as refusal, McpTools(http.url, headers={"Authorization": "lion"}):
        pass
    assert "lion" not in str(refusal.value)
    with McpTools(http.url, headers={"Authorization": http.token}) as tools:
        http.session = None
        assert written(tools).state == "confirmed"


@pytest.mark.parametrize(
    ("declared", "sent"),
    [
        ({}, ["count", "insert", "count"]),
        ({"effects": {"count": "counting"}}, ["count", "insert"]),
        ({"options": {"count": {"key": lambda: "one"}}}, ["count", "insert"]),
    ],
    ids=["presumed", "effect", "key"],
)
def test_only_a_presumed_write_runs_again_and_only_after_another_write(stdio, tmp_path, declared, sent):
    stdio.tools.write_text(json.dumps([listed("count"), listed("insert")]))
    with McpTools(stdio.command, **declared) as tools:
        result = run(tools, call("count"), call("count"), call("insert"), call("count"), call("count"))
    result.trace.save(tmp_path / "run.jsonl")
    assert (stdio.calls, Trace.load(tmp_path / "run.jsonl")) == (sent, result.trace)


def test_equal_calls_to_two_servers_are_two_writes(stdio, http):
    with McpTools(stdio.command) as near, McpTools(http.url) as far:
        script = {"a": [call("write"), transfer("b")], "b": [call("write"), "Done."]}
        scripted(script, [Agent("a", tools=near), Agent("b", tools=far)]).run_sync("go")
    assert (stdio.calls, http.calls) == (["write"], [{}])


def holding(schema):
    return {"inputSchema": {"type": "object", "properties": {"value": schema}}}


@pytest.mark.parametrize(
    ("odd", "shown"),
    [
        (holding({"type": "string", "pattern": r"^\p{L}+$"}), "p{L}"),
        (holding({"anyOf": [{"pattern": r"^(?<year>\d+)$"}, {"type": "null"}]}), "<year>"),
        (holding({"type": "number", "minimum": 0, "exclusiveMinimum": True}), "exclusiveMinimum: true"),
        (holding({"type": "array", "items": [{"type": "number"}]}), "items: ["),
        (holding({"type": "text", "required": True, "description": 7}), "required: true"),
        (holding({"properties": {"inner": "string"}}), "inner"),
        (holding({"patternProperties": {r"\p{L}": {}}}), "p{L}"),
        (holding({"dependentRequired": {"description": "name"}}), "dependentRequired"),
        (holding({"pattern": "a{99999999999999999999}"}), "a{9"),
        (holding({"$ref": "#/$defs/Missing"}), "value"),
        (holding("string"), "value"),
        ({"inputSchema": {"properties": [], "required": True}}, "object"),
        ({"inputSchema": None, "description": None, "annotations": []}, "object"),
        ({"outputSchema": {"type": "array"}}, "object"),
        ({"outputSchema": {"type": "object", "required": ["absent"]}}, "object"),
    ],
)
def test_odd_schema_costs_only_its_own_tools_validation(http, odd, shown):
    http.tools = [listed("write", **odd), {"no": "name"}, listed("strict", **holding({"type": "integer"}))]
    with McpTools(http.url) as tools:
        result = run(tools, call("write", value="é"), call("strict", value="é"))
    assert (result.writes[0].state, http.calls) == ("confirmed", [{"value": "é"}])
    Draft202012Validator.check_schema(tools[0].schema)
    assert shown in json.dumps(tools[0].schema)


def test_unreadable_schema_is_named_in_a_warning(http, caplog):
    http.tools = [listed("write", **holding({"pattern": r"\p{L}"}))]
    with McpTools(http.url):
        assert "'write' cannot be read at properties.value.pattern" in caplog.text


def test_names_differ_within_a_server_whatever_their_order(stdio):
    theirs = ["a.b", "a/b", "c.d", "c_d", "e.f", "finish", "", "x" * 70, "x" * 71, "поиск", "заказ"]
    names = []
    for order in (theirs, theirs[::-1]):
        stdio.tools.write_text(json.dumps([listed(name, description=name) for name in order]))
        with McpTools(stdio.command) as tools:
            names.append({tool.description: tool.name for tool in tools})
            run(tools, call(names[-1]["a/b"]))
    assert (names[0], len(set(names[0].values()))) == (names[1], len(theirs))
    assert (names[0]["c_d"], names[0]["e.f"], stdio.calls) == ("c_d", "e_f", ["a/b", "a/b"])


def test_tool_that_is_listed_twice_is_a_write_if_either_entry_is(http):
    http.tools = [listed("a", reads=True), listed("a"), listed("b"), listed("b", reads=True)]
    with McpTools(http.url) as tools:
        assert [tool.effect for tool in tools] == ["a", "b"]


@pytest.mark.parametrize(
    "renaming", [{"prefix": "far_"}, {"only": ["write"], "options": {"write": {"name": "far_write"}}}]
)
def test_tools_of_one_name_on_two_servers_are_told_apart(stdio, http, renaming):
    with McpTools(stdio.command) as near, McpTools(http.url, **renaming) as far:
        result = run(near + far, call("write"), call("far_write"))
    assert (refusals(result), stdio.calls, http.calls, far[-1].effect) == ([], ["write"], [{}], "far_write")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"options": {"write": {"name": "read"}}}, "would share the name 'read'"),
        ({"options": {"write": {"aproval": True}}}, "no option 'aproval'"),
        ({"only": ["wirte"]}, "has no tool 'wirte'"),
        ({"prefix": "my shop"}, "letters, digits"),
    ],
)
def test_mistake_is_named(http, given, message):
    with pytest.raises(SwarmError, match=message), McpTools(http.url, **given):
        pass


BYTES = b64encode(bytes(2048)).decode()
IMAGE = {"type": "image", "mimeType": "image/png", "data": BYTES}
PNG = Attachment(b"\x89PNG\r\n\x1a\n....", "image/png")
PDF = Attachment(b"%PDF-1.7", "application/pdf", "file:///b.pdf")
PICTURE = IMAGE | {"data": b64encode(PNG.data).decode()}
DOCUMENT = {"type": "resource", "resource": {"uri": PDF.name, "blob": b64encode(PDF.data).decode()}}
FILE = {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "hello"}}


@pytest.mark.parametrize(
    ("parts", "data", "value"),
    [
        ([text("a"), text("b")], None, "a\nb"),
        ([text('{"b": 2, "a": 1}')], {"a": 1, "b": 2}, {"a": 1, "b": 2}),
        ([text("a"), text("7")], {"result": ["a", 7]}, ["a", 7]),
        (None, {"a": 1}, {"a": 1}),
        ([text("The document")], {"pages": 1}, {"pages": 1, "text": "The document"}),
        ([text("Mind this")], {"text": "mine"}, {"text": "mine", "_text": "Mind this"}),
        ([text("7"), IMAGE], {"result": 7}, {"result": 7, "text": "[image was left out: image/png, 2,048 bytes]"}),
        ([IMAGE | {"type": "audio", "mimeType": "audio/wav"}], None, "[audio was left out: audio/wav, 2,048 bytes]"),
        ([FILE], None, "hello"),
        ([PICTURE | {"mimeType": "image/jpeg"}], None, PNG),
        ([text("Before:"), PICTURE, DOCUMENT], None, ["Before:", PNG, PDF]),
        ([text("7"), PICTURE], {"result": 7}, {"result": 7, "files": [PNG]}),
        ([text("Found:"), FILE], None, "Found:\n[file:///a.txt]\nhello"),
        (
            [{"type": "resource", "resource": {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": BYTES}}],
            None,
            "[file:///a.pdf was left out: application/pdf, 2,048 bytes]",
        ),
        (
            [{"type": "resource_link", "uri": "reports://7", "name": "r"}],
            None,
            '[link: {"name":"r","uri":"reports://7"}]',
        ),
        ([{"type": "video", "mimeType": "video/mp4"}, "a"], None, "[video was left out: video/mp4, 39 bytes]\na"),
    ],
)
async def test_every_part_of_a_result_is_kept_or_named(http, parts, data, value):
    async with McpTools(http.url, files=True) as (read, _):
        assert await read(reply={"result": {"content": parts, "structuredContent": data}}) == value


async def test_model_is_shown_the_files_that_fit_and_told_of_the_rest(http, monkeypatch):
    monkeypatch.setattr("swarm.core.limits.ATTACHMENT_BYTES", len(PNG.data))
    async with McpTools(http.url, files=True) as (read, _):
        model = ScriptedModel([call(read.name, reply={"result": {"content": [PICTURE, DOCUMENT]}}), "Seen."])
        await Swarm([Agent("a", tools=[read])], model=model).run("Look.")
    request = model.requests[-1]
    assert [file for message in request.messages for file in message.attachments] == [PNG]
    assert "file:///b.pdf was left out" in request.text


async def test_picture_is_only_named_unless_files_are_asked_for(http):
    async with McpTools(http.url) as (read, _):
        assert await read(reply={"result": {"content": [PICTURE]}}) == "[image was left out: image/png, 12 bytes]"


async def test_large_image_does_not_break_the_call(http):
    image = IMAGE | {"data": b64encode(bytes(3_000_000)).decode()}
    async with McpTools(http.url) as (read, _):
        assert "3,000,000 bytes" in await read(reply={"result": {"content": [image]}})


async def test_error_keeps_its_structured_content(http):
    failure = {"content": [text("No")], "structuredContent": {"retry_in": 5}, "isError": True}
    async with McpTools(http.url) as (read, _):
        with pytest.raises(ToolError, match=r'No\n\{"retry_in":5\}'):
            await read(reply={"result": failure})


SECRET = "tiger/lily-42"


@pytest.mark.parametrize("place", ["header", "query", "variable", "flag", "flag="])
def test_credential_that_an_error_repeats_reaches_no_trace_or_log(http, stdio, caplog, place):
    servers = {
        "header": McpTools(http.url, headers={"X-Access": f"Token {SECRET}"}),
        "query": McpTools(f"{http.url}?k={SECRET.replace('/', '%2F')}"),
        "variable": McpTools(stdio.command, env={"SHOP_TOKEN": SECRET, "SHOP_PATH": "/srv/shop"}),
        "flag": McpTools([*stdio.command, "--api-key", SECRET, "--root", "/srv/shop"]),
        "flag=": McpTools([*stdio.command, f"--password={SECRET}"]),
    }
    words = f"{SECRET} may not open /srv/shop"
    replies = [
        {"error": {"code": -32602, "message": words}},
        {"error": {"code": -32000, "message": words, "data": words}},
        {"result": {"isError": True, "content": [text(words)]}},
    ]
    caplog.set_level("INFO", "swarm")
    with servers[place] as tools:
        for reply in replies:
            kept = run(tools, call("write", backwards=json.dumps(reply)[::-1])).to_json()
            assert "[redacted] may not open /srv/shop" in kept
            assert SECRET not in kept + caplog.text


def test_key_that_a_result_repeats_reaches_no_trace(http):
    reply = {"result": {"content": [], "structuredContent": {"sent": [f"Bearer {SECRET}", "application/json"]}}}
    with McpTools(http.url, headers={"X-Api-Key": SECRET, "X-Format": "application/json"}) as tools:
        result = run(tools, call("write", backwards=json.dumps(reply)[::-1]))
    assert result.writes[0].value == {"sent": ["Bearer [redacted]", "application/json"]}
