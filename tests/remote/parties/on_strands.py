"""Strands as a peer (`serve PORT`) and as a caller (`call URL MESSAGE...`). It runs in an environment of its own."""

import json
import sys

from strands import Agent
from strands.agent.a2a_agent import A2AAgent
from strands.models import Model
from strands.multiagent.a2a import A2AServer


class Counting(Model):
    update_config = structured_output = None

    def get_config(self):
        return {}

    async def stream(self, messages, *_, **__):
        yield {"messageStart": {"role": "assistant"}}
        for piece in ("Turn ", f"{sum(each['role'] == 'user' for each in messages)}."):
            yield {"contentBlockDelta": {"delta": {"text": piece}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn"}}


def agent(context):
    return Agent(Counting(), name="peer", description="Counts", callback_handler=None)


if sys.argv[1] == "serve":
    A2AServer(agent_factory=agent, port=int(sys.argv[2])).serve()
else:
    shop = A2AAgent(sys.argv[2])
    print(json.dumps([str(shop(text)).strip() for text in sys.argv[3:]]))
