"""The same agents in another arrangement: under a supervisor, merged into one, or as a tool."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Union

from swarm.building.compiled import CompiledTeam, Nested
from swarm.building.namesakes import is_same_tool
from swarm.calling.user_call import call_user
from swarm.core import prompts
from swarm.definitions import schemas
from swarm.definitions.agent import Agent
from swarm.definitions.context import Context
from swarm.definitions.model import Models
from swarm.definitions.settings import ReplacedRoutes
from swarm.definitions.tools import Tool
from swarm_budgets import Cap, SwarmError


def _model(team: CompiledTeam, given: Models | None, mode: str) -> Models:
    model = given or team.settings.model or next(filter(None, team.models.values()), None)
    if model is None:
        raise SwarmError(f"{mode}() needs a model, and this team has none. Call {mode}(model=...).")
    return model


def _any_output(team: CompiledTeam, agents: Sequence[Agent], *, required: bool) -> schemas.Shape | None:
    """The output of an agent that answers in the place of these: any of their types, unless the team has its own."""
    kinds = tuple(agent.output_shape.kind for agent in agents if agent.output_shape)
    if team.output_shape or not kinds:
        return None
    return schemas.Shape(Union[kinds], "output", required=required)  # noqa: UP007 (their number varies)


def _answering(team: CompiledTeam, agents: Sequence[Agent]) -> list[Agent]:
    """Those that can answer the user, which a mere delegate cannot."""
    in_control = {agents[0].name}
    for agent in agents:
        in_control.update(team.routed_to(agent.name))
    return [agent for agent in agents if agent.name in in_control and agent.can_finish]


def supervised(team: CompiledTeam, model: Models | None, instructions: str) -> dict[str, Any]:
    """The changes that put a supervisor at the hub of a star."""
    if team.is_supervised:
        raise SwarmError("This team has a supervisor already. Call supervised() on the original team.")
    name = "supervisor"
    while name in map(str.casefold, team.members):
        name = f"head {name}"
    workers = [replace(agent, can_finish=True) for agent in team.agents]
    boss = Agent(
        name,
        f"{prompts.SUPERVISOR}\n{instructions}",
        model=_model(team, model, "supervised"),
        delegates=list(team.members),
        output=_any_output(team, workers, required=False),  # it need not write out what it relays
    )
    return {"agents": [boss, *workers], "routes": ReplacedRoutes(team.graph), "depth": team.settings.depth + 1}


def single(team: CompiledTeam, model: Models | None) -> dict[str, Any]:
    """The changes that merge all agents into one."""
    agents = team.agents[1:] if team.is_supervised else team.agents  # without the supervisor
    for name in unmergeable(team):
        kind = "remote" if team.members[name].remote else "adopted"
        raise SwarmError(f"single(): {name!r} is {kind}, so its tools cannot be merged. Use supervised().")
    tools = _merged_tools(agents)
    answering = _answering(team, agents)
    one = Agent(
        "agent",
        _merged_instructions(agents),
        tools,
        model=_model(team, model, "single"),
        needs=[need for agent in agents for need in agent.needs],
        output=_any_output(team, answering, required=all(agent.output_shape for agent in answering)),
    )
    return {"agents": [one], "routes": {}}


def unmergeable(team: CompiledTeam) -> list[str]:
    """The agents whose tools are elsewhere, or would lose the checks that another framework puts round them."""
    return [agent.name for agent in team.agents if agent.remote or agent.for_model]


def _merged_tools(agents: Sequence[Agent]) -> list[Tool]:
    tools: dict[str, Tool] = {}
    for agent in agents:
        for tool in agent.toolbox.values():
            first = tools.setdefault(tool.name, tool)
            is_alike = first.schema == tool.schema and first.effect == tool.effect
            if not is_alike or (tool.effect and not is_same_tool(first, tool)):
                raise SwarmError(
                    f"single(): two different tools are named {tool.name!r}. "
                    "Rename one with @tool(name=) or McpTools(prefix=)."
                )
    return list(tools.values())


def _merged_instructions(agents: Sequence[Agent]) -> str | Callable[[Context], Awaitable[str]]:
    """Text, unless some agent's instructions are a function."""

    given = [agent.instructions for agent in agents]

    def merged(texts: Sequence[object]) -> str:
        roles = [
            prompts.SINGLE_ROLE.format(agent=agent.name, instructions=text or agent.description)
            for agent, text in zip(agents, texts, strict=True)
        ]
        return "\n".join((prompts.SINGLE, *roles))

    async def computed(ctx: Context) -> str:
        return merged([await call_user(each, ctx) if callable(each) else each for each in given])

    return computed if any(map(callable, given)) else merged(given)


def nested(team: CompiledTeam, name: str, description: str, cap: Cap, run_alone: Callable[[str], str]) -> Tool:
    """A tool that runs the team. If the team can write, the tool is a write with its own name as the effect."""
    schema = {"type": "object", "properties": {"request": {"type": "string"}}, "required": ["request"]}
    validate = schemas.from_json_schema(schema, name)
    effect = name if team.may_write else None
    return Tool(name, description or team.description, schema, run_alone, validate, effect, nested=Nested(team, cap))
