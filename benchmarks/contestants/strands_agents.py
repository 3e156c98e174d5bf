"""A handoff here is an ordinary tool call, after which the agent must still end its turn: one more call a hop."""

import json

from strands import Agent, tool
from strands.models import Model
from strands.multiagent import Swarm

from benchmarks.contestants import workload as w


class RingModel(Model):
    update_config = structured_output = None

    def __init__(self, target):
        self.target = target
        self.handed_off = False

    async def stream(self, *args, **kwargs):
        handed_off = self.handed_off
        move = await w.model_call(may_move=not handed_off)
        self.handed_off = move is not None and move.tool == w.HANDOFF
        yield {"messageStart": {"role": "assistant"}}
        if move:
            name, arguments = move.spelt("handoff_to_agent", agent_name=self.target, message="continue")
            yield {"contentBlockStart": {"start": {"toolUse": {"name": name, "toolUseId": move.id}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(arguments)}}}}
        else:
            yield {"contentBlockDelta": {"delta": {"text": "ok" if handed_off else "done"}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if move else "end_turn"}}

    def get_config(self):
        return {}


def swarm(members, model_for, **limits):
    agents = [
        Agent(model_for(name), name=name, system_prompt=text, tools=list(map(tool, tools)), callback_handler=None)
        for name, text, tools, _ in members
    ]
    return Swarm(agents, **limits)


def room_for(hops):
    return {"max_handoffs": hops + 1, "max_iterations": hops + 1}


def ring(hops, working=False):
    team = swarm(w.ring_members(working), lambda name: RingModel(w.NEXT[name]), **room_for(hops))

    async def run():
        result = await team.invoke_async(w.TASK)
        return len(result.node_history) - 1, str(result.results[result.node_history[-1].node_id].result).strip()

    return run


async def play(scene):
    """Its docs advise detecting repetitive handoffs, and give `limits` for tokens."""
    from strands.models.openai import OpenAIModel

    model = OpenAIModel(client_args={"base_url": scene.url, "api_key": "none"}, model_id="scripted")
    detection = {"repetitive_handoff_detection_window": 8, "repetitive_handoff_min_unique_agents": 3}
    limits = room_for(scene.hops) if scene.hops else detection if scene.advised else {}
    team = swarm(scene.agents(), lambda _: model, **limits)
    result = await team.invoke_async(scene.task, limits={"total_tokens": scene.tokens} if scene.tokens else None)
    return f"`{result.status.value}`"
