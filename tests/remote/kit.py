"""Teams that call a remote peer."""

import asyncio
import re

from swarm import Agent, Constraint, Remote, Swarm, call, finish, serve, tool, transfer
from tests.remote.stubs import served

NO_EMAIL = Constraint("Don't email me", forbids=["email"])
AT_MOST_100 = Constraint("Refund at most $100", on="refund", argument="amount", total=100)


def hands_over(ctx):
    """Triage: to billing once, and then it says what came of that."""
    if ctx.results:
        return finish(ctx.results[-1].text, status="partial", gaps=["billing"])
    if ctx.contract.sender:
        return f"Back from {ctx.contract.sender}: {ctx.contract.reason}"
    return transfer("billing", "it is about money")


def front(remote, *, triage=hands_over, tools=(), billing=None, **settings):
    """Triage, and the remote peer billing, which may hand back."""
    remote = Remote(remote) if isinstance(remote, str) else remote
    agents = [Agent("triage", run=triage, tools=tools), Agent("billing", remote=remote, **billing or {})]
    return Swarm(agents, "mesh", **settings)


class Billing:
    """A team to serve. `script(ctx)` is its one agent; by default that does what the user's words list."""

    def __init__(self, script=None, *, approval=False, **settings):
        self.refunds = []
        self.emails = []
        self.began = asyncio.Event()
        self.go_on = asyncio.Event()

        @tool(effect="refund", approval=approval)
        async def refund(amount: int) -> str:
            self.refunds.append(amount)
            return f"paid {amount}"

        @tool(effect="email")
        async def send_email() -> str:
            self.emails.append(1)
            return "sent"

        @tool(read_only=True)
        async def wait() -> str:
            self.began.set()
            await self.go_on.wait()
            return "waited"

        self.tools = [refund, send_email, wait]
        self.team = Swarm([Agent("clerk", run=script or obeys, tools=self.tools)], name="billing", **settings)

    def served(self, **options):
        return served(serve.app(self.team, **options))


def obeys(ctx):
    """For words such as "refund 60, email, wait": makes those calls, and says how each went."""
    if ctx.results:
        return ", ".join(result.outcome for result in ctx.results)
    calls = []
    for verb, amount in re.findall(r"(refund|email|wait) ?(\d*)", ctx.contract.task or ctx.contract.text):
        calls.append(call("refund", amount=int(amount)) if amount else call("send_email" if verb == "email" else verb))
    return calls or "Nothing to do."
