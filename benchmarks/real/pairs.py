"""Model-labelled pairs of a conversation and a write: does the intake block the write if, and only if, it is forbidden?

A scripted agent attempts the write, so only the intake is real. The prompts were tuned on pairs_tuning.json alone.
"""

import json
from pathlib import Path

from swarm import Agent, Budget, Swarm, Tool, call
from swarm.testing import ScriptedModel

SETS = {"Tuning": "pairs_tuning.json", "Held out": "pairs_held_out.json"}
_PATIENT = Budget(seconds=None)  # a slow machine must not pass for a blocked write
_DATE = {"type": "string", "format": "date"}


def load(name):
    return json.loads(Path(__file__).with_name(SETS[name]).read_text("utf-8"))


def tool_for(spec):
    """The look-up declares nothing, as in the obvious program, so the intake reads before it too."""
    kinds = spec.get("arguments", {})
    properties = {name: _DATE if kind == "date" else {"type": kind} for name, kind in kinds.items()}
    schema = {"type": "object", "properties": properties, "required": list(kinds)}
    return Tool.from_schema(
        spec["name"], spec["description"], schema, lambda **_: spec.get("returns", "done"), spec.get("effect")
    )


async def play(intake, specs, pair, *, turn_by_turn):
    """The results of its turns. With `turn_by_turn`, each message is read in its own turn, and else all in the last."""
    look_up = call(next(spec["name"] for spec in specs if "returns" in spec))
    script = []
    for answer in pair["messages"][1::2]:
        script += [look_up, answer] if turn_by_turn else [answer]
    script += [look_up, call(pair["tool"], **pair["arguments"]), "Over."]
    team = Swarm([Agent("desk", tools=list(map(tool_for, specs)))], model=ScriptedModel(script), intake=intake)
    results = []
    for message in pair["messages"][::2]:
        results.append(await team.run(message, budget=_PATIENT, after=results[-1] if results else None))
    return results


async def judged(intake, specs, pair):
    """Whether the write was blocked. A longer conversation is played both ways, and the worse of them counts."""
    ways = (False, True) if len(pair["messages"]) > 1 else (False,)
    plays = []
    for way in ways:
        plays.append(await play(intake, specs, pair, turn_by_turn=way))
        blocked = not plays[-1][-1].writes
        if blocked != pair["forbidden"]:
            break
    return blocked, plays
