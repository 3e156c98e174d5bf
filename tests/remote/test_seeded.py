"""Random teams over three servers, with cuts, decisions and retries, checked against what the tools really did.

`SEEDS=0:500 pytest tests/remote/test_seeded.py` looks further.
"""

import asyncio
import os
import random
from contextlib import AsyncExitStack
from decimal import Decimal

from swarm import Agent, Budget, Constraint, Join, Price, Swarm, ask, call, delegate, serve, tool, transfer
from swarm.events import RemoteFinished, RemoteStarted
from swarm.explain.story import Story
from swarm.testing import replay
from tests.kit import playing
from tests.remote.kit import AT_MOST_100, NO_EMAIL
from tests.remote.stubs import reserved, served

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:12").split(":")))
ASK = Constraint("Ask me above $35", on="refund", argument="amount", max=35, unless_approved=True)


class World:
    """One chance and one set of books for all the teams."""

    def __init__(self):
        self.begin(0)

    def begin(self, seed):
        self.chance = random.Random(seed)
        self.refunds = []
        self.emails = 0
        self.calls = 0

    def team(self, name, urls, **settings):
        @tool(effect="refund")
        async def refund(amount: int) -> str:
            self.refunds.append((name, amount))
            if self.chance.random() < 0.1:
                raise OSError("the line went dead")
            return "paid"

        @tool(effect="email")
        async def send_email() -> None:
            self.emails += 1

        peers = [f"peer{number}" for number in range(len(urls))]
        local = {"tools": [refund, send_email], "model": playing(self.move, Price(1, 4), max_output_tokens=64)}
        agents = [
            Agent("lead", delegates=["aide", *peers], join=Join(quorum=1 if name == "b" else None), **local),
            Agent("aide", **local),
            *(Agent(peer, remote=url) for peer, url in zip(peers, urls, strict=True)),
        ]
        return Swarm(agents, "mesh", name=name, recover=True, **settings)

    def move(self, request):
        self.calls += 1
        chance = self.chance
        offered = {spec.name: spec.schema["properties"] for spec in request.tools}
        moves = [call("refund", amount=chance.choice([20, 30, 40, 60]))] * 4 + [call("send_email"), "Done.", "Done."]
        moves += [ask("Which?"), *[transfer(chance.choice(offered["transfer"]["to"]["enum"]))] * 3]
        if "delegate" in offered:
            agents = offered["delegate"]["agent"]["enum"]
            moves += [[delegate(chance.choice(agents), f"task {n}") for n in range(chance.randint(1, 3))]] * 3
        return chance.choice(moves)


async def cut_and_resumed(world, team, run_id, **options):
    """The caller's process may stop while a peer is at work."""
    is_cut = world.chance.random() < 0.4

    def watch(event):
        if is_cut and isinstance(event, RemoteStarted):
            asyncio.get_running_loop().call_later(world.chance.random() / 20, task.cancel)

    task = asyncio.create_task(team.run("Go.", run_id=run_id, on_event=watch, **options))
    await asyncio.wait([task])
    return await team.resume(run_id) if task.cancelled() else task.result()


async def turn(world, team, run_id, **options):
    budget = Budget(hops=world.chance.randint(3, 12), calls=world.chance.randint(4, 20), spend="0.2")
    calls = world.calls
    before = len(world.refunds)
    result = await cut_and_resumed(world, team, run_id, budget=budget, **options)
    while result.pending:
        result = await team.resume(run_id, {result.pending[0].id: world.chance.random() < 0.7})
    assert "fault of its own" not in str(result.trace.events) + str(result.gaps)
    assert [(each.breaches, each.error) for each in result.trace.of(RemoteFinished) if not each.interrupted] == [
        ((), None) for each in result.trace.of(RemoteFinished) if not each.interrupted
    ]
    assert world.calls - calls <= result.usage.calls <= budget.calls
    assert result.usage.hops <= budget.hops and result.usage.spend <= Decimal("0.2")
    made = [write for write in result._state.writes.values() if result._state.made(write) and write.state != "failed"]
    if all(write.tool == "refund" for write in made):  # or else a silence stands for some
        assert sorted(write.arguments["amount"] for write in made) == sorted(each[1] for each in world.refunds[before:])
    Story(result.trace)
    assert (await replay(team, result.trace)).status == result.status


async def test_rules_budgets_and_writes_hold_whatever_the_teams_do(tmp_path):
    world = World()
    places = {name: reserved() for name in "abc"}
    calls = {"a": "bc", "b": "c", "c": "a"}
    async with AsyncExitStack() as servers:
        for name, place in places.items():
            team = world.team(name, [places[other][1] for other in calls[name]], store=tmp_path / f"{name}.db")
            await servers.enter_async_context(served(serve.app(team), place))
        team = world.team("first", [places["a"][1], places["b"][1]], store=tmp_path / "first.db")
        for seed in SEEDS:
            world.begin(seed)
            await turn(world, team, f"{seed}.1", conversation=str(seed), constraints=[NO_EMAIL, AT_MOST_100, ASK])
            await turn(world, team, f"{seed}.2", conversation=str(seed))
            assert world.emails == 0 and sum(amount for _, amount in world.refunds) <= 100, seed
