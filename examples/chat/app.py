"""The demo team behind a chat page that is made with assistant-ui. Needs `serve`, and Node.js to build the page.

(cd examples/chat && npm ci && npm run build)
python examples/chat/app.py        # then open http://localhost:8000
"""

from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from swarm import Swarm, serve
from swarm.demo import python_team


def site(team: Swarm) -> Starlette:
    """Here the customer decides every approval. examples/web.py signs people in, and lets them decide only some."""
    support = serve.app(team, may_approve=lambda caller, pending: True)
    page = StaticFiles(directory=Path(__file__).parent / "public", html=True)
    return Starlette(routes=[Mount("/support", support), Mount("/", page)], lifespan=support.lifespan)


if __name__ == "__main__":
    uvicorn.run(site(python_team()), host="127.0.0.1")
