"""A write that waits for its Downstream has not begun."""

import asyncio

from swarm import Agent, Budget, Constraint, Downstream, Swarm, call, delegate, note
from swarm.explain import Story, findings
from tests.kit import playing, recorder, scripted, until


async def test_rule_binds_until_the_moment_that_the_write_is_sent(engine):
    email, sent = recorder("send_email", "email", downstream=Downstream("mail", rate=0.4))

    async def move(request):
        if len(request.messages) > 1:
            return "Over."
        if request.agent == "lead":
            return [delegate("prefs", "look"), delegate("mailer", "send")]
        if request.agent == "mailer":
            return [call("send_email", item=to) for to in ("shop", "customer")]
        await until(lambda: sent)
        await asyncio.sleep(0.3)
        return note(constraints=[Constraint("No email", ["email"])])

    agents = [Agent("lead", delegates=["prefs", "mailer"]), Agent("prefs"), Agent("mailer", tools=[email])]
    result = await engine.run(Swarm(agents, model=playing(move)))
    assert (sent, "blocked tool" in [each.kind for each in findings(Story(result.trace))]) == (["shop"], True)


async def test_rule_against_a_nested_team_binds_its_write_until_it_is_sent(engine):
    email, sent = recorder("send_email", "email", downstream=Downstream("mail", rate=0.4))
    inner = scripted(
        [[call("send_email", item=to) for to in ("shop", "customer")], "Over."], [Agent("a", tools=[email])]
    )

    async def move(request):
        if len(request.messages) > 1:
            return "Over."
        if request.agent == "lead":
            return [delegate("prefs", "look"), delegate("mailer", "send")]
        if request.agent == "mailer":
            return call("post", request="Send both.")
        await until(lambda: sent)
        await asyncio.sleep(0.3)
        return note(constraints=[Constraint("No post", ["post"])])

    mailer = Agent("mailer", tools=[inner.as_tool("post")])
    team = Swarm([Agent("lead", delegates=["prefs", "mailer"]), Agent("prefs"), mailer], model=playing(move))
    result = await engine.run(team)
    assert (sent, "blocked tool" in [each.kind for each in findings(Story(result.trace))]) == (["shop"], True)


async def test_write_still_in_the_queue_at_the_deadline_did_not_happen(engine):
    email, sent = recorder("send_email", "email", downstream=Downstream("mail", rate=0.01, wait=200), cost=1)
    team = scripted([[call("send_email", item=to) for to in "12"]], [Agent("a", tools=[email])])
    result = await engine.run(team, budget=Budget(seconds=2))
    assert (result.status, [write.state for write in result.writes]) == ("partial", ["confirmed", "failed"])
    assert (sent, result.usage.spend) == (["1"], 1)


def test_approval_that_expires_in_the_queue_is_void():
    mail = Downstream("mail", rate=1)
    email, sent = recorder("send_email", "email", downstream=mail, approval=True, expires=0.5)
    look, _ = recorder("look", downstream=mail)
    team = scripted([call("look"), call("send_email"), "Over."], [Agent("a", tools=[email, look])])
    assert (team.resume_sync(team.run_sync("go"), {"a1": True}).status, sent) == ("partial", [])
