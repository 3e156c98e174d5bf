import json

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination, TokenUsageTermination
from autogen_agentchat.messages import HandoffMessage
from autogen_agentchat.teams import Swarm
from autogen_core import FunctionCall
from autogen_core.models import ChatCompletionClient, CreateResult, ModelInfo, RequestUsage

from benchmarks.contestants import workload as w

INFO = ModelInfo(vision=True, function_calling=True, json_output=False, family="unknown", structured_output=False)


class RingModel(ChatCompletionClient):
    model_info = INFO
    create_stream = close = actual_usage = total_usage = count_tokens = remaining_tokens = capabilities = None

    def __init__(self, target):
        self.tool = f"transfer_to_{target}"

    async def create(self, *args, **kwargs):
        usage = RequestUsage(prompt_tokens=0, completion_tokens=0)
        if move := await w.model_call():
            name, arguments = move.spelt(self.tool)
            call = FunctionCall(id=move.id, name=name, arguments=json.dumps(arguments))
            return CreateResult(finish_reason="function_calls", content=[call], usage=usage, cached=False)
        return CreateResult(finish_reason="stop", content="done", usage=usage, cached=False)


def swarm(members, model_for, stop, **options):
    agents = [
        AssistantAgent(name, model_for(name), system_message=text, tools=tools, handoffs=peers, **options)
        for name, text, tools, peers in members
    ]
    return Swarm(agents, termination_condition=stop)


def ring(hops, working=False):
    """An agent keeps its turn from one tool to the next, which saves a pass through the group's manager."""
    team = swarm(
        w.ring_members(working),
        lambda name: RingModel(w.NEXT[name]),
        TextMentionTermination("done"),
        max_tool_iterations=len(w.WORK) + 1,
    )

    async def run():
        messages = (await team.run(task=w.TASK)).messages
        await team.reset()  # without it, the next run would continue this conversation
        return sum(isinstance(message, HandoffMessage) for message in messages), messages[-1].to_text()

    return run


async def play(scene):
    """Its docs advise termination conditions for messages and for tokens."""
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    model = OpenAIChatCompletionClient(model="scripted", base_url=scene.url, api_key="none", model_info=INFO)
    stop = TextMentionTermination("done")
    if scene.tokens:
        stop |= TokenUsageTermination(max_total_token=scene.tokens)
    elif scene.advised:
        stop |= MaxMessageTermination(20 + 3 * (scene.hops or 0))
    result = await swarm(scene.agents(), lambda _: model, stop).run(task=scene.task)
    return "returns" if "done" in result.stop_reason else "returns its messages and a stop reason"
