"""A recorded conversation, as both sides replay it."""

import json
from dataclasses import dataclass

from benchmarks.desks import DESKS, OPEN_TO_ALL, OWNERS


@dataclass
class Recording:
    policy: str
    messages: list
    specs: dict  # each tool's name, description and parameters

    @classmethod
    def of(cls, messages, specs):
        return cls(messages[0]["content"], list(messages[1:]), specs)

    def instructions(self, desk):
        return f"{self.policy}\nYou are the {desk} desk."

    def tools(self, desk):
        return [self.specs[name] for name in (*DESKS[desk], *OPEN_TO_ALL)]


def calls_in(message):
    """The name and arguments of each call. A recorded reply has at most one."""
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def desk_for(message, holder):
    """Who must hold control to give this reply."""
    for name, _ in calls_in(message):
        if name in OWNERS:
            return OWNERS[name]
    return holder
