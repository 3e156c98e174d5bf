"""The tools and models of another framework's agent, and what adapters share in describing them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from swarm.definitions.context import Context
from swarm.definitions.tools import ToolOptions
from swarm_budgets import SwarmError

Kind = Literal["provider", "custom", "scripted"]

# Why a part of an agent is refused, unless `adopt` is told to allow it.
CALLS_A_MODEL = "seems to call a model by itself, which the budget cannot count"
SEES_RESULTS = "may change a tool's result, but the run records that, and shows it to agents, as the tool returned it"

_FRAME = " " * 96


@dataclass(frozen=True)
class ForeignTool:
    """`await run(arguments, ctx)` runs it alone. That raises what the tool raises, and `ToolError` for a plain no."""

    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[dict[str, Any], Context], Awaitable[Any]]
    function: Callable[..., Any] | None = None  # the user's own, by which two agents are known to have the same tool
    options: ToolOptions = field(default_factory=lambda: ToolOptions())


@dataclass(frozen=True)
class ForeignModel:
    """`client` is its async client of OpenAI's or Anthropic's SDK, whose retries the adapter has switched off.

    A "provider" without one may retry where nobody counts. A "custom" model is the user's own, and makes one attempt.
    """

    name: str
    client: Any = None
    api: Literal["responses", "chat"] | None = None
    max_output_tokens: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # fields of its requests, which may change their cost
    kind: Kind = "provider"


def refuse(what: str, way_out: str) -> SwarmError:
    return SwarmError(f"{what} cannot be held to the run's budget and rules. {way_out}")


def as_offered(name: str, description: str | None, schema: dict[str, Any]) -> dict[str, Any]:
    """A tool in the longest form that a provider takes, for the size of a request."""
    function = {"name": name, "description": description, "parameters": schema, "strict": False}
    return {"type": "function", "function": function}


def framed(messages: object) -> list[object]:
    """And messages, with room for what a provider puts round each."""
    return [(_FRAME, each) for each in (messages if isinstance(messages, list) else [messages])]


def kind_of(model: object, *, scripted: tuple[str, ...], library: str, bases: tuple[str, ...]) -> Kind:
    """By the modules of its classes: the framework's test doubles, its library of providers, and its base classes."""
    modules = [each.__module__ for each in type(model).__mro__]
    if any(module.startswith(scripted) for module in modules):
        return "scripted"
    if any(module.startswith(library) and module not in bases for module in modules):
        return "provider"
    return "custom"
