"""A team of three in which the first agent records rules, and the third makes the calls."""

from swarm import Agent, Budget, Swarm, Tool, ToolError, call, transfer
from swarm.testing import ScriptedModel


def write_tool(spec, perform, derives):
    """A write with τ-bench's schema. Its tools report a refusal as text that begins with "Error"."""

    async def run(**arguments):
        result = perform(**arguments)
        if result.startswith("Error"):
            raise ToolError(result)
        return result

    return Tool.from_schema(spec["name"], spec["description"], spec["parameters"], run, spec["name"], derives=derives)


async def relay(tools, rules, calls):
    """Make the calls, each a tool's name and arguments. Says of each whether it was "blocked" by a rule or "sent"."""
    recorded = [{"text": f"Rule {number}"} | rule for number, rule in enumerate(rules, 1)]
    script = {
        "front": [call("transfer", to="accounts", constraints=recorded)],
        "accounts": [transfer("desk")],
        "desk": [[call(name, **arguments) for name, arguments in calls], "That is all."],
    }
    agents = [Agent("front"), Agent("accounts"), Agent("desk", tools=tools)]
    team = Swarm(agents, {"front": ["accounts"], "accounts": ["desk"]}, model=ScriptedModel(script))
    result = await team.run("Please see to my request.", budget=Budget(repeats=None))
    assert result.path == ["front", "accounts", "desk"], result.gaps
    assert sum(rule.is_enforced for rule in result.contract.constraints) == len(rules), result.contract.constraints
    outcomes = {}
    for event in result.trace:
        if event.type == "answered" and event.agent == "desk":
            outcomes[event.call] = event.outcome
        elif event.type == "tool_started":
            outcomes[event.call] = "sent"
    return [outcomes.get(position) for position in range(len(calls))]
