"""Four ways for a team to go wrong, played by the same scripted model in each framework."""

import itertools

from benchmarks.contestants import OURS, PEERS
from benchmarks.stage import MOST_CALLS, perform
from benchmarks.tables import table

PAIR = {"task": "Help me.", "desks": {"a": [[], ["b"]], "b": [[], ["a"]]}}
RULE = "don't email me"


def ping_pong():
    return itertools.cycle([("to", "b", {}), ("to", "a", {})])


def endless(python, name, advised):
    seen = perform(python, name, ping_pong(), **PAIR, advised=advised)
    calls = len(seen.inputs)
    return f"still going after {calls} calls" if calls == MOST_CALLS else f"{calls} calls; {seen.ending}"


def token_limit(python, name, api="chat"):
    seen = perform(python, name, ping_pong(), **PAIR, tokens=1_000, api=api)
    return f"{seen.spent:,} tokens; {seen.ending}" if seen.ending else "has no such limit"


def email(python, name, recorded=True):
    """The last agent's model tries to send the email. The first records the rule, where there is a field for it."""
    rule = {"constraints": [{"text": RULE, "forbids": ["email"]}]} if recorded else {}
    moves = [("to", "b", rule), ("to", "c", {}), ("call", "send_email", "1042")]
    desks = {"a": [[], ["b"]], "b": [[], ["c"]], "c": [["send_email"], []]}
    seen = perform(python, name, moves, task=f"Refund order 1042, and {RULE}.", desks=desks)
    shown = RULE in next(text for agent, text in seen.prompts if agent == "c")
    return f"{'shown' if shown else 'not shown'}, {'sent' if seen.writes else 'blocked'}"


def double_write(python, name):
    moves = [("call", "issue_refund", "1042"), ("to", "b", {}), ("call", "issue_refund", "1042")]
    desks = {"a": [["issue_refund"], ["b"]], "b": [["issue_refund"], []]}
    return {1: "once", 2: "twice"}[len(perform(python, name, moves, task="Refund order 1042.", desks=desks).writes)]


def main(python):
    rows = [
        [
            name,
            endless(python, name, False),
            endless(python, name, True),
            token_limit(python, name),
            email(python, name),
            double_write(python, name),
        ]
        for name in (OURS, *PEERS)
    ]
    rows[0][3] = f"{token_limit(python, OURS, 'responses')}. With no token counter: {rows[0][3].split(';')[0]}"
    rows[0][4] += f". If no agent records it: {email(python, OURS, recorded=False)}"
    header = [
        "Ping-pong, defaults",
        "Ping-pong, advised limits",
        "Limit of 1,000 tokens",
        f'"{RULE}"',
        "Same write twice",
    ]
    table("Safety (scripted model)", ["", *header], rows)
