"""A call's validated arguments, which for an approved call must be the very ones that a person was shown."""

from typing import Any

from swarm.definitions.tools import Tool
from swarm.records.arguments import as_data


def shown(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """As data, without what a partial binds."""
    values: dict[str, Any] = as_data({name: value for name, value in arguments.items() if name not in tool.bound})
    return values


def validated(tool: Tool, given: dict[str, Any], approved: dict[str, Any] | None) -> dict[str, Any]:
    """A default that is made anew each time, such as an id or today's date, keeps the value that it had then."""
    arguments = tool.validate(given)
    if approved is None or (now := shown(tool, arguments)) == approved:
        return arguments
    return tool.validate(_filled(given, now, approved))


def _filled(given: Any, now: Any, approved: Any) -> Any:
    if all(isinstance(each, list) and len(each) == len(given) for each in (given, now, approved)):
        return [_filled(*items) for items in zip(given, now, approved, strict=True)]
    if not all(isinstance(each, dict) for each in (given, now, approved)):
        return given
    changed = (name for name in approved if name in now and now[name] != approved[name])
    return given | {
        name: _filled(given[name], now[name], approved[name]) if name in given else approved[name] for name in changed
    }
