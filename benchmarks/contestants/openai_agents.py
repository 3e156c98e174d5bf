import json

from agents import (
    Agent,
    HandoffOutputItem,
    Model,
    ModelResponse,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    Usage,
    function_tool,
)
from openai import AsyncOpenAI
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from benchmarks.contestants import workload as w

CONFIG = RunConfig(tracing_disabled=True)


class RingModel(Model):
    stream_response = None

    def __init__(self, target):
        self.tool = f"transfer_to_{target}"

    async def get_response(self, *args, **kwargs):
        if move := await w.model_call():
            name, arguments = move.spelt(self.tool)
            item = ResponseFunctionToolCall(
                type="function_call", call_id=move.id, name=name, arguments=json.dumps(arguments)
            )
        else:
            text = ResponseOutputText(type="output_text", text="done", annotations=[])
            item = ResponseOutputMessage(type="message", id="msg", role="assistant", status="completed", content=[text])
        return ModelResponse(output=[item], usage=Usage(), response_id=None)


def entry(members, model_for):
    agents = {
        name: Agent(name=name, instructions=text, tools=list(map(function_tool, tools)), model=model_for(name))
        for name, text, tools, _ in members
    }
    for name, _, _, peers in members:
        agents[name].handoffs = [agents[peer] for peer in peers]
    return next(iter(agents.values()))


def ring(hops, working=False):
    first = entry(w.ring_members(working), lambda name: RingModel(w.NEXT[name]))

    async def run():
        result = await Runner.run(first, w.TASK, max_turns=3 * hops + 1, run_config=CONFIG)
        return sum(isinstance(item, HandoffOutputItem) for item in result.new_items), result.final_output

    return run


async def play(scene):
    """It has no limit on tokens. Its docs advise a handler for the limit on turns."""
    if scene.tokens:
        return None
    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=scene.url, api_key="none"))
    options = {"error_handlers": {"max_turns": lambda _: "stopped"}} if scene.advised else {}
    options |= {"max_turns": 3 * scene.hops} if scene.hops else {}
    result = await Runner.run(entry(scene.agents(), lambda _: model), scene.task, run_config=CONFIG, **options)
    return "returns the `max_turns` handler's text" if result.final_output == "stopped" else "returns"
