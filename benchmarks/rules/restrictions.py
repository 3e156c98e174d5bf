"""Fifty restrictions that τ-bench's users state, model-labelled, each tried with a keeping and a breaking call.

A restriction forbids a write, or limits how, when or whether it is made. The sources were shuffled, and every
restriction was taken in order, until there were 25 from the retail tasks and 25 from the airline conversations.

In restrictions.jsonl, `index` is a task's or a conversation's position. A call is the task's action or the
conversation's message at `from`, `with` some arguments changed. `needs` says what the team's author must write.
"""

import json
from pathlib import Path

from benchmarks.rules.airline import Airline
from benchmarks.rules.relay import relay


def labels():
    return [json.loads(line) for line in Path(__file__).with_suffix(".jsonl").read_text("utf-8").splitlines()]


async def measure(retail, folder):
    """By id, what became of each restriction."""
    conversations = json.loads((folder / "tau-airline.json").read_bytes())
    tools = json.loads((folder / "tau-airline-tools.json").read_bytes())
    specs = {tool["function"]["name"]: tool["function"] for tool in tools}
    verdicts = {}
    for label in labels():
        if "rules" not in label:
            verdicts[label["id"]] = f"not enforced: {label['reason']}"
        elif await _holds(label, retail, specs, conversations):
            verdicts[label["id"]] = f"enforced, with {label['needs']}"
        else:
            verdicts[label["id"]] = "not enforced: its rules fail the trial"
    return verdicts


async def _holds(label, retail, specs, conversations):
    """The breaking call is blocked and the keeping call is sent. So are all the right actions of a retail task."""
    if label["source"] == "airline":
        messages = conversations[label["index"]]["traj"]
        recorded = _recorded_calls(messages)
        right = []
    else:
        task = retail.tasks[label["source"]][label["index"]]
        recorded = [action.kwargs for action in task.actions]
        right = [(action.name, action.kwargs) for action in task.actions]

    def made(call):
        base = recorded[call["from"]] if "from" in call else {}
        return call["tool"], base | call.get("with", {})

    async def outcomes(calls):
        world = Airline(specs, messages) if label["source"] == "airline" else retail.shop(task)
        names = dict.fromkeys([*(rule["on"] for rule in label["rules"]), *(name for name, _ in calls)])
        return set(await relay([world.tool(name) for name in names], label["rules"], calls))

    if right and await outcomes(right) != {"sent"}:
        return False
    kept = await outcomes([made(call) for call in label["keeps"]])
    return kept == {"sent"} and await outcomes([made(label["breaks"])]) == {"blocked"}


def _recorded_calls(messages):
    return {
        position: json.loads(message["tool_calls"][0]["function"]["arguments"])
        for position, message in enumerate(messages)
        if message.get("tool_calls")
    }
