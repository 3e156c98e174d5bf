"""A team mounted in a FastAPI app, whose users each have their own conversations and allowance. Needs `serve`, fastapi.

python examples/web.py 8000
curl -N localhost:8000/support/ag-ui -H 'authorization: Bearer ada-demo' -H 'content-type: application/json' \\
  -d '{"threadId": "t", "runId": "r", "messages": [{"id": "m1", "role": "user", "content": "Where is order 1044?"}]}'

The console is at http://localhost:8000/support/console, with the token grace-demo.
"""

import sys

import uvicorn
from fastapi import FastAPI
from starlette.requests import Request

from swarm import Allowance, Budget, Pending, serve
from swarm.demo import python_team
from swarm.serve import Caller

SESSIONS = {"ada-demo": "ada", "grace-demo": "grace"}  # your application's own sign-in goes here
STAFF = {"grace"}


def authenticate(request: Request) -> Caller | None:
    user = SESSIONS.get(request.headers.get("authorization", "").removeprefix("Bearer "))
    if user is None:
        return None
    return Caller(user, operator=user in STAFF, allowances=[Allowance(f"user {user}", calls=200, per="day")])


def may_approve(caller: Caller, pending: Pending) -> bool:
    """In this team a call waits only if the customer has said "ask me first", so they may answer too."""
    return caller.operator or bool(pending.constraints)


team = python_team().replace(store="support.db")
support = serve.app(
    team, authenticate=authenticate, may_approve=may_approve, budget=Budget(hops=6), reveal=["find_order"]
)
app = FastAPI(lifespan=support.lifespan)
app.mount("/support", support)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)
