"""What the gate lets through, in front of a protocol that only says who called."""

import asyncio

import httpx
import pytest
from fastapi import FastAPI, HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.testclient import TestClient

from swarm import Budget, SwarmError
from swarm.serve import Caller, Limits, app, bearer
from swarm.serve.gate import Gate, caller_of
from swarm.serve.names import Names
from swarm.serve.settings import Settings
from tests.kit import scripted
from tests.serve.kit import Shop, serving

TOKENS = bearer({"t-ada": Caller("ada"), "t-op": Caller("op", operator=True)})
ADA = {"authorization": "Bearer t-ada"}


async def echo(scope, receive, send):
    body = await Request(scope, receive).body()
    if body == b'"break"':
        raise RuntimeError("the database's password is hunter2")
    name = None if scope["path"] == "/card" else caller_of(scope).name
    await JSONResponse({"caller": name, "bytes": len(body)})(scope, receive, send)


def client(peer="127.0.0.1", inner=echo, **settings):
    """It calls the gate in this process, and opens no socket."""
    transport = httpx.ASGITransport(Gate(inner, Settings(**settings), ["/card"]), client=(peer, 5))
    return httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8000")


def code(response):
    return response.status_code, response.json()["error"]["code"]


async def test_without_authentication_only_this_machine_is_served():
    assert (await client().post("/", json=1)).json() == {"caller": "local", "bytes": 1}
    assert code(await client("192.0.2.7").post("/", json=1)) == (403, "forbidden")
    assert code(await client().post("/", json=1, headers={"x-forwarded-for": "192.0.2.7"})) == (403, "forbidden")


async def test_without_authentication_a_proxy_that_adds_no_header_is_noticed_by_its_http_1_0():
    async with serving(app(Shop().team)) as url:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
        writer.write(b"GET /console/runs HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        answered = await reader.read()
        writer.close()
    assert (answered.split()[1], b"only its own machine" in answered) == (b"403", True)


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer t-bob", "Basic t-ada", "t-ada"])
async def test_a_stranger_is_asked_for_credentials(header):
    response = await client(authenticate=TOKENS).post("/", json=1, headers={"authorization": header})
    assert (code(response), response.headers["www-authenticate"]) == ((401, "unauthenticated"), "Bearer")


async def test_a_token_names_its_caller_and_a_public_path_needs_none():
    remote = client("192.0.2.7", authenticate=TOKENS)
    assert (await remote.post("/", json=1, headers=ADA | {"host": "team.example"})).json()["caller"] == "ada"
    assert (await remote.get("/card")).status_code == 200
    assert (await remote.post("/card", json=1)).status_code == 401


@pytest.mark.parametrize(("root", "path"), [("/team", "/team/console/runs"), ("/con", "/console/runs")])
async def test_the_console_is_guarded_under_any_root_path(root, path):
    transport = httpx.ASGITransport(app(scripted(["Hello."]), authenticate=TOKENS), root_path=root)
    response = await httpx.AsyncClient(transport=transport).get(f"http://127.0.0.1{path}", headers=ADA)
    assert code(response) == (403, "forbidden")


def test_a_mounted_app_keeps_the_status_of_an_http_exception():
    def authenticate(request):
        if "authorization" not in request.headers:
            raise HTTPException(401, "no row in the table of sessions")
        return Caller("ada")

    outer = FastAPI()
    outer.mount("/team", app(scripted(["Hello."]), authenticate=authenticate))
    with TestClient(outer) as client:
        assert [client.get(f"/team/{path}", headers=ADA).status_code for path in ("nothing", "ag-ui")] == [404, 405]
        refused = client.get("/team/ag-ui/threads")
    assert (code(refused), "table" in refused.text) == ((401, "unauthenticated"), False)


def test_a_test_client_counts_as_this_machine():
    with TestClient(app(scripted(["Hello."]))) as client:
        assert client.get("/ag-ui/threads").json() == []


async def test_the_console_is_for_operators():
    remote = client(authenticate=TOKENS)
    assert code(await remote.get("/console/runs", headers=ADA)) == (403, "forbidden")
    assert (await remote.get("/console/runs", headers={"authorization": "Bearer t-op"})).status_code == 200


@pytest.mark.parametrize("returned", [True, False, "ada"])
async def test_authentication_that_returns_no_caller_admits_nobody(returned):
    assert code(await client(authenticate=lambda request: returned).get("/")) == (500, "internal")


@pytest.mark.parametrize("host", ["other.example:8000", "127.0.0.1.other.example", "localhost.other.example", ""])
async def test_a_name_that_was_pointed_at_this_machine_is_refused(host):
    headers = {"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}
    assert code(await client().post("/", json=1, headers=headers)) == (403, "wrong_host")
    assert code(await client().get("/card", headers=headers)) == (403, "wrong_host")


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:8000", "127.0.0.1", "Team.test:8000"])
async def test_loopback_names_and_listed_hosts_are_served(host):
    assert (await client(hosts=["team.test"]).get("/", headers={"host": host})).status_code == 200


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:9000"])
async def test_another_page_is_refused_even_with_credentials(origin):
    response = await client(authenticate=TOKENS).post("/", json=1, headers=ADA | {"origin": origin})
    assert code(response) == (403, "wrong_origin")


async def test_a_listed_origin_reaches_all_but_the_console():
    local = client(origins=["https://shop.example"])
    assert (await local.post("/", json=1, headers={"origin": "https://shop.example"})).status_code == 200
    assert code(await local.get("/console/runs", headers={"origin": "https://shop.example"})) == (403, "wrong_origin")


@pytest.mark.parametrize("kind", ["text/plain", "text/plain; application/json", "multipart/form-data", ""])
async def test_what_a_form_can_send_is_refused(kind):
    assert code(await client().post("/", content=b"{}", headers={"content-type": kind})) == (415, -32005)


async def test_a_body_is_limited_in_size_and_time_though_it_states_no_length():
    async def endless():
        while True:
            yield b" " * 10

    async def stalled():
        yield b" "
        await asyncio.Event().wait()

    local = client(limits=Limits(body_bytes=100, body_seconds=0.05))
    json = {"content-type": "application/json; charset=utf-8"}
    assert (await local.post("/", content=b" " * 100, headers=json)).json()["bytes"] == 100
    assert code(await local.post("/", content=endless(), headers=json)) == (413, "too_large")
    assert code(await local.post("/", content=stalled(), headers=json)) == (408, "too_slow")


async def test_a_callers_open_requests_are_limited():
    arrived = asyncio.Event()
    leave = asyncio.Event()

    async def held(scope, receive, send):
        arrived.set()
        await leave.wait()
        await echo(scope, receive, send)

    local = client(inner=held, limits=Limits(requests_per_caller=1))
    first = asyncio.create_task(local.get("/"))
    await arrived.wait()
    assert code(await local.get("/")) == (429, "too_many_requests")
    leave.set()
    assert [(await first).status_code, (await local.get("/")).status_code] == [200, 200]


async def test_an_exception_reaches_the_log_and_not_the_client(caplog):
    response = await client().post("/", json="break")
    reference = response.json()["error"]["message"].split()[-1].rstrip(".")
    assert code(response) == (500, "internal")
    assert "hunter2" not in response.text
    assert reference in caplog.text and "RuntimeError" in caplog.text


def test_no_key_names_what_is_another_callers():
    names = Names("a team with a name that is far too long to keep")
    pairs = [("a", "b:c"), ("a:b", "c"), ("a%3Ab", "c"), ("a" * 300, "c" * 120), ("a" * 301, "c" * 120)]
    ids = [names.stored(Caller(name), key) for name, key in pairs]
    assert len(set(ids)) == len(pairs) and max(map(len, ids)) <= 200
    assert [names.key(each) for each in ids] == [key for _, key in pairs]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"token": ""}, "is empty"),
        ({"token": "t", "operator_token": "t"}, "Use two"),
        ({"token": "t", "authenticate": TOKENS}, "either"),
        ({"origins": ["*"]}, "not an origin"),
        ({"origins": ["https://shop.example/"]}, "not an origin"),
        ({"hosts": "team.example"}, "give a list"),
        ({"may_approve": True}, "give a function"),
        ({"budget": Budget(spend=1)}, "needs the price"),
        ({"budget": 5}, "not a budget"),
    ],
)
def test_a_mistake_in_the_settings_raises_at_once(arguments, told):
    with pytest.raises(SwarmError, match=told):
        app(scripted(["Hello."]), **arguments)
