"""The bill of a provider with a prefix cache, in uncached input tokens.

A request is a head (its tools, then its instructions) and a body (its messages). A head that any conversation has sent
is cached. So is the longest start that the body shares with an earlier body under that head in the same conversation,
counting the reply to it.
"""

import json
from collections import Counter, defaultdict
from os.path import commonprefix

from benchmarks.tokenizer import tokens

LEAST_CACHED = 1_024  # a shorter prefix is billed in full
CACHED_PRICE = 0.1
OUTPUT_PRICE = 4


def compact(value):
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"))


def written(role, text, calls=()):
    """A message as the provider reads it. Each call is a name and its arguments."""
    spelt = "".join(f"{name}({compact(arguments)})" for name, arguments in calls)
    return f"<{role}>{text or ''}{spelt}\n"


class Provider:
    def __init__(self):
        self.head_sizes = {}

    def conversation(self):
        return Account(self.head_sizes)


class Account:
    """One conversation's bill."""

    def __init__(self, head_sizes):
        self.head_sizes = head_sizes
        self.bodies = defaultdict(list)
        self.tally = Counter()

    def charge(self, tools, instructions, body, reply):
        head = compact(tools) + instructions
        cached = 0
        shared = ""
        if head in self.head_sizes:
            starts = (commonprefix([earlier, body]) for earlier in self.bodies[head])  # noqa: RUF071 (text, not paths)
            shared = max(starts, key=len, default="")
            cached = self.head_sizes[head] + tokens(shared)
        else:
            self.head_sizes[head] = tokens(head)
        if cached >= LEAST_CACHED:
            fresh = tokens(body.removeprefix(shared))
        else:
            cached = 0
            fresh = self.head_sizes[head] + tokens(body)
        self.bodies[head].append(body + reply)
        billed = fresh + CACHED_PRICE * cached + OUTPUT_PRICE * tokens(reply)
        self.tally.update(calls=1, sent=cached + fresh, cached=cached, billed=billed)
