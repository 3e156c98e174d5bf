"""Reading back what `create_agent` was given.

Its graph cannot take more middleware, so the adapter builds it again. The graph keeps its parts only in the closures
of its nodes. Whatever is not found where this release of LangChain puts it is refused, never left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from inspect import getclosurevars, unwrap
from itertools import pairwise
from typing import Any

from langchain.agents.middleware import AgentMiddleware

from swarm.adapters.parts import refuse


@dataclass(frozen=True)
class Parts:
    model: Any
    tools: list[Any]
    system_message: Any
    response_format: Any
    middleware: list[AgentMiddleware[Any, Any]]


def parts_of(graph: Any) -> Parts:
    try:
        nodes = {name: spec.runnable for name, spec in graph.builder.nodes.items()}
        given = getclosurevars(nodes.pop("model").afunc).nonlocals
        tools = nodes.pop("tools", None)
        orders = (
            list(
                {owner.name: owner for owner in (_owner(node.func or node.afunc) for node in nodes.values())}.values()
            ),
            list(_wrappers(given["awrap_model_call_handler"])),
            list(_wrappers(tools and tools._awrap_tool_call)),
        )
        model, default_tools = given["model"], given["default_tools"]
        return Parts(model, default_tools, given["system_message"], given["initial_response_format"], _merged(orders))
    except (AttributeError, KeyError, TypeError):
        raise refuse("A graph that is not as create_agent makes it", "Adopt each of its agents by itself.") from None


def _owner(hook: Any) -> Any:
    owner = unwrap(hook, stop=lambda each: hasattr(each, "__self__")).__self__
    if not isinstance(owner, AgentMiddleware):
        raise TypeError
    return owner


def _wrappers(chain: Any) -> Iterator[Any]:
    """The middleware in a chain of handlers, outermost first."""
    if chain is None:
        return
    if hasattr(chain, "__wrapped__"):
        yield _owner(chain)
        return
    links = getclosurevars(chain).nonlocals
    for name in ("single_handler",) if "single_handler" in links else ("outer", "inner"):
        yield from _wrappers(links[name])


def _merged(orders: tuple[list[Any], ...]) -> list[Any]:
    """One order that keeps each of these, and so behaves as the one that was given."""
    by_name = {each.name: each for order in orders for each in order}
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(by_name, ()))
    for order in orders:
        for before, after in pairwise(order):
            sorter.add(after.name, before.name)
    return [by_name[name] for name in sorter.static_order()]
