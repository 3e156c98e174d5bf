"""Random graphs, budgets and misbehaving models. The world keeps its own books, which the run is held against."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from swarm import (
    Agent,
    Budget,
    Call,
    Cap,
    Context,
    Join,
    ModelError,
    Price,
    Reply,
    Swarm,
    ToolError,
    Trace,
    Usage,
    Veto,
    tool,
)  # fmt: skip
from swarm.events import Forked, Transferred
from swarm.explain import Story, findings, loss, page
from swarm.records.run import encode
from swarm.testing import FunctionModel, replay

pytestmark = pytest.mark.usefixtures("no_backoff")
PRICE = Price(3, 15, cache_write=4)
EFFECTS = ["email", "money"]
JUNK = [None, 7, "", "[", [None], {"a": {"b": []}}, "\ud800", True, "x" * 3_000]

seeded = settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@dataclass
class World:
    """Plays the models and tools, and writes down what they really cost and did."""

    dice: random.Random
    calls: int = 0
    tokens: int = 0
    spend: Decimal = Decimal(0)
    writes: Counter = field(default_factory=Counter)
    stated: dict = field(default_factory=dict)  # by constraint: the effect, once the runtime has had the reply
    faults: list = field(default_factory=list)
    solo: bool = True  # with no branches, what is stated binds every later step

    def team(self, names, routes, **options):
        dice = self.dice
        tools = [self.tool("look", None), *(self.tool(f"do_{effect}", effect) for effect in EFFECTS)]
        agents = []
        for name in names:
            others = [] if self.solo else [other for other in names if other != name]
            joins = [Join(), Join(quorum=1), Join(retries=1), Join(conflict="person"), Join(conflict=others)]
            join = dice.choice(joins + [Join(conflict=Veto(other)) for other in others])
            cap = dice.choice([None, None, None, Cap(calls=8), Cap(tokens=40_000)])
            sees = dice.choice([None, None, names[:1]])
            agents.append(Agent(name, tools=tools, delegates=others, join=join, cap=cap, sees=sees))
        model = FunctionModel(
            self.reply, PRICE, max_output_tokens=dice.choice([80, 600]), retries=dice.choice([0, 2, 2, 2])
        )
        return Swarm(agents, routes, model=model, **options)

    def tool(self, name, effect):
        async def run(item: int, ctx: Context):
            self.spend += Decimal("0.002")
            if self.solo and effect in self.stated.values():
                self.faults.append(f"{name} ran although it was forbidden")
            await self.pause()
            luck = self.dice.random()
            if luck < 0.1:
                raise ToolError("no")
            self.writes[name, item] += effect is not None
            if luck < 0.2:
                raise OSError("lost")
            return self.dice.choice([{"item": item}, "y" * 900, self.dice.random()])

        options = {"approval": lambda item: item == 0} if effect else {}
        if effect == "money":
            options["confirm"] = lambda item: self.writes[name, item] > 0
        return tool(run, name=name, effect=effect, cost="0.002", retries=1, **options)

    async def pause(self):
        for _ in range(self.dice.randrange(3)):
            await asyncio.sleep(0)

    async def reply(self, request):
        dice = self.dice
        self.calls += 1
        if self.solo and request.purpose == "turn":
            self.faults += [f"{request.agent} was not shown {text}" for text in self.stated if text not in request.text]
        await self.pause()
        luck = dice.random()
        if luck < 0.04:
            raise ModelError("refused", billed=False, retry_after=dice.choice([None, 0, 0, 0]))
        size = len(request.text.encode()) + sum(len(json.dumps(spec.schema)) for spec in request.tools)
        written = dice.choice([1, dice.randint(1, request.max_output_tokens), request.max_output_tokens])
        usage = Usage(size, written, cache_write_tokens=dice.choice([0, size]))  # a token for every byte
        self.tokens, self.spend = self.tokens + size + written, self.spend + PRICE.cost(usage)
        if luck < 0.08:
            raise dice.choice([ModelError("cut", retry_after=0), TimeoutError()] * 2 + [KeyError()])
        if luck < 0.16 or request.purpose != "turn":
            return Reply(dice.choice(["", "", "Done."]), [], usage, dice.choice(["end", "end", "length"]))
        return Reply(
            calls=[self.call() for _ in range(dice.choice([1, 1, 2, 3]))], usage=dice.choice([usage] * 9 + [None])
        )

    def call(self):
        dice = self.dice
        peer = dice.choice("aabbccdde")
        name, arguments = dice.choice(
            [("transfer", {"to": peer, "remaining": [f"job {dice.randrange(3)}"]})] * 5
            + [
                (
                    "delegate",
                    {
                        "agent": peer,
                        "task": f"task {dice.randrange(3)}",
                        "after": dice.sample("ab", dice.choice([0, 0, 1])),
                    },
                )
            ]
            * (1 if self.solo else 6)
            + [(name, {"item": dice.randrange(3)}) for name in ("look", "look", "do_email", "do_money", "do_money")]
            + [("finish", {"answer": "Over.", "status": dice.choice(["completed", "failed", "rejected"])})]
            * (1 if self.solo else 5)
            + [("note", {}), ("recall", {"id": "f1"}), ("fly", {})]
        )
        arguments = dict(arguments)
        if name == "finish" and dice.random() < 0.6:
            return self.call()
        if name in ("transfer", "note", "delegate", "finish"):
            arguments["facts"] = [{"name": "verdict", "value": dice.randrange(3)}]
        if dice.random() < 0.1:
            arguments[dice.choice([*arguments, "facts", "lift", "done", "payload", "gaps"])] = dice.choice(JUNK)
        if dice.random() < 0.03:
            return Call(name, json.dumps(arguments)[:-1])
        if name in ("transfer", "note", "delegate") and dice.random() < 0.12:
            text, effect = f"Rule {len(self.stated)}.", dice.choice(EFFECTS)
            arguments["constraints"], self.stated[text] = [{"text": text, "forbids": [effect]}], effect
        return Call(name, arguments, dice.choice([None, "same"]))


@st.composite
def worlds(draw):
    names = list("abcd"[: draw(st.integers(2, 4))])
    routes = {name: set(draw(st.lists(st.sampled_from(names)))) - {name} for name in names}
    for index, name in enumerate(names[1:], 1):
        routes[draw(st.sampled_from(names[:index]))].add(name)
    routes = {name: sorted(peers) for name, peers in routes.items()}
    options = {
        "returns": draw(st.sampled_from(["any", "any", "sender", "never", 2])),
        "room": draw(st.sampled_from([96_000, 3_000])),
        "wrap_up": draw(st.booleans()),
        "width": draw(st.integers(1, 3)),
    }
    world = World(random.Random(repr((draw(st.integers()), routes, options))), solo=draw(st.booleans()))
    # One or two tight limits, and room in the others, so that runs get far enough to go wrong.
    roomy = {"hops": 24, "calls": 50, "tokens": 250_000, "spend": 1_000, "repeats": 12}
    limits = roomy | {name: world.dice.randrange(roomy[name]) // 2 for name in world.dice.choices(list(roomy), k=2)}
    budget = Budget(**limits | {"spend": world.dice.choice([None, Decimal(limits["spend"]) / 1_000])})
    return world, world.team(names, routes, **options), budget


async def decided(world, team, result):
    while result.pending:
        pending = result.pending[0]
        answer = world.dice.choice([True, True, False] if pending.tool else [*pending.options, False])
        result = await team.resume(result, {pending.id: answer})
    return result


def check(world, team, budget, result):
    assert world.faults == []
    for name in ("hops", "calls", "tokens", "spend", "repeats"):
        used, limit = getattr(result.usage, name), getattr(budget, name)
        assert getattr(world, name, 0) <= used
        assert limit is None or used <= limit
    for event in result.trace.of(Transferred):
        assert event.to in team.routes[event.sender]
    assert result.usage.hops == len(result.trace.of(Transferred)) + 2 * len(result.trace.of(Forked))
    assert max(world.writes.values(), default=0) <= 1
    assert result.answer.strip()
    assert bool(result.gaps) == (result.status != "completed") or result.status == "waiting"
    assert Trace.decode(map(encode, result.trace), "it").result().to_dict() == result.to_dict()


@seeded
@given(worlds())
def test_no_limit_is_passed_no_route_broken_no_constraint_lost_and_the_trace_folds_back(setting):
    world, team, budget = setting

    async def run():
        result = await decided(world, team, await team.run("go", budget=budget))
        check(world, team, budget, result)
        assert world.calls == result.usage.calls or not world.solo
        assert not world.solo or set(world.stated) <= {constraint.text for constraint in result.contract.constraints}
        assert (await replay(team, result.trace)).to_dict() == result.to_dict()
        assert loss(result.trace).by_field["constraints"].lost == 0
        assert findings(Story(result.trace)) is not None and page(result.trace).endswith("</html>")

    asyncio.run(run())


@seeded
@given(worlds(), st.floats(0, 1))
def test_trace_cut_anywhere_folds_to_a_named_outcome_inside_the_limits(setting, share):
    _, team, budget = setting
    events = team.run_sync("go", budget=budget).trace.events
    result = Trace(events[: 1 + int(share * len(events))]).result()
    assert result.answer
    assert result.usage.calls <= budget.calls
    assert result.usage.hops <= budget.hops


class Dying:
    """A store in memory whose process dies, now and then, just before or just after an append."""

    def __init__(self, dice):
        self.dice, self.events = dice, []

    def append(self, lease, position, events, summary):
        luck = self.dice.random()
        if luck > 0.04:
            self.events[position:] = events
        if luck < 0.08:
            raise ChildProcessError

    def load(self, run_id):
        return Trace.decode(map(encode, self.events), "memory") if self.events else None

    def acquire(self, lease):
        """Nobody else is there."""

    release = acquire


@seeded
@given(worlds())
def test_crashes_pass_no_limit_and_repeat_no_write(setting):
    world, team, budget = setting
    team, world.solo = team.replace(store=Dying(world.dice)), False  # a reply that died unrecorded stated nothing

    async def run():
        while True:
            try:
                return await decided(world, team, await team.run("go", budget=budget, run_id="r"))
            except ChildProcessError:
                continue

    check(world, team, budget, asyncio.run(run()))


@seeded
@given(worlds(), st.integers(1, 120))
def test_cancelling_at_any_event_ends_the_run_and_the_conversation_goes_on(setting, last):
    world, team, budget = setting
    world.solo = False

    async def run():
        async with team.stream("go", budget=budget) as stream:
            for _ in range(last):
                await anext(stream, None)
        result = await decided(world, team, stream.result)
        check(world, team, budget, result)
        assert len(asyncio.all_tasks()) == 1
        assert (await team.run("more", after=result, budget=budget)).answer

    asyncio.run(run())
