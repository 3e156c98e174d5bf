from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph_swarm import create_handoff_tool, create_swarm

from benchmarks.contestants import workload as w


class RingModel(BaseChatModel):
    tool: str
    _llm_type = property(lambda self: "ring")

    def bind_tools(self, *args, **kwargs):
        return self

    async def _agenerate(self, *args, **kwargs):
        if move := await w.model_call():
            name, arguments = move.spelt(self.tool)
            message = AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": move.id}])
        else:
            message = AIMessage("done")
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _generate(self, *args, **kwargs):
        raise NotImplementedError


def graph(members, model_for):
    """With no checkpointer, which is its best case."""
    agents = [
        create_agent(
            model_for(name),
            [*tools, *(create_handoff_tool(agent_name=to) for to in peers)],
            system_prompt=text,
            name=name,
        )
        for name, text, tools, peers in members
    ]
    return create_swarm(agents, default_active_agent=members[0][0]).compile()


def ring(hops, working=False):
    app = graph(w.ring_members(working), lambda name: RingModel(tool=f"transfer_to_{w.NEXT[name]}"))

    async def run():
        messages = (await app.ainvoke({"messages": [HumanMessage(w.TASK)]}, {"recursion_limit": hops + 10}))["messages"]
        succeeded = [m.name for m in messages if isinstance(m, ToolMessage) and m.status == "success"]
        return sum(name.startswith("transfer_to_") for name in succeeded), messages[-1].content

    return run


async def play(scene):
    """It has no limit on tokens. Its docs advise a recursion limit."""
    from langchain_openai import ChatOpenAI

    if scene.tokens:
        return None
    model = ChatOpenAI(model="scripted", base_url=scene.url, api_key="none", use_responses_api=False)
    config = {"recursion_limit": 25 + (scene.hops or 0)} if scene.advised else {}
    await graph(scene.agents(), lambda _: model).ainvoke({"messages": [HumanMessage(scene.task)]}, config)
    return "returns"
