"""A scripted model that plays both the user and the team of a retail task, for a provider on loopback.

The user gives an email address, asks for each action in a turn of its own, and confirms it in the next. The team looks
the order up, asks, and writes. A ticket number in the user's first message tells conversations apart.
"""

import json
import re
from collections import deque
from dataclasses import dataclass
from itertools import count

from benchmarks.tau.spoiling import spoiled
from swarm.compare.tau.tasks import stated_rules
from swarm.compare.tau.team import OWN
from swarm.core.prompts import USER_LEAVES
from tests.servers.provider import NO_RULES, Turn, is_a_reading


@dataclass
class Exchange:
    """What the user says, the calls that `agent` then makes, and its answer."""

    said: str
    agent: str
    calls: deque
    answer: str


class Player:
    """A script for `Provider`. With `spoil`, one write of each task is wrong, and no rule is recorded to stop it."""

    def __init__(self, checkout, tasks, *, spoil=False):
        self.checkout = checkout
        self.tasks = tasks
        self.spoil = spoil
        self.conversations = {}
        self.numbers = count()

    def __call__(self, body):
        text = json.dumps(body)
        tools = {each.get("function", each)["name"] for each in body.get("tools", ())}
        if is_a_reading(body):
            return NO_RULES
        ticket = re.search(r"ticket (\d+)", text)
        if not ticket:
            return self.open(text)
        exchanges = self.conversations[int(ticket[1])]
        if tools:
            return self.move(exchanges[0], tools)
        exchanges.popleft()
        return Turn(exchanges[0].said if exchanges else USER_LEAVES)

    def open(self, text):
        given = [task for task in self.tasks if json.dumps(task.instruction)[1:-1] in text]
        task = max(given, key=lambda task: len(task.instruction))  # one may be the start of another
        ticket = next(self.numbers)
        self.conversations[ticket] = deque(self.exchanges(task, ticket))
        return Turn(self.conversations[ticket][0].said)

    def exchanges(self, task, ticket):
        email = self.checkout.database["users"][task.user_id]["email"]
        calls = deque([("find_user_id_by_email", {"email": email})])
        actions = task.actions
        if self.spoil:
            actions = spoiled(self.checkout, task)
        elif rules := stated_rules(task):
            calls.append(("note", {"constraints": [rule.terms for rule in rules]}))
        yield Exchange(
            f"This is {email}, with ticket {ticket}.", "accounts", calls, " ".join(["Hello.", *task.outputs])
        )
        for action in actions:
            agent = next((name for name, tools in OWN.items() if action.name in tools), "accounts")
            looks = deque()
            if "order_id" in action.kwargs:
                looks.append(("get_order_details", {"order_id": action.kwargs["order_id"]}))
            yield Exchange(f"Please {action.name.replace('_', ' ')}.", agent, looks, "Shall I go ahead?")
            yield Exchange("Yes.", agent, deque([(action.name, action.kwargs)]), "I have seen to it.")

    def move(self, exchange, tools):
        if "delegate" in tools:
            return self.call("delegate", {"agent": exchange.agent, "task": exchange.said, "final": True})
        if "transfer" in tools and OWN[exchange.agent][0] not in tools:
            return self.call("transfer", {"to": exchange.agent, "reason": exchange.said})
        if exchange.calls:
            return self.call(*exchange.calls.popleft())
        return Turn(exchange.answer)

    def call(self, name, arguments):
        return Turn(calls=[(f"call_{next(self.numbers)}", name, json.dumps(arguments))])
