"""The ASGI app: the protocols' routes, behind the gate.

To add a protocol, write a function from `Runs` to Starlette routes, and list it in `App._router`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property

from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from swarm.serve import health
from swarm.serve.a2a import card
from swarm.serve.a2a import endpoint as a2a_endpoint
from swarm.serve.agui import endpoint as agui
from swarm.serve.console import endpoint as console
from swarm.serve.gate import HEALTH, Gate
from swarm.serve.runs import Runs
from swarm.serve.settings import Settings
from swarm.team import Swarm
from swarm_budgets import SwarmError

_PUBLIC = (card.PATH, HEALTH, *console.PAGES)  # paths that anyone may GET


@dataclass(frozen=True, eq=False, repr=False)
class App(Settings):
    """A served team: A2A at `/`, AG-UI at `/ag-ui` and the console at `/console`. docs/serving.md has each argument.

    Run it with any ASGI server, or mount it in another app.
    """

    team: Swarm

    def __post_init__(self, token: str | None, peer: bool, operator_token: str | None) -> None:
        if not isinstance(self.team, Swarm):
            raise SwarmError(f"app() serves a Swarm, and was given a {type(self.team).__name__}.")
        super().__post_init__(token, peer, operator_token)
        _ = self._http  # a mistake raises here, not in the first request

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.team, self)

    @cached_property
    def _router(self) -> Router:
        routes = [route for protocol in (a2a_endpoint, agui, console, health) for route in protocol.routes(self.runs)]
        return Router(routes, redirect_slashes=False, lifespan=self.lifespan)

    @cached_property
    def _http(self) -> ASGIApp:
        gate = Gate(self._router, self, _PUBLIC)
        if not self.origins:
            return gate
        methods = ["GET", "POST", "DELETE"]
        return CORSMiddleware(gate, self.origins, allow_methods=methods, allow_headers=["*"], allow_credentials=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._router(scope, receive, send)
            return
        self.runs.driver.open()  # a mounted app is never told that the server has started
        scope.setdefault("app", self)  # or else the router answers an unknown path itself, and not with a refusal
        await self._http(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, _: object = None) -> AsyncIterator[None]:
        """Resumes interrupted runs from the start, and shuts down in order. Give it to the app that mounts this one."""
        self.runs.driver.open()
        try:
            yield
        finally:
            await self.close()

    async def close(self) -> None:
        """Take no more runs, and give those at work time to end. The others are left for the next server."""
        await self.runs.driver.close()
        await self.runs.driver.notifier.close()


app = App  # the name that users call
