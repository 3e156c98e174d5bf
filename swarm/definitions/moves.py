"""The calls that a Python agent returns, or a scripted model makes."""

from collections.abc import Mapping, Sequence
from typing import Any

from swarm.core.messages import Call
from swarm_contracts import Constraint

Facts = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def call(tool: str, /, **arguments: Any) -> Call:
    """Call one of the agent's tools."""
    return Call(tool, arguments)


def transfer(
    to: str,
    reason: str = "",
    *,
    remaining: Sequence[str] = (),
    done: Sequence[int | str] = (),
    payload: Any = None,
    facts: Facts = (),
    constraints: Sequence[Constraint] = (),
) -> Call:
    """Hand control to a peer. `facts` maps names to values, or lists `{name, value, confidence, kind}`."""
    return _move("transfer", facts, constraints, to=to, reason=reason, remaining=remaining, done=done, payload=payload)


def delegate(
    agent: str,
    task: str,
    *,
    after: Sequence[str] = (),
    final: bool = False,
    payload: Any = None,
    facts: Facts = (),
    constraints: Sequence[Constraint] = (),
) -> Call:
    """Give a task to an agent and get control back. It starts once the agents in `after` have completed."""
    return _move("delegate", facts, constraints, agent=agent, task=task, after=after, final=final, payload=payload)


def note(
    *,
    facts: Facts = (),
    constraints: Sequence[Constraint] = (),
    done: Sequence[int | str] = (),
    lift: Mapping[str, str] | None = None,
) -> Call:
    """Add to the contract. `lift` maps a constraint's text to the user's later words that lift it."""
    lifts = [{"constraint": text, "quote": quote} for text, quote in (lift or {}).items()]
    return _move("note", facts, constraints, done=done, lift=lifts)


def ask(question: str, *, about: Constraint | str | None = None) -> Call:
    """End the turn with a question for the user. A bare "yes" can then lift the constraint that it is `about`."""
    if about is not None:
        return Call("ask", {"question": question, "about": about if isinstance(about, str) else about.text})
    return Call("ask", {"question": question})


def finish(
    answer: str = "",
    *,
    output: Any = None,
    status: str | None = None,
    gaps: Sequence[str] = (),
    done: Sequence[int | str] = (),
    facts: Facts = (),
    relay: bool = False,
) -> Call:
    """End the run, or a delegated branch. `relay` passes on the answers of the latest delegations."""
    return _move("finish", facts, (), answer=answer, output=output, status=status, gaps=gaps, done=done, relay=relay)


def _move(name: str, facts: Facts, constraints: Sequence[Constraint], /, **arguments: Any) -> Call:
    if isinstance(facts, Mapping):
        facts = [{"name": key, "value": value, "confidence": 1.0} for key, value in facts.items()]
    arguments |= {
        "facts": facts,
        "constraints": [{"text": rule.text, "forbids": rule.forbids} | rule.terms for rule in constraints],
    }
    return Call(name, {k: v for k, v in arguments.items() if v is not None and (v or k in ("output", "payload"))})
