"""An agent: instructions and tools for a model, a Python function, or a router."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from swarm.definitions.callables import Function
from swarm.definitions.context import Context
from swarm.definitions.join import Join
from swarm.definitions.model import Models
from swarm.definitions.remote import Remote
from swarm.definitions.schemas import Shape
from swarm.definitions.tools import Tool, tool
from swarm_budgets import Budget, Cap, SwarmError
from swarm_routing import Router


@dataclass(frozen=True, eq=False)
class Agent:
    """One member of a team. It holds nothing of any run, so teams may share it. docs/agents.md describes each field."""

    name: str
    instructions: str | Callable[[Context], Any] = ""
    tools: Sequence[Tool | Function] = ()
    _: KW_ONLY
    description: str = ""
    model: Models | None = None
    run: Callable[[Context], Any] | None = None
    router: Router | None = None
    unsure: Literal["ask", "model"] = "ask"
    accepts: Any = None
    sees: Sequence[str] | None = None
    needs: Sequence[str | type] = ()
    cap: Cap | None = None
    can_finish: bool = True
    delegates: Sequence[str] = ()
    join: Join = Join()  # noqa: RUF009 (it is frozen)
    queue: str | None = None
    output: Any = None
    remote: Remote | str | None = None
    for_model: bool = False
    toolbox: dict[str, Tool] = field(init=False, repr=False)
    payload: Shape | None = field(init=False, repr=False)
    output_shape: Shape | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        what = f"Agent {self.name!r}"
        self._check(what)
        if isinstance(self.remote, str):
            object.__setattr__(self, "remote", Remote(self.remote))
        if self.remote and self.sees is None:  # another party is sent no facts unasked
            object.__setattr__(self, "sees", ())
        for name in ("tools", "sees", "needs", "delegates"):
            given = getattr(self, name)
            if isinstance(given, str) or callable(given):  # one, in place of a list
                given = [given]
            if given is not None:
                object.__setattr__(self, name, tuple(given))
        toolbox: dict[str, Tool] = {}
        for each in self.tools:
            made = each if isinstance(each, Tool) else tool(each)
            if toolbox.setdefault(made.name, made) is not made:
                raise SwarmError(
                    f"{what} has two tools named {made.name!r}. Rename one with @tool(name=) or McpTools(prefix=)."
                )
        object.__setattr__(self, "toolbox", toolbox)
        payload = None
        if self.accepts is not None:
            payload = Shape(self.accepts, f"{what}: accepts")
        object.__setattr__(self, "payload", payload)
        shape = self.output
        if shape is not None and not isinstance(shape, Shape):  # an agent that stands for several is given a Shape
            shape = Shape(shape, f"{what}: output")
        object.__setattr__(self, "output_shape", shape)

    def _check(self, what: str) -> None:
        name = self.name
        if (
            not (isinstance(name, str) and name == name.strip() and 0 < len(name) <= 64 and name.isprintable())
            or name == "user"
        ):
            raise SwarmError(
                f"{what}: a name is 1 to 64 printable characters, with no space at either end, and not 'user'."
            )
        if not (isinstance(self.instructions, str) or callable(self.instructions)):
            raise SwarmError(f"{what}: instructions={self.instructions!r}. Give text, or a function of the Context.")
        if self.run is not None and (self.router is not None or not callable(self.run)):
            raise SwarmError(f"{what}: give either run=, a function of the Context, or router=.")
        if self.for_model and self.run is None:
            raise SwarmError(f"{what}: for_model=True says what its function is. Give run= too, or leave it out.")
        if self.unsure not in ("ask", "model"):
            raise SwarmError(f"{what}: unsure={self.unsure!r}. Choose 'ask' or 'model'.")
        if self.remote is not None:
            self._check_remote(what)
        cap = self.cap
        if cap is not None and (
            type(cap) is Budget or not isinstance(cap, Cap) or (cap.hops, cap.seconds, cap.repeats) != (None,) * 3
        ):
            raise SwarmError(
                f"{what}: cap={cap!r}. Give a Cap with calls, tokens or spend; the other limits belong to the run."
            )

    def _check_remote(self, what: str) -> None:
        if not isinstance(self.remote, Remote | str):
            raise SwarmError(f"{what}: remote is a {type(self.remote).__name__}. Give a URL, or Remote(url, token=).")
        for name in ("instructions", "tools", "model", "run", "router", "delegates", "needs"):
            if getattr(self, name):
                raise SwarmError(f"{what} is remote, so its server decides what it does. Leave {name}= out.")

    @property
    def uses_model(self) -> bool:
        """Whether a model ever speaks for it."""
        if self.remote:
            return False
        return (self.run is None and self.router is None) or self.unsure == "model" or self.for_model
