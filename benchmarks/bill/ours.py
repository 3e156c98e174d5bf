"""Our side of the bill: a real team, whose model and tools play the recording."""

import json

from benchmarks.bill.in_view import arguments_in_view, offers_in_view
from benchmarks.bill.provider import written
from benchmarks.bill.recording import calls_in, desk_for
from benchmarks.desks import DESKS
from swarm import Agent, Budget, Call, Reply, Swarm, Tool, ToolError, Usage
from swarm.testing import FunctionModel

EFFECTS = {
    "send_certificate": "certificate",
    "transfer_to_human_agents": "escalation",
    "cancel_reservation": "cancellation",
    "update_reservation_baggages": "change",
    "update_reservation_passengers": "change",
    "update_reservation_flights": "change",
    "book_reservation": "booking",
}
BUDGET = Budget(hops=100, calls=200, tokens=None, repeats=None)
USAGE = Usage(1, 1)  # the account counts the tokens


def as_read(role, message):
    return written(role, message.text, [(call.name, call.arguments) for call in message.calls])


class Player:
    def __init__(self, recording, account):
        self.messages = recording.messages
        self.account = account
        self.played = 0
        self.called = None
        self.result = None

    def take(self):
        self.played += 1
        return self.messages[self.played - 1]

    async def model(self, request):
        if self.played == len(self.messages):  # the recording ends at a tool's result, so neither side pays for more
            return Reply("Goodbye.", usage=USAGE)
        reply = self.next_reply(request)
        tools = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in request.tools]
        body = "".join(as_read(message.role, message) for message in request.messages)
        self.account.charge(tools, request.instructions, body, as_read("assistant", reply))
        return reply

    async def intake(self, request):
        """It finds no rule, and says that the user asks for the action that is about to be taken."""
        asked = request.messages[0]
        reply = Reply(json.dumps({"asks_for": [self.called], "rules_out": []}), usage=USAGE)
        self.account.charge(request.schema, request.instructions, as_read("user", asked), as_read("assistant", reply))
        self.account.tally["intake calls"] += 1
        return reply

    def next_reply(self, request):
        desk = desk_for(self.messages[self.played], request.agent)
        if desk != request.agent:
            return Reply(calls=[Call("transfer", {"to": desk, "reason": "It is their work."})], usage=USAGE)
        past = self.messages[: self.played]
        message = self.take()
        calls = []
        for name, arguments in calls_in(message):
            self.account.tally.update(arguments_in_view(request, name, arguments, past))
            self.account.tally.update(offers_in_view(request, name, past))
            self.result = self.take()["content"]  # taken now, since a write that is a duplicate does not run
            self.called = name
            calls.append(Call(name, arguments, f"c{self.played}"))
        return Reply(message["content"] or "", calls, USAGE)

    def tool(self, spec, declared):
        effect = EFFECTS.get(spec["name"]) if declared else None

        async def recorded(**arguments):
            if effect and self.result.startswith("Error"):  # or a write that failed would count as made
                raise ToolError(self.result)
            return self.result

        described = (spec["name"], spec["description"], spec["parameters"])
        return Tool.from_schema(*described, recorded, effect=effect, read_only=declared and not effect)


def team_for(recording, player, declared):
    agents = []
    for desk in DESKS:
        tools = [player.tool(spec, declared) for spec in recording.tools(desk)]
        agents.append(Agent(desk, recording.instructions(desk), tools))
    model = FunctionModel(player.model, compact_results=True)  # as every provider's model has it
    return Swarm(agents, "mesh", model=model, intake=FunctionModel(player.intake))


async def turns(recording, account, declared, rules_for=None):
    """`declared` gives the write tools their effects, and marks the others as read-only."""
    player = Player(recording, account)
    team = team_for(recording, player, declared)
    if rules_for:
        team = team.replace(constraints=rules_for(team))
    results = []
    while player.played < len(recording.messages) - 1:  # a last message of the user's has no recorded answer
        message = player.take()
        assert message["role"] == "user", f"the last turn ended early: {results[-1].gaps}"
        results.append(await team.run(message["content"], budget=BUDGET, after=results[-1] if results else None))
        assert results[-1].status in ("completed", "partial"), results[-1].gaps  # a write may have failed
    return results


async def replay(recording, account, declared):
    await turns(recording, account, declared)
    return account.tally
