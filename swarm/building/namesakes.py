"""Telling apart the tools that share a name, across a team and the teams nested in it."""

from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from swarm.building.lineup import Lineup
from swarm.core.roster import Namesake, Place
from swarm.definitions.tools import Tool

_VALUES = (str, bytes, int, float, Decimal, bool, type(None))
_DEEPEST = 8  # closures may refer to themselves


def namesakes(team: Lineup) -> dict[str, tuple[Namesake, ...]]:
    """For each name that stands for several tools: who has it, and which of them each has."""
    holders: dict[str, list[tuple[Place, Tool]]] = {}
    for place, tool in _tools(team, ()):
        holders.setdefault(tool.name, []).append((place, tool))
    found = {}
    for name, held in holders.items():
        kinds: list[Tool] = []
        listed = []
        for place, tool in held:
            number = next((n for n, kind in enumerate(kinds) if is_same_tool(kind, tool)), len(kinds))
            kinds[number : number + 1] = kinds[number : number + 1] or [tool]
            listed.append(Namesake(place, number))
        if len(kinds) > 1:
            found[name] = tuple(listed)
    return found


def _tools(team: Lineup, place: Place) -> Iterator[tuple[Place, Tool]]:
    for agent in team.agents:
        for tool in agent.toolbox.values():
            yield (*place, agent.name), tool
            if inner := team.nested(tool):
                yield from _tools(inner, (*place, agent.name, tool.name))


def is_same_tool(one: Tool, other: Tool) -> bool:
    """They run the same code on the same objects, as two tools from one factory with the same arguments do."""
    if one.nested or other.nested:
        return bool(one.nested and other.nested and one.nested.team is other.nested.team)
    return one.effect == other.effect and _same(one.fn, other.fn, _DEEPEST)


def _same(one: Any, other: Any, depth: int) -> bool:
    if one is other:
        return True
    if type(one) is not type(other) or depth == 0:
        return False
    if isinstance(one, _VALUES):
        return bool(one == other)
    parts = _parts(one)
    if parts is None:  # built-in methods are made anew each time, and are equal if they are bound to the same object
        return type(one) is type([].append) and one == other
    others = _parts(other) or []
    return len(parts) == len(others) and all(_same(a, b, depth - 1) for a, b in zip(parts, others, strict=True))


def _parts(value: Any) -> list[Any] | None:
    """What makes a callable or a tuple what it is. None for an object that only equals itself."""
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, tuple(sorted(value.keywords.items()))]
    if isinstance(value, FunctionType):
        cells = tuple(_content(cell) for cell in value.__closure__ or ())
        return [value.__code__, value.__defaults__, tuple(sorted((value.__kwdefaults__ or {}).items())), cells]
    return None


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return cell
