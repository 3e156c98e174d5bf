"""Replay recorded airline conversations through a team of four, and measure what each holder was shown.

    python -m benchmarks.airline ../shared/data/tau-airline.json

The recorded decisions are fixed, so this measures what the framework costs and loses, not how well a model reasons.
"""

import asyncio
import json
import sys
from collections import Counter, deque

from benchmarks.desks import DESKS, OPEN_TO_ALL, OWNERS
from benchmarks.tables import table
from swarm import Agent, Budget, Call, Reply, Swarm, Tool, delegate, transfer
from swarm.compare import tau_conversations
from swarm.testing import FunctionModel, estimated
from swarm_contracts.compact import leaves
from swarm_contracts.shown import Shown

BUDGET = Budget(hops=100, calls=200, tokens=5_000_000, repeats=100)
SUMMARY_CHARS = 1_500


class Recording:
    """Plays one conversation's model and tools. A transfer falls wherever the next call belongs to another agent."""

    def __init__(self, messages, tally):
        self.left = deque(message for message in messages if message["role"] != "system")
        self.past = []
        self.made = []
        self.tally = tally

    def take(self):
        self.past.append(self.left.popleft())
        return self.past[-1]

    def tool(self, name):
        async def recorded(**arguments):
            self.made.append((name, arguments))
            return self.take()["content"]

        return Tool.from_schema(name, "", {"type": "object"}, recorded, read_only=True)

    def owners_ahead(self):
        """Who owns each call between here and the turn's answer."""
        for message in self.left:
            if message["role"] == "assistant" and not message.get("tool_calls"):
                return
            for call in message.get("tool_calls") or ():
                if call["function"]["name"] in OWNERS:
                    yield OWNERS[call["function"]["name"]]

    async def reply(self, request):
        shown = request.text.removeprefix(request.instructions)
        self.tally.update(calls=1, size=len(shown))
        if request.purpose == "summary":  # no model is here to write one, so it is the record's last lines
            return estimated(request, shown[-SUMMARY_CHARS:])
        return estimated(request, self.move(request.agent, shown))

    def move(self, agent, shown):
        if not self.left:  # the recording ends at a tool's result
            return "Goodbye."
        calls = [call["function"] | {"id": call["id"]} for call in self.left[0].get("tool_calls") or ()]
        owner = OWNERS.get(calls[0]["name"], agent) if calls else agent
        if agent == "supervisor" and calls:  # it knows when an answer can go straight to the user, as no real one would
            ahead = list(self.owners_ahead()) or ["accounts"]
            return delegate(ahead[0], "Go on with the user's request.", final=len(set(ahead)) == 1)
        if agent not in (owner, "agent"):
            return "Done my part." if "Your task, from" in shown else transfer(owner, f"It needs {calls[0]['name']}.")
        if calls and calls[0]["name"] in OWNERS:
            self.count_values(json.loads(calls[0]["arguments"]), shown)
        return Reply(
            self.take()["content"] or "", [Call(call["name"], call["arguments"], call["id"]) for call in calls]
        )

    def count_values(self, arguments, shown):
        """Of the argument values that the recorded transcript held so far, how many can the holder see?"""
        asked = (call["function"]["arguments"] for message in self.past for call in message.get("tool_calls") or ())
        transcript, visible = Shown("\n".join([*(m.get("content") or "" for m in self.past), *asked])), Shown(shown)
        for value in set(leaves(arguments)):
            if transcript.has(value):
                self.tally.update(values=1, visible=visible.has(value))


async def replay(messages, mode="swarm", carry="contract", tally=None):
    """Returns the calls that were made and each turn's result."""
    recording = Recording(messages, Counter() if tally is None else tally)
    tools = {name: recording.tool(name) for name in (*OWNERS, *OPEN_TO_ALL)}
    agents = [Agent(name, "", [tools[tool] for tool in (*own, *OPEN_TO_ALL)]) for name, own in DESKS.items()]
    team = Swarm(agents, "mesh", model=FunctionModel(recording.reply), carry=carry)
    team = {"swarm": lambda: team, "supervised": team.supervised, "single": team.single}[mode]()
    results = []
    while len(recording.left) > 1:  # a last message of the user's has no recorded answer
        after = results[-1] if results else None
        results.append(await team.run(recording.take()["content"], budget=BUDGET, after=after))
    return recording.made, results


async def measure(conversations, mode, carry):
    tally = Counter()
    for conversation in conversations:
        await replay(conversation.messages, mode, carry, tally)
    return tally


async def main(path):
    conversations = tau_conversations(path)
    ways = [(mode, carry) for mode in ("swarm", "supervised") for carry in ("contract", "transcript", "summary")]
    tallies = {way: await measure(conversations, *way) for way in (*ways, ("single", "contract"))}
    rows = []
    for (mode, carry), tally in tallies.items():
        in_all = tally["size"] / tallies["swarm", "transcript"]["size"]
        visible = f"{tally['visible'] / tally['values']:.1%} of {tally['values']:,}"
        rows.append([mode, carry, f"{tally['calls']:,}", f"{in_all:.2f}", visible])
    header = ["Mode", "Carry", "Calls", "Size of all prompts", "Values visible"]
    table(f"{len(conversations)} conversations (replayed model)", header, rows)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
