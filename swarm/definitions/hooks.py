"""A tool's function, or one that is given as its option, made ready for the engine to call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from swarm.definitions.callables import Callee, Function
from swarm.definitions.context import Context
from swarm.definitions.lazy import eager
from swarm_budgets import SwarmError
from swarm_routing import did_you_mean


class Hook:
    """A function that takes whichever of a tool's arguments it names, and the `Context` if it asks for it.

    `known` are the arguments that a model gives, or None if it may give any. `bound` are those that the tool's
    author gave, with `functools.partial`. `fn` does all its work when called, and is a coroutine function if it
    needs no thread.
    """

    def __init__(self, fn: Function, known: Sequence[str] | None, bound: Mapping[str, Any], what: str) -> None:
        callee = Callee(fn, what)
        offered = [*(known or ()), *bound]
        takes_all = False
        self._names: list[str] = []
        self._contexts: list[str] = []
        for parameter in callee.parameters:
            name = parameter.name
            required = parameter.default is parameter.empty
            if parameter.kind is parameter.VAR_KEYWORD:
                takes_all = True
            elif parameter.kind is parameter.POSITIONAL_ONLY and required:
                raise SwarmError(f"{what} takes {name!r} only by position, and is called with keywords. Remove the /.")
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                continue
            elif callee.is_context(parameter) or (name == "ctx" and name not in offered):
                self._contexts.append(name)
            elif required and known is not None and name not in offered:
                raise SwarmError(
                    f"{what} takes {name!r}, which is not an argument of the tool. {did_you_mean(name, offered)}"
                )
            else:
                self._names.append(name)
        self._takes_all = takes_all
        self._its_own = frozenset(callee.bound)  # no argument of the same name may replace these
        self._bound = {
            name: value
            for name, value in bound.items()
            if name not in self._its_own and (takes_all or name in self._names)
        }
        self.fn = eager(fn, is_async=callee.is_async)
        self.is_async = callee.is_async
        self.takes_context = bool(self._contexts)

    def keywords(self, arguments: dict[str, Any], context: Callable[[], Context]) -> dict[str, Any]:
        if self._takes_all:
            chosen = {name: value for name, value in arguments.items() if name not in self._its_own}
        else:
            chosen = {name: arguments[name] for name in self._names if name in arguments}
        if self._bound:
            chosen.update(self._bound)
        for name in self._contexts:
            chosen[name] = context()
        return chosen
