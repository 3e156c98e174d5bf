"""What a function that speaks for a model does with that model's calls.

It may answer one itself, as a framework's guardrail does, or take a while to pass one on. The run must know of both:
else an answer beside such a call would end it as if the call had been made.
"""

from collections.abc import Mapping, Sequence
from itertools import count

from msgspec.structs import replace

from swarm.core.messages import Call, Reply, Request
from swarm.definitions.schemas import Invalid
from swarm.definitions.tools import Tool


class Relay:
    """For one call of the function. It stays empty for a Python agent of any other kind."""

    def __init__(self, request: Request | None, toolbox: Mapping[str, Tool]) -> None:
        self.reply = Reply()  # the model's latest in this leg
        self._offered = {spec.name for spec in request.tools} if request else set()
        self._toolbox = toolbox
        self._outstanding: list[Call] = []  # of its latest reply in any leg
        self._kept: list[Call] = []  # of its earlier replies in this one
        self._ids = count(1)

    def begin_leg(self) -> None:
        self.reply = Reply()
        self._kept = []

    def heard(self, reply: Reply, *, speaks: bool) -> Reply:
        """Returns the reply with an id for each call, by which the function is to pass it on."""
        self._kept += self._new()
        if not all(call.id for call in reply.calls):
            named = (replace(call, id=f"call_{next(self._ids)}") for call in reply.calls)
            reply = replace(reply, calls=tuple(named), native=None)
        self._outstanding = [call for call in reply.calls if call.name in self._offered]
        self.reply = reply if speaks else replace(reply, text="")
        return reply

    def passed_on(self, call: Call) -> None:
        self._outstanding = [each for each in self._outstanding if each.id != call.id]

    @property
    def is_partial(self) -> bool:
        return bool(self._outstanding)

    def kept(self) -> tuple[Call, ...]:
        """The calls of this leg's replies that it has not passed on."""
        return tuple(map(self._with_problem, (*self._kept, *self._new())))

    def _new(self) -> Sequence[Call]:
        return self._outstanding if self.reply.calls else ()

    def _with_problem(self, call: Call) -> Call:
        """If its arguments are invalid, that is why it was kept, and they do not say what it was about."""
        try:
            if call.name in self._toolbox and isinstance(call.arguments, dict):
                self._toolbox[call.name].validate(call.arguments)
        except Invalid as error:
            return replace(call, problem=str(error))
        return call
