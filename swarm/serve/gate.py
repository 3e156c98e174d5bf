"""What every request passes before a protocol sees it.

The gate refuses other web pages and strangers, reads the body within its limit, and turns exceptions into answers.
A protocol's handler therefore only has to:

- call `caller_of(request)`, or `caller_of(scope)`, to learn who is calling;
- raise `Refusal` to say no. Once it has begun a stream, it sends `as_refusal(error)` in its own format instead.

A path that needs no caller, such as an agent card, is listed in the gate's `public`.
"""

import asyncio
import ipaddress
import re
from collections import Counter
from collections.abc import Collection, Mapping
from http.client import responses
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swarm.calling.user_call import call_user
from swarm.engine import spans
from swarm.records import data
from swarm.serve import a2a_errors
from swarm.serve.callers import Caller
from swarm.serve.refusal import Refusal, as_refusal
from swarm.serve.settings import Settings
from swarm_budgets import SwarmError

CONSOLE = "/console"
HEALTH = "/health"
_CALLER = "swarm.caller"
_JSON = re.compile(r"application/([\w.-]+\+)?json\s*(;.*)?", re.IGNORECASE)
_CODES = {401: "unauthenticated", 403: "forbidden", 404: "not_found"}
_FROM_PROXIES = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


def caller_of(scope: Mapping[str, Any]) -> Caller:
    """Who made this request."""
    caller: Caller = scope[_CALLER]
    return caller


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    if host == "localhost":
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped.is_loopback
    return address.is_loopback


class Gate:
    """ASGI middleware."""

    def __init__(self, inner: ASGIApp, settings: Settings, public: Collection[str]) -> None:
        self._inner = inner
        self._settings = settings
        self._public = public
        self._open: Counter[str] = Counter()  # requests, by caller

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def sending(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            await self._admit(Request(scope, receive), sending)
        except ClientDisconnect:
            pass
        except Exception as error:
            refusal = _from_http(error) if isinstance(error, HTTPException) else as_refusal(error)
            if not has_answered:
                await _response(refusal, scope)(scope, receive, send)

    async def _admit(self, request: Request, send: Send) -> None:
        path = _own_path(request.scope)
        is_console = path == CONSOLE or path.startswith(f"{CONSOLE}/")
        if path != HEALTH:  # a probe knows the process only by its address
            self._check_host(request)
        self._check_origin(request, is_console)
        if path in self._public and request.method in ("GET", "HEAD"):
            await self._inner(request.scope, request.receive, send)
            return
        caller = await self._recognise(request, is_console)
        if is_console and not caller.operator:
            raise Refusal(403, "forbidden", "The console is for operators.")
        if self._open[caller.name] >= self._settings.limits.requests_per_caller:
            raise Refusal(429, "too_many_requests", "You have too many requests open. Close some, and try again.")
        self._open[caller.name] += 1
        try:
            receive = replaying(await self._body(request), request.receive)
            with spans.continued(request.headers):
                await self._inner({**request.scope, _CALLER: caller}, receive, send)
        finally:
            self._open[caller.name] -= 1
            if not self._open[caller.name]:
                del self._open[caller.name]

    def _check_host(self, request: Request) -> None:
        """A page can point its own name at 127.0.0.1, and is then of the same origin. Only `Host` gives it away."""
        settings = self._settings
        host = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
        if is_loopback(host) or host in (each.lower() for each in settings.hosts):
            return
        if settings.authenticate and not settings.hosts:  # such a page has nobody's credentials
            return
        server = request.scope.get("server")
        if server and server[0] == host and host.isalpha():  # a test's client; a socket would have an address
            return
        raise Refusal(403, "wrong_host", "This server does not answer to that host name.")

    def _check_origin(self, request: Request, is_console: bool) -> None:
        origin = request.headers.get("origin")
        if origin is None or origin.partition("://")[2] == request.headers.get("host"):
            return
        # Behind a proxy that rewrites `Host`, only the browser can tell. No page can set this header.
        if request.headers.get("sec-fetch-site") == "same-origin":
            return
        if is_console or origin not in self._settings.origins:
            raise Refusal(403, "wrong_origin", "Pages of that origin may not call this server.")

    async def _recognise(self, request: Request, is_console: bool) -> Caller:
        authenticate = self._settings.authenticate
        if authenticate is None:
            if not _is_from_this_machine(request):
                raise Refusal(403, "forbidden", "This server has no authentication, so it serves only its own machine.")
            return Caller("operator", operator=True) if is_console else Caller("local", peer=True)
        caller = await call_user(authenticate, Request(request.scope))  # which cannot read the body
        if caller is None:
            raise Refusal(401, "unauthenticated", "The server does not know you. Send your credentials.")
        if not isinstance(caller, Caller):
            raise SwarmError(f"authenticate returned a {type(caller).__name__}. Return a Caller, or None to refuse.")
        return caller

    async def _body(self, request: Request) -> bytes:
        limits = self._settings.limits
        # A form, or a script that asks no permission first, cannot send this type.
        if request.method == "POST" and not _JSON.fullmatch(request.headers.get("content-type", "")):
            raise Refusal(415, "not_json", "Send JSON, with the header Content-Type: application/json.")
        body = bytearray()
        try:
            async with asyncio.timeout(limits.body_seconds):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limits.body_bytes:
                        raise Refusal(413, "too_large", f"A request's body may have {limits.body_bytes:,} bytes.")
        except TimeoutError:
            raise Refusal(408, "too_slow", f"A body must arrive within {limits.body_seconds:g} seconds.") from None
        return data.clean_json(bytes(body))


def _own_path(scope: Scope) -> str:
    """The path below where the app is mounted, as the router will read it."""
    path: str = scope["path"]
    root = scope.get("root_path", "")
    if path == root or path.startswith(f"{root}/"):
        return path[len(root) :]
    return path


def _from_http(error: HTTPException) -> Refusal:
    """The router raises these, and so may an `authenticate` that was written for FastAPI."""
    code = _CODES.get(error.status_code, "refused")
    return Refusal(error.status_code, code, f"{responses.get(error.status_code, 'Refused')}.")


def _is_from_this_machine(request: Request) -> bool:
    if request.scope.get("http_version") == "1.0":  # a bare proxy_pass of nginx adds no header, and shows only by this
        return False
    if request.client is None or any(name in request.headers for name in _FROM_PROXIES):
        return False
    return is_loopback(request.client.host) or request.client.host == "testclient"


def replaying(body: bytes, receive: Receive) -> Receive:
    """For a request whose body has been read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        if unread:
            return unread.pop()
        return await receive()

    return replay


def _response(refusal: Refusal, scope: Scope) -> JSONResponse:
    if refusal.status == 415 and _own_path(scope) == "/":  # A2A has its own code
        return a2a_errors.response(a2a_errors.of_refusal(refusal), refusal.status)
    headers = {}
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if refusal.status in (429, 503):
        headers["Retry-After"] = "1"
    return JSONResponse({"error": {"code": refusal.code, "message": str(refusal)}}, refusal.status, headers)
