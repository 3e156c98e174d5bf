"""Small teams and tools that many tests share."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from swarm import Agent, Swarm, Trace, tool
from swarm.events import Answered, ModelFinished, ModelStarted, Started
from swarm.testing import FunctionModel, ScriptedModel, estimated

ROOT = Path(__file__).parent.parent
SWARM = [sys.executable, "-m", "swarm"]


def scripted(script, agents=None, routes="mesh", price=None, **settings):
    """A team on a ScriptedModel, which is `team.model`. Each key of the script is an agent, unless `agents` has it."""
    given = {agent.name: agent for agent in agents or ()}
    script = script if isinstance(script, dict) else {next(iter(given), "a"): script}
    members = [given.get(name) or Agent(name) for name in {**script, **given}]
    return Swarm(members, routes, model=ScriptedModel(script, price), **settings)


def playing(move, price=None, **attributes):
    """A model that is `move(request)`, with its usage estimated."""

    async def reply(request):
        step = move(request)
        return estimated(request, await step if asyncio.iscoroutine(step) else step)

    return FunctionModel(reply, price, **attributes)


def forbids(quote, action, limit="ban", argument="", value=""):
    """An intake's reply that finds one rule."""
    rule = {"quote": quote, "action": action, "limit": limit, "argument": argument, "value": value}
    return json.dumps({"asks_for": [], "rules_out": [rule]})


def taken_back(quote):
    """An intake's reply that finds a rule lifted."""
    return json.dumps({"quote": quote, "verdict": "taken_back"})


def shown(team, agent, nth=-1):
    """The text of a request that an agent of a scripted team was sent."""
    return [request for request in team.model.requests if request.agent == agent][nth].text


def refusals(result):
    """The outcomes of the calls that the runtime did not carry out."""
    return [event.outcome for event in result.trace.of(Answered) if event.outcome != "ok"]


def recorder(name, effect=None, returns="ok", **options):
    """A tool of one argument, and the list of what it was called with. An exception in `returns` is raised.

    One with no effect is read-only, unless `options` say otherwise.
    """
    calls = []

    async def run(item: str = "x"):
        calls.append(item)
        value = returns(item) if callable(returns) else returns
        if isinstance(value, Exception):
            raise value
        return value

    options.setdefault("read_only", effect is None)
    return tool(run, name=name, effect=effect, **options), calls


def in_turn(*values):
    """For `recorder`: these results one after another, and the last one ever after."""
    left = list(values)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


class Remains:
    """A store in which a process has died, and left these events of a run."""

    def __init__(self, events):
        self.left = Trace(events)
        self.events = list(events)

    async def resumed_by(self, team):
        return await team.replace(store=self).resume(self.left.start.run_id)

    def append(self, lease, position, events, summary):
        self.events[position:] = events

    def load(self, run_id):
        return Trace(self.events)

    def acquire(self, lease):
        """Nobody else is there."""

    release = acquire


def crashes(result):
    """At each point where events are kept: as a step begins, and as a model call that code made ends."""
    events = result.trace.events
    own = {step.step for step in result.trace.of(ModelStarted) if step.within}
    kept = (isinstance(each, Started) or (isinstance(each, ModelFinished) and each.step in own) for each in events)
    return [Remains(events[:count]) for count, is_kept in enumerate(kept, 1) if is_kept]


def swarm(*arguments, typed="", cwd=ROOT):
    """Run the command in a process of its own."""
    return subprocess.run([*SWARM, *map(str, arguments)], input=typed, cwd=cwd, capture_output=True, text=True)


def shared_data(name):
    file = ROOT.parent / "shared" / "data" / name
    if not file.exists():
        pytest.skip(f"the public data set ../shared/data/{name} is not here")
    return file


def required(path, what):
    """A program or file that `make test-external` sets up where it can. CI must have it."""
    if not (path and Path(path).exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return str(path)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return value


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
