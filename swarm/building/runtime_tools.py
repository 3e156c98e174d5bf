"""The runtime's own tools, as small as they can be and only where the team can use them.

Every token here is paid for in every call, and is one more thing for a model to get wrong. None of these tools shows
constraints, which are the intake's business, though each of them takes any that code or a script sends.
"""

from collections.abc import Sequence

from msgspec import json

from swarm.building.lineup import Lineup
from swarm.core import prompts
from swarm.core.messages import ToolSpec
from swarm.definitions.agent import Agent
from swarm.definitions.json_schema import Schema

_TEXT: Schema = {"type": "string"}
_TEXTS: Schema = {"type": "array", "items": _TEXT}


def _object(required: str, **properties: Schema | None) -> Schema:
    given = {name: schema for name, schema in properties.items() if schema is not None}
    return {"type": "object", "properties": given, "required": required.split()}


def _many(required: str, **properties: Schema | None) -> Schema:
    return {"type": "array", "items": _object(required, **properties)}


def _one_of(names: Sequence[str]) -> Schema:
    return {"type": "string", "enum": list(names)}


def _flag(description: str) -> Schema:
    return {"type": "boolean", "description": description}


_DONE = {"type": "array", "items": {"type": "integer"}, "description": prompts.DONE_WORK}
_FACTS = _many("name value", name=_TEXT, value=_TEXT, confidence={"type": "number"})
_KINDS = _one_of(("assumption", "ruled_out", "artifact"))
_FACTS_BY_KIND = _many("name value", name=_TEXT, value=_TEXT, confidence={"type": "number"}, kind=_KINDS)
_ASK = ToolSpec("ask", prompts.ASK, _object("question", question=_TEXT, done=_DONE))
_NOTE = ToolSpec("note", prompts.NOTE, _object("facts", facts=_FACTS_BY_KIND))
_RECALL = ToolSpec("recall", prompts.RECALL, _object("id", id=_TEXT, offset={"type": "integer"}))


def offered(
    team: Lineup, agent: Agent, peers: Sequence[str], recall: bool, to_user: bool = True
) -> tuple[ToolSpec, ...]:
    """All the tools in a request of this agent."""
    specs = [ToolSpec(tool.name, tool.description, tool.schema) for tool in agent.toolbox.values()]
    if peers:
        schema = _object(
            "to reason",
            to=_one_of(peers),
            reason=_TEXT,
            remaining={**_TEXTS, "description": prompts.MORE_WORK},
            done=_DONE,
            payload=_payload(team, peers),
            facts=_FACTS,
        )
        specs.append(ToolSpec("transfer", _with_peers(prompts.TRANSFER, team, peers), schema))
    if agent.delegates:
        schema = _object(
            "agent task",
            agent=_one_of(agent.delegates),
            task=_TEXT,
            after={**_TEXTS, "description": prompts.AFTER},
            final=_flag(prompts.FINAL),
            payload=_payload(team, agent.delegates),
            facts=_FACTS,
        )
        specs.append(ToolSpec("delegate", _with_peers(prompts.DELEGATE, team, agent.delegates), schema))
    if _is_delegate(team, agent):  # what it assumes or rules out is what a join compares
        specs.append(_NOTE)
    specs.append(_ASK)
    if agent.can_finish:
        specs.append(_finish(team, agent, to_user))
    if recall:
        specs.append(_RECALL)
    return tuple(specs)


def _is_delegate(team: Lineup, agent: Agent) -> bool:
    return any(agent.name in other.delegates for other in team.agents)


def _payload(team: Lineup, peers: Sequence[str]) -> Schema | None:
    """A peer that is no member is an agent of the team that called this one, and may want a payload too."""
    if any(peer not in team.members or team.members[peer].payload for peer in peers):
        return {"type": "object"}
    return None


def _finish(team: Lineup, agent: Agent, to_user: bool) -> ToolSpec:
    shape = team.output_of(agent.name, to_user=to_user and (not team.is_supervised or agent is team.agents[0]))
    required = "answer"
    output = None
    definitions = {}
    if shape:
        output = dict(shape.schema)
        if "$defs" in output:  # references start at the root
            definitions["$defs"] = output.pop("$defs")
        if shape.required:
            required = "answer output"
    schema = _object(
        required,
        answer=_TEXT,
        output=output,
        status=_one_of(("completed", "partial", "failed", "rejected")),
        gaps=_TEXTS,
        done=_DONE,
        facts=_FACTS if _is_delegate(team, agent) else None,
        relay=_flag(prompts.RELAY) if agent.delegates else None,
    )
    return ToolSpec("finish", prompts.FINISH, schema | definitions)


def _with_peers(description: str, team: Lineup, peers: Sequence[str]) -> str:
    lines = [description]
    for peer in (team.members[name] for name in peers if name in team.members):
        details = []
        if "description" in team.settings.show and peer.description:
            details.append(peer.description)
        if "tools" in team.settings.show and peer.toolbox:
            details.append(prompts.PEER_TOOLS.format(tools=prompts.names(peer.toolbox)))
        if "accepts" in team.settings.show and peer.payload:
            details.append(prompts.PEER_ACCEPTS.format(schema=json.encode(peer.payload.schema).decode()))
        if details:
            lines.append(prompts.PEER.format(name=peer.name, details=" ".join(details)))
    return "\n".join(lines)
