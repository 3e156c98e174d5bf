"""How a run ended."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec

from swarm.core.events import FORMAT, Event, Pending, Write
from swarm.core.loop import Journal
from swarm.schemas import Invalid, Shape
from swarm.trace import Trace
from swarm_budgets import Spent, SwarmError
from swarm_contracts import Contract, Status


@dataclass
class Latest:
    """A run's events as they now stand, shared by all its results, for a team that has no store."""

    events: list[Event]
    driving: threading.Lock = field(default_factory=threading.Lock)


class Result:
    """A named outcome, with what the run has and what it lacks."""

    def __init__(self, journal: Journal, output: Shape | None = None) -> None:
        state, ended = journal.state, journal.state.ended
        assert ended
        self.state, self._events, self._shape, self._output = state, journal.events, output, ended.output
        self.run_id: str = state.start.run_id
        self.status: Status = ended.status
        self.stopped_by: str | None = ended.stopped_by
        self.answer: str = ended.answer
        self.gaps: list[str] = list(ended.gaps)
        self.path: list[str] = list(state.path)
        self.usage: Spent = state.used()

    @cached_property
    def output(self) -> Any:
        """The typed output, if one was asked for and given."""
        return self._shape.read(self._output) if self._shape and self._output is not None else self._output

    @cached_property
    def contract(self) -> Contract:
        """The final contract, with every fact."""
        return self.state.contract(self.state.root, whole=True)

    @property
    def pending(self) -> list[Pending]:
        """The decisions that the run waits for."""
        return self.state.pending()

    @property
    def writes(self) -> list[Write]:
        """Every write, with its state."""
        return list(self.state.writes.values())

    @cached_property
    def trace(self) -> Trace:
        """Every event."""
        return Trace(self._events)

    @cached_property
    def latest(self) -> Latest:
        """What resuming goes on from, so that resuming an old result again cannot repeat an approved write."""
        return Latest(self._events)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON data, without the trace."""
        names = ("run_id", "status", "stopped_by", "answer", "gaps", "path", "pending", "writes", "contract")
        fields = {name: getattr(self, name) for name in names} | {
            "output": self._output,
            "usage": msgspec.structs.asdict(self.usage),
        }
        decoded: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(fields, enc_hook=list))
        return decoded

    def to_json(self) -> str:
        """The fields and the trace, from which another process can go on."""
        return msgspec.json.encode({"format": FORMAT, **self.to_dict(), "trace": self._events}, enc_hook=list).decode()

    @classmethod
    def from_json(cls, text: str | bytes, *, output: Any = None) -> Self:
        """Read what `to_json` wrote. `output` is the type of the output, if you want it typed."""
        try:
            events = msgspec.json.decode(text, type=_Saved).trace
        except msgspec.DecodeError as error:
            raise SwarmError(f"This is not a saved result: {error}. Pass the text that to_json() returned.") from None
        result = cls(Trace.decode(map(bytes, events), "the saved result").journal(), output and Shape(output, "output"))
        try:
            _ = result.output
        except Invalid as error:
            raise SwarmError(f"The saved output is not a {output}: {error}.") from None
        return result

    def __repr__(self) -> str:
        gaps = f", gaps={self.gaps!r}" if self.gaps else ""
        return f"Result({self.status}, answer={self.answer!r}, path={self.path!r}{gaps})"


class _Saved(msgspec.Struct):
    trace: list[msgspec.Raw]
