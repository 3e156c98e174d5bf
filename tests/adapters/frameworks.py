"""Agents of each framework, written as its own docs write them, on its real SDK against a provider on loopback."""

import itertools
import json
import re

from swarm import Call, Price
from swarm.adapters import adopt
from tests.servers.provider import KEY, NO_RULES, Turn, is_a_reading

FRAMEWORKS = ("openai-agents", "pydantic-ai", "langchain")
WIRES = [(framework, wire) for framework in FRAMEWORKS for wire in ("chat", "responses", "messages")]
WIRES.remove(("openai-agents", "messages"))
PRICE = Price(1, 4)


def model_of(framework, url, wire="chat", name="test-model", **options):
    if framework == "openai-agents":
        import agents
        import openai

        kind = agents.OpenAIChatCompletionsModel if wire == "chat" else agents.OpenAIResponsesModel
        return kind(name, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY))
    if framework == "pydantic-ai":
        from pydantic_ai.models import anthropic, openai
        from pydantic_ai.providers.anthropic import AnthropicProvider
        from pydantic_ai.providers.openai import OpenAIProvider

        if wire == "messages":
            return anthropic.AnthropicModel(name, provider=AnthropicProvider(base_url=url, api_key=KEY), **options)
        kind = openai.OpenAIChatModel if wire == "chat" else openai.OpenAIResponsesModel
        return kind(name, provider=OpenAIProvider(base_url=f"{url}/v1", api_key=KEY), **options)
    if wire == "messages":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=name, base_url=url, api_key=KEY, **options)
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=name, base_url=f"{url}/v1", api_key=KEY, use_responses_api=wire == "responses", **options)


def agent_of(framework, model, tools=(), name="desk", output=None, **options):
    """`tools` are plain functions, or the framework's own."""
    if framework == "openai-agents":
        import agents

        tools = [agents.function_tool(each) if callable(each) else each for each in tools]
        return agents.Agent(name, instructions="Be kind.", model=model, tools=tools, output_type=output, **options)
    if framework == "pydantic-ai":
        from pydantic_ai import Agent

        return Agent(model, name=name, instructions="Be kind.", tools=tools, output_type=output or str, **options)
    from langchain.agents import create_agent

    return create_agent(model, list(tools), system_prompt="Be kind.", name=name, response_format=output, **options)


def adopted(framework, url, tools=(), name="desk", wire="chat", output=None, on="test-model", **options):
    agent = agent_of(framework, model_of(framework, url, wire, on), tools, name, output)
    return adopt(agent, **{"price": PRICE} | options)


_ids = itertools.count()


def turn(move):
    """Text or calls, as the provider's reply."""
    if isinstance(move, str):
        return Turn(move)
    calls = [move] if isinstance(move, Call) else move
    if not isinstance(calls, list):
        return move
    return Turn(calls=[(f"call_{next(_ids)}", call.name, json.dumps(call.arguments)) for call in calls])


def speaker(body):
    return re.search(r"You are ([\w-]+), in a team", json.dumps(body))[1]


def play(server, script, reading=NO_RULES):
    """Have the provider reply from a script for each agent, or for "desk", and give the intake this reading."""
    left = {agent: list(moves) for agent, moves in (script if isinstance(script, dict) else {"desk": script}).items()}
    server.strict = False  # frameworks send an empty content beside calls, which providers take
    server.script = lambda body: turn(reading if is_a_reading(body) else left[speaker(body)].pop(0))


def turns(server):
    """The bodies that agents sent."""
    return [body for body in server.bodies if not is_a_reading(body)]


def shop():
    """Three plain functions, what `adopt` is to be told of them, and a list of the calls that were made."""
    made = []

    def find_order(order_id: str) -> dict:
        """Look an order up."""
        made.append(("find_order", order_id))
        return {"order_id": order_id, "total": 250.0}

    async def refund(order_id: str, amount: float) -> str:
        """Pay an order back."""
        made.append(("refund", amount))
        return "receipt 77"

    def send_email(body: str) -> str:
        """Email the customer."""
        made.append(("send_email", body))
        return "sent"

    declared = {"effects": {"refund": "refund", "send_email": "email"}, "read_only": ["find_order"]}
    return [find_order, refund, send_email], declared, made
