"""The mistakes that are found when a team is built."""

from collections.abc import Iterator, Mapping

from swarm.building.lineup import Lineup
from swarm.core.roster import Fresh
from swarm.definitions.agent import Agent
from swarm.definitions.guards import Guards
from swarm.definitions.settings import TeamSettings
from swarm.definitions.tools import Tool
from swarm_contracts import Constraint
from swarm_routing import did_you_mean

_SHOWN = ("name", "description", "tools", "accepts")
CARRIES = ("contract", "transcript", "summary")
_RETURNS = ("any", "sender", "never")


def settings(team: TeamSettings) -> Iterator[str]:
    """Mistakes that can be seen before the routes are read."""
    if not team.agents or not all(isinstance(agent, Agent) for agent in team.agents):
        yield f"Swarm({list(team.agents)!r}): give a list of one or more Agents."
        return
    names = [agent.name.casefold() for agent in team.agents]
    for agent in team.agents:
        if names.count(agent.name.casefold()) > 1:
            yield f"Two agents are named {agent.name!r}. Give each its own name."
    routes = team.routes
    if routes is None and len(names) > 1 and not team.agents[0].delegates:
        yield "routes: say who may transfer to whom, such as routes={'triage': ['orders']} or routes='mesh'."
    if routes not in (None, "mesh") and not (isinstance(routes, Mapping) or hasattr(routes, "adjacency")):
        yield f"routes={routes!r}: give a dict, a networkx.DiGraph or 'mesh'."
    if not callable(team.carry) and team.carry not in CARRIES:
        yield f"carry={team.carry!r} is no policy or function. {did_you_mean(team.carry, CARRIES)}"
    if team.returns not in _RETURNS and not (type(team.returns) is int and team.returns > 0):
        yield f"returns={team.returns!r} is no policy or number of visits. {did_you_mean(team.returns, _RETURNS)}"
    for part in team.show:
        if part not in _SHOWN:
            yield f"show: {part!r} cannot be shown. {did_you_mean(part, _SHOWN)}"
    for name, least in (("room", 2_000), ("width", 1), ("depth", 1)):
        if type(value := getattr(team, name)) is not int or value < least:
            yield f"{name}={value!r}: give a whole number, {least} or more."
    yield from _kinds(team)


def _kinds(team: TeamSettings) -> Iterator[str]:
    if not isinstance(team.instructions, str):
        yield f"instructions={team.instructions!r}: give text. For a function, use Agent(instructions=)."
    if not isinstance(team.constraints, list | tuple) or not all(type(each) is Constraint for each in team.constraints):
        yield f"constraints={team.constraints!r}: give a list such as [Constraint('No email', forbids=['email'])]."
    if not isinstance(team.guards, Guards):
        yield f"guards={team.guards!r}: name each function's stage, as in Guards(input=fn)."
    if isinstance(team.intake, bool) and team.intake:
        yield "intake=True: leave it out to use the team's model, or give a model or a function."
    if team.deps is not None and not callable(team.deps):
        yield "deps: give a function that builds the dependencies, as in deps=lambda context: Deps(...)."


def members(team: Lineup) -> Iterator[str]:
    """Mistakes in how the agents refer to each other."""
    for agent in team.agents:
        yield from (f"Agent {agent.name!r}: {problem}" for problem in _references(team, agent))
    finishers = [
        agent.name
        for agent in team.agents
        if agent.can_finish and (agent.run or agent.remote or agent.uses_model or team.is_supervised)
    ]
    yield from team.graph.problems(finishers, {agent.name: agent.delegates for agent in team.agents})
    for agent in team.agents:
        for problem in agent.router.problems(team.routed_to(agent.name)) if agent.router else ():
            yield f"Agent {agent.name!r}: {problem}"
    for text, condition in team.conditions.items():
        if not callable(condition):
            yield f"done_when: {text!r} is not a function of the contract."


def _references(team: Lineup, agent: Agent) -> Iterator[str]:
    rule = agent.join.card()
    for field, names, known in (
        ("sees", agent.sees or (), team.members),
        ("delegates", agent.delegates, [name for name in team.members if name != agent.name]),
        ("join", (*rule.priority, *filter(None, [rule.reviewer])), agent.delegates),
    ):
        for name in names:
            if name not in known:
                yield f"{field} names {name!r}, which it cannot. {did_you_mean(name, known)}"
    if agent.uses_model and not team.models[agent.name]:
        yield "it has no model. Pass model= to it or to the Swarm, or make it a Python agent with run=."
    if agent.needs and team.settings.deps is None:
        yield f"it needs {list(agent.needs)}, but the team has no deps=."
    for tool in agent.toolbox.values():
        for need in tool.options.get("requires", ()):
            yield from (f"{tool.name!r} requires {need.name!r}, {problem}" for problem in _freshness(team, tool, need))


def _freshness(team: Lineup, tool: Tool, need: Fresh) -> Iterator[str]:
    reads = {each.name for each in team.tools() if not each.effect}
    theirs, ours = team.arguments_of(need.name), list(tool.schema.get("properties", ()))
    if need.name not in reads:
        yield f"which is no read tool of the team. {did_you_mean(need.name, reads)}"
    elif need.about is None and theirs and not team.subject_of(tool, need):
        example = {theirs[0]: ours[0] if ours else "..."}
        yield (
            "and they share no argument, so a result about anything would do. "
            f"Name the subject, as in about={example}, or give about={{}} if any result will do."
        )
    elif not (
        isinstance(need.about or {}, Mapping)
        and all(a in theirs and b in ours for a, b in team.subject_of(tool, need).items())
    ):
        yield f"and about={need.about!r} must map some of {theirs} to some of {ours}."
