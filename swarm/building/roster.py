"""Describing a team as the plain data that the core plans with."""

import json
import re
from collections.abc import Sequence
from hashlib import sha256

from msgspec.structs import replace

from swarm.building import runtime_tools
from swarm.building.argument_paths import argument_paths
from swarm.building.lineup import Lineup
from swarm.building.namesakes import namesakes
from swarm.core import prompts
from swarm.core.events import FORMAT
from swarm.core.formats import REVISION
from swarm.core.messages import ToolSpec
from swarm.core.roster import ModelCard, Roster, Seat, ToolCard
from swarm.definitions.agent import Agent
from swarm.definitions.model import Model
from swarm.definitions.schemas import PlainValidator
from swarm.definitions.tools import Tool
from swarm_budgets import dollars
from swarm_contracts import Constraint

_DESCRIPTION_CHARS = 200
_TOOL_FRAME = 48  # what a provider wraps round each tool, such as {"type": "function", "function": ...}


def roster(team: Lineup) -> Roster:
    return Roster(
        name=team.settings.name,
        entry=team.agents[0].name,
        seats={agent.name: _seat(team, agent) for agent in team.agents},
        format=FORMAT,
        revision=REVISION,
        effects=team.effects,
        constraints=tuple(Constraint(**rule.terms, by="team") for rule in team.settings.constraints),
        returns=team.settings.returns,
        done_when=tuple(team.conditions),
        checks_input=bool(team.settings.guards.input),
        checks_answer=bool(team.settings.guards.output or team.conditions or team.output_shape),
        guards_output=bool(team.settings.guards.output),
        guards_results=bool(team.settings.guards.result),
        recover=team.settings.recover,
        intake_code=team.intake_function is not None,
        readers=tuple(map(model_card, team.intake_models)),
        reads_requests=bool(team.intake_models) and team.settings.intake is not None,
        carry="custom" if callable(team.settings.carry) else team.settings.carry,
        room=team.settings.room,
        wrap_up=team.settings.wrap_up,
        restart=team.settings.restart,
        width=team.settings.width,
        depth=team.settings.depth,
        supervised=team.is_supervised,
        namesakes=namesakes(team),
        sentences=dict(team.settings.sentences),
    )


def instructions(team: Lineup, agent: Agent, supplied: str | None) -> str:
    """An agent's system prompt. `supplied` is what its instruction function returned."""
    own = supplied
    if isinstance(agent.instructions, str):
        own = agent.instructions
    parts = (prompts.ROLE.format(agent=agent.name), team.settings.instructions, own)
    return "\n".join(filter(None, parts)).rstrip()


def _seat(team: Lineup, agent: Agent) -> Seat:
    routes = team.graph.edges[agent.name]
    models = tuple(map(model_card, team.models[agent.name]))
    specs = runtime_tools.offered(team, agent, tuple(routes), recall=True)
    prefix = _spaced(instructions(team, agent, None), specs)
    targets = dict.fromkeys((*routes, *agent.delegates))
    obeys = agent.run is not None and not agent.for_model
    first_choice = ""
    size = 0  # the most bytes that its instructions and tools add to a request
    if models:
        first_choice = f"{models[0].provider}:{models[0].name}"
        size = len(prefix) + _TOOL_FRAME * len(specs)
        if agent.output_shape and team.output_shape:  # `specs` has the team's, and as a delegate it is sent its own
            size += len(json.dumps(agent.output_shape.schema))
    return Seat(
        description=agent.description,
        tools={name: _tool(team, tool) for name, tool in agent.toolbox.items()},
        peers=tuple(routes),
        gated=tuple(
            to
            for to in targets
            if team.gate(agent.name, to) or team.members[to].payload or team.settings.guards.transfer
        ),
        delegates=tuple(agent.delegates),
        join=agent.join.card(),
        models=models,
        code=obeys or agent.router is not None or agent.remote is not None,
        obeys=obeys,
        for_model=agent.for_model,
        reads=team.reads_for_itself(agent.name),
        dynamic=callable(agent.instructions),
        conditional=any("when" in tool.options for tool in agent.toolbox.values()),
        typed=agent.output is not None,
        can_finish=agent.can_finish,
        sees=None if agent.sees is None else tuple(agent.sees),
        cap=agent.cap,
        queue=agent.queue,
        remote=team.card_of(agent),
        size=size,
        digest=sha256(prefix + first_choice.encode()).hexdigest()[:16],
    )


def _spaced(text: str, specs: Sequence[ToolSpec]) -> bytes:
    """With a space after each comma and colon, which is how chat templates render schemas."""
    parts = [text, *((spec.name, spec.description, spec.schema) for spec in specs)]
    return json.dumps(parts, ensure_ascii=False).encode(errors="replace")


def model_card(model: Model) -> ModelCard:
    # A provider's model only reads a result. A script or a class of the user's may parse it.
    is_hosted = bool(model.provider) and not model.scripted
    return ModelCard(
        name=model.name,
        provider=model.provider,
        price=model.price,
        max_output=model.max_output_tokens,
        min_output=model.min_output_tokens,
        hidden=model.hidden_tokens,
        counts=model.count_tokens is not None,
        takes_pdf=model.takes_pdf,
        compact_results=is_hosted if model.compact_results is None else model.compact_results,
        scripted=model.scripted,
        fixed=model.fixed,
        retries=model.retries,
    )


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[.!?。]) ", " ".join(text.split()), maxsplit=1)[0][:_DESCRIPTION_CHARS]


def _tool(team: Lineup, tool: Tool) -> ToolCard:
    guarded = team.settings.guards.tool
    inner = team.nested(tool)
    options = tool.options
    repeatable = options.get("repeatable", False)
    read_only = team.is_read_only(tool)
    paths = argument_paths(tool)
    has_a_say = guarded or options.get("approval") or tool.derived or "when" in options or "key" in tool.hooks
    plain = None
    if tool.effect and not (has_a_say or inner) and isinstance(tool.validate, PlainValidator):
        plain = tool.validate.kinds
    key = options.get("key")
    return ToolCard(
        effect=tool.effect,
        read_only=read_only,
        description="" if read_only or inner else _first_sentence(tool.description),
        choices={path: values for path, values in paths.items() if values and not read_only},
        checked=bool(has_a_say or tool.effect),
        plain=plain,
        key=key if plain and isinstance(key, str) else None,
        approval=bool(options.get("approval")),
        expires=options.get("expires"),
        confirms="confirm" in tool.hooks,
        undoes="undo" in tool.hooks,
        repeatable=bool(repeatable) and repeatable != "after_another_write",
        presumed=repeatable == "after_another_write",
        arguments=tuple(paths),
        final=bool(options.get("final")),
        volatile=bool(tool.derived or "when" in options),
        takes_context=tool.hooks["run"].takes_context,
        cost=dollars(options.get("cost") or 0, "cost"),
        private=options.get("private", False),
        requires=tuple(replace(need, about=team.subject_of(tool, need)) for need in options.get("requires", ())),
        retries=options.get("retries", ToolCard().retries),
        team=tool.nested.cap if tool.nested else None,
        roster=roster(inner) if inner else None,
    )
