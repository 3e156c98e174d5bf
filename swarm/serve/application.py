"""The ASGI app: the protocols' routes, behind the gate.

To add a protocol, write a function from `Runs` to Starlette routes, and list it in `App.__init__`.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from starlette.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from swarm.serve import health
from swarm.serve.a2a import card
from swarm.serve.a2a import endpoint as a2a_endpoint
from swarm.serve.agui import endpoint as agui
from swarm.serve.callers import Authenticate, Caller, bearer
from swarm.serve.console import endpoint as console
from swarm.serve.gate import HEALTH, Gate
from swarm.serve.runs import Runs
from swarm.serve.settings import Limits, MayApprove, Settings, only_operators
from swarm.serve.waiting import OnWaiting
from swarm.team import Swarm
from swarm_budgets import Budget, Cap, SwarmError

_PUBLIC = (card.PATH, HEALTH, *console.PAGES)  # paths that anyone may GET


class App:
    """A served team. Run it with any ASGI server, or mount it in another app."""

    def __init__(self, team: Swarm, settings: Settings) -> None:
        self.runs = Runs(team, settings)
        routes: list[BaseRoute] = [*a2a_endpoint.routes(self.runs), *agui.routes(self.runs), *console.routes(self.runs)]
        routes += health.routes(self.runs)
        self._router = Router(routes, redirect_slashes=False, lifespan=self.lifespan)
        self._http: ASGIApp = Gate(self._router, settings, _PUBLIC)
        if settings.origins:
            self._http = CORSMiddleware(
                self._http,
                settings.origins,
                allow_methods=["GET", "POST", "DELETE"],
                allow_headers=["*"],
                allow_credentials=True,
            )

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


def app(
    team: Swarm,
    *,
    token: str | None = None,
    peer: bool = False,
    operator_token: str | None = None,
    authenticate: Authenticate | None = None,
    may_approve: MayApprove = only_operators,
    on_waiting: OnWaiting | None = None,
    budget: Budget | None = None,
    conversation_budget: Cap | None = None,
    origins: Sequence[str] = (),
    hosts: Sequence[str] = (),
    reveal: Sequence[str] = (),
    reveal_state: Sequence[str] = (),
    examples: Sequence[str] = (),
    url: str | None = None,
    limits: Limits | None = None,
) -> App:
    """Serve a team: A2A at `/`, AG-UI at `/ag-ui` and the console at `/console`. docs/serving.md has each argument."""
    if not isinstance(team, Swarm):
        raise SwarmError(f"app() serves a Swarm, and was given a {type(team).__name__}.")
    if not isinstance(peer, bool) or (peer and token is None):
        raise SwarmError("peer=True makes the holders of token= peers. With authenticate=, use Caller(peer=True).")
    if token is not None or operator_token is not None:
        if authenticate is not None:
            raise SwarmError("Give either tokens or authenticate=. For many tokens, use authenticate=bearer({...}).")
        authenticate = _by_tokens(token, operator_token, peer)
    settings = Settings(
        authenticate=authenticate,
        may_approve=may_approve,
        on_waiting=on_waiting,
        budget=budget,
        conversation_budget=conversation_budget,
        origins=origins,
        hosts=hosts,
        reveal=reveal,
        reveal_state=reveal_state,
        examples=examples,
        url=url,
        limits=limits or Limits(),
    )
    return App(team, settings)


def _by_tokens(token: str | None, operator_token: str | None, peer: bool) -> Authenticate:
    if token == operator_token:
        raise SwarmError("The token and the operator's token are the same, so every caller could approve. Use two.")
    callers = {}
    if token is not None:
        callers[token] = Caller("client", peer=peer)
    if operator_token is not None:
        callers[operator_token] = Caller("operator", operator=True, peer=True)
    return bearer(callers)
