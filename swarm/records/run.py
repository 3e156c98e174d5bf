"""Two views of a run, each of which gives the other: its `Trace` of events, and the `Result` that they add up to."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Never, Self, cast, overload

import msgspec
from typing_extensions import TypeForm, TypeVar

from swarm.core import views
from swarm.core.events import (
    FORMAT,
    AnyEvent,
    Event,
    Pending,
    RemoteFinished,
    RemoteStarted,
    RunStarted,
    Write,
)
from swarm.core.loop import Journal, apply, begin, breakdown
from swarm.core.state.state import State
from swarm.definitions.context import NOT_GIVEN
from swarm.definitions.schemas import Invalid, Shape
from swarm.records import private_files, redaction, routings, upgrade
from swarm.records.peers import unfolded
from swarm_budgets import Spent, SwarmError
from swarm_contracts import Contract, Status
from swarm_contracts.log import copied
from swarm_routing.history import Routing

E = TypeVar("E", bound=Event)
Output = TypeVar("Output", default=Any)
encode = msgspec.json.Encoder(enc_hook=list).encode
decode_event = msgspec.json.Decoder(AnyEvent).decode


class Trace(Sequence[Event]):
    """The events of one run, in order. Its file is JSON Lines, one event a line."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.events = tuple(events)

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, index: Any) -> Any:
        return self.events[index]

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    def __eq__(self, other: object) -> bool:
        """Equal if they are once stored, which makes no difference between a list and a tuple."""
        return isinstance(other, Trace) and list(map(copy_event, self)) == list(map(copy_event, other))

    @property
    def start(self) -> RunStarted:
        """The first event, which holds the run's id, its team and its budget."""
        first = self.events[0]
        assert isinstance(first, RunStarted)
        return first

    def of(self, kind: type[E]) -> list[E]:
        """The events of one class."""
        return [event for event in self.events if isinstance(event, kind)]

    def from_peers(self) -> list[tuple[tuple[str, ...], Event]]:
        """The events that remote peers sent back, each with the names of the peers that lead to it."""
        agents = {step.step: step.agent for step in self.of(RemoteStarted)}
        return [each for event in self.of(RemoteFinished) for each in unfolded(agents[event.step], event)]

    def journal(self) -> Journal:
        """Fold the events. A run whose trace was cut short ends as failed, with its steps in flight lost."""
        with self._adding_up():
            journal = Journal(self.events)
            journal.stop(breakdown("The trace ends before the run did."))
        return journal

    def folded(self) -> Iterator[tuple[Event, State]]:
        """Each event after the first, with the state once it is folded in. That is one object, which changes."""
        with self._adding_up():
            state = begin(self.start)
            for event in self.events[1:]:
                apply(state, event)
                yield event, state

    @contextmanager
    def _adding_up(self) -> Iterator[None]:
        try:
            yield
        except (AssertionError, AttributeError, LookupError, TypeError) as error:
            raise SwarmError(
                f"The events of run {self.start.run_id!r} do not add up ({error!r}). Lines may be missing."
            ) from None

    def result(self) -> "Result":
        """The result that the events add up to. It needs no team."""
        return Result(self.journal())

    def routings(self, agent: str) -> list[Routing]:
        """What an agent did with each request that it had, as `EmbeddingRouter.from_traces` reads it."""
        return list(routings.routings(self.events, agent, self.result().status))

    def redacted(self, *fields: str | re.Pattern[str]) -> Self:
        """A copy without these fields' values, wherever they recur, or text that matches these patterns."""
        events = redaction.redact(msgspec.json.decode(encode(self.events)), fields)
        return self.decode(map(encode, events), "the redacted trace")

    def save(self, path: str | os.PathLike[str], *, redact: Sequence[str | re.Pattern[str]] = ()) -> None:
        """Write the file, for its owner alone. It refuses to take the place of a store."""
        if is_sqlite(Path(path)):
            raise SwarmError(f"{path} is a store, and saving a trace there would destroy it. Give another file.")
        trace = self.redacted(*([redact] if isinstance(redact, str) else redact)) if redact else self
        with private_files.opened(path) as file:
            file.writelines(encode(event) + b"\n" for event in trace)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file, up to its last whole event."""
        try:
            text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise SwarmError(f"Cannot read the trace {path}: {error.strerror}.") from None
        lines = text.split("\n")
        try:
            msgspec.json.decode(lines[-1], type=msgspec.Raw)
        except (msgspec.DecodeError, RecursionError):  # a crash has cut the last line short
            lines.pop()
        return cls.decode(lines, str(path))

    @classmethod
    def decode(cls, lines: Iterable[str | bytes], where: str) -> Self:
        """Read encoded events. `where` names their source for errors."""
        numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
        version = _format_of(numbered[0][1] if numbered else "", where)
        events = []
        for number, line in numbered:
            try:
                events.append(decode_event(line))
            except (msgspec.DecodeError, RecursionError) as error:
                raise SwarmError(f"{where}, line {number}: this is not an event ({error}).") from None
            if len(events) > 1 and isinstance(events[-1], RunStarted):
                raise SwarmError(
                    f"{where}, line {number}: a second run starts here. Keep each run in a file of its own."
                )
        return cls(map(upgrade.from_format_1, events) if version == 1 else events)


def is_sqlite(path: Path) -> bool:
    """Whether this is the file of a store, going by how it begins."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def copy_event(event: E) -> E:
    """An event that shares no list or dict with the run's own, so that user code may do to it what it likes."""
    return cast(E, decode_event(encode(event)))


class _Head(msgspec.Struct, tag="run_started"):
    format: int


def _format_of(line: str | bytes, where: str) -> int:
    try:
        version = msgspec.json.decode(line, type=_Head).format
    except (msgspec.DecodeError, RecursionError):
        raise SwarmError(
            f"{where} is not a trace: it must be UTF-8 JSON Lines that begin with a run_started event."
        ) from None
    if version > FORMAT:
        raise SwarmError(f"{where} has format {version}, and this release reads up to {FORMAT}. Upgrade peer-swarm.")
    return version


@dataclass
class Latest:
    """A run's events as they now stand, shared by all its results, for a team that has no store."""

    events: list[Event]
    origins: "dict[str, Latest]" = field(default_factory=dict)  # the earlier turns whose unknown writes it inherited
    driving: threading.Lock = field(default_factory=threading.Lock)


if TYPE_CHECKING:

    class _OutputProperty:
        """Gives `Output | None`, but plain `Any` where the output's type is not known, so that no check is demanded."""

        def __init__(self, read: Callable[[Any], Any]) -> None: ...
        @overload
        def __get__(self, instance: "Result[Never]", owner: type) -> Any: ...
        @overload
        def __get__(self, instance: "Result[Output]", owner: type) -> Output | None: ...
        def __get__(self, instance: Any, owner: type) -> Any: ...
        def __set__(self, instance: Any, value: Any) -> None: ...

else:
    _OutputProperty = cached_property


class Result(Generic[Output]):
    """A named outcome, with what the run has and what it lacks."""

    def __init__(self, journal: Journal, output: Shape | None = None) -> None:
        state = journal.state
        ended = state.ended
        assert ended
        self._state = state
        self.event_count = len(journal.events)
        self._events = journal.events
        self._shape = output
        self._output = ended.output
        self.run_id: str = state.start.run_id
        self.conversation: str | None = state.start.conversation
        self.status: Status = ended.status
        self.stopped_by: str | None = ended.stopped_by
        self.answer: str = ended.answer
        self.gaps: list[str] = list(ended.gaps)
        self.path: list[str] = list(state.team.path)
        self.usage: Spent = state.used()

    @_OutputProperty
    def output(self) -> Any:
        """The typed output, if one was asked for and given."""
        if self._shape and self._output is not None:
            return self._shape.read(self._output)
        return copied(self._output)

    @cached_property
    def contract(self) -> Contract:
        """The final contract, with every fact."""
        root = self._state.root
        contract = self._state.contract(root, whole=True)
        if disputed := views.in_dispute(root):
            contract = msgspec.structs.replace(contract, facts=[*contract.facts, *disputed])
        return contract.detached()

    @property
    def shared_state(self) -> dict[str, Any]:
        """`ctx.state`, as the run has left it."""
        values: dict[str, Any] = copied(self._state.user_state.values)
        return values

    @property
    def pending(self) -> list[Pending]:
        """The decisions that the run waits for."""
        return deepcopy(self._state.pending())

    @property
    def writes(self) -> list[Write]:
        """Every write, with its state."""
        return [
            msgspec.structs.replace(write.public(), arguments=copied(write.arguments), value=copied(write.value))
            for write in self._state.writes.values()
            if not write.calls_a_team
        ]

    @cached_property
    def trace(self) -> Trace:
        """Every event."""
        return Trace(map(copy_event, self._events))

    @cached_property
    def _latest(self) -> Latest:
        """What resuming goes on from, so that resuming an old result again cannot repeat an approved write."""
        return Latest(self._events)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON data, without the trace."""
        names = ("run_id", "status", "stopped_by", "answer", "gaps", "path", "pending", "writes", "contract")
        fields = {name: getattr(self, name) for name in (*names, "conversation", "shared_state")} | {
            "output": self._output,
            "usage": msgspec.structs.asdict(self.usage),
        }
        decoded: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(fields, enc_hook=list))
        return decoded

    def to_json(self) -> str:
        """The fields and the trace, from which another process can go on."""
        return msgspec.json.encode({"format": FORMAT, **self.to_dict(), "trace": self._events}, enc_hook=list).decode()

    @classmethod
    def from_json(cls, text: str | bytes, *, output: TypeForm[Output] = NOT_GIVEN) -> Self:
        """Read what `to_json` wrote. `output` is the type of the output, if you want it typed."""
        try:
            events = msgspec.json.decode(text, type=_Saved).trace
        except msgspec.DecodeError as error:
            raise SwarmError(f"This is not a saved result: {error}. Pass the text that to_json() returned.") from None
        shape = None if output is None else Shape(output, "output")
        result = cls(Trace.decode(map(bytes, events), "the saved result").journal(), shape)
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
