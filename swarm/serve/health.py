"""The route that tells a load balancer whether to send this process requests. It says nothing of the team."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from swarm.engine.faults import log
from swarm.engine.storage import call
from swarm.serve.gate import HEALTH
from swarm.serve.runs import Runs

STORE_SECONDS = 2.0


def routes(runs: Runs) -> list[Route]:
    look: asyncio.Task[bool] | None = None  # requests share one, so a store that hangs holds only one thread

    async def store_answers() -> bool:
        try:
            await call(lambda: runs.team.storage.shared.line("health"))
        except Exception as error:
            log(error, "The store failed the health check")
            return False
        return True

    async def health(request: Request) -> Response:
        nonlocal look
        if runs.driver.is_closing:
            return _answer("shutting_down")
        if look is None or look.done():
            look = asyncio.create_task(store_answers())
        answered, _ = await asyncio.wait([look], timeout=STORE_SECONDS)
        return _answer("ok" if answered and answered.pop().result() else "store_unavailable")

    return [Route(HEALTH, health)]


def _answer(status: str) -> Response:
    return JSONResponse({"status": status}, 200 if status == "ok" else 503, {"Cache-Control": "no-store"})
