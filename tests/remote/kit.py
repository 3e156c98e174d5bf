"""Teams that call a remote peer."""

from swarm import Agent, Constraint, Remote, Swarm, finish, transfer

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
