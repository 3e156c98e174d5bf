"""The tools and models of another framework's agent, and what adapters share in describing them."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from swarm.definitions.context import Context
from swarm.definitions.tools import ToolOptions
from swarm_budgets import SwarmError

Kind = Literal["provider", "custom", "scripted"]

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


def refers_to(function: object, *kinds: type) -> bool:
    """Whether a function names one of these, or an instance of one, as a tool that runs another agent does."""
    function = inspect.unwrap(function) if callable(function) else function
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return False
    try:
        named = inspect.getclosurevars(function)
    except ValueError:  # it names a variable that has no value yet
        return False
    values = [*named.nonlocals.values(), *named.globals.values()]
    values += [vars(each).get(name) for each in values if inspect.ismodule(each) for name in function.__code__.co_names]
    if inspect.ismethod(function):
        owner = vars(function.__self__) if hasattr(function.__self__, "__dict__") else {}
        values += [owner.get(name) for name in function.__code__.co_names]
    return any(isinstance(value, kinds) or any(value is kind for kind in kinds) for value in values)


def kind_of(model: object, *, scripted: tuple[str, ...], library: str, bases: tuple[str, ...]) -> Kind:
    """By the modules of its classes: the framework's test doubles, its library of providers, and its base classes."""
    modules = [each.__module__ for each in type(model).__mro__]
    if any(module.startswith(scripted) for module in modules):
        return "scripted"
    if any(module.startswith(library) and module not in bases for module in modules):
        return "provider"
    return "custom"
