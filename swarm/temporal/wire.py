"""What passes between client, workflow and activities. Histories store it, so it is a format like the trace's."""

import zlib
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from swarm.core.commands import Command
from swarm.core.events import AnyEvent
from swarm.core.roster import Roster
from swarm.records.run import encode

WORKFLOW = "peer-swarm.run.v1"
PERFORM = "peer-swarm.perform.v1"
LOAD = "peer-swarm.load.v1"
PAYLOAD_BYTES = 1_900_000  # Temporal refuses 2 MiB
PAGE_BYTES = 500_000
TAIL_BYTES = 16_000

T = TypeVar("T")


class Page(msgspec.Struct):
    """Encoded events from `offset` on, of `total`."""

    offset: int
    total: int
    events: list[msgspec.Raw]

    @classmethod
    def forward(cls, lines: Sequence[bytes], offset: int) -> "Page":
        return cls(offset, len(lines), _fitting(lines, range(offset, len(lines)), PAGE_BYTES, least=1))

    @classmethod
    def tail(cls, lines: Sequence[bytes]) -> "Page":
        events = _fitting(lines, range(len(lines) - 1, -1, -1), TAIL_BYTES, least=0)
        return cls(len(lines) - len(events), len(lines), events[::-1])


def _fitting(lines: Sequence[bytes], order: range, room: int, least: int) -> list[msgspec.Raw]:
    chosen: list[msgspec.Raw] = []
    for index in order:
        room -= len(lines[index])
        if room < 0 and len(chosen) >= least:
            break
        chosen.append(msgspec.Raw(lines[index]))
    return chosen


class Order(msgspec.Struct):
    """A command, with the team that the caller has, if any."""

    command: Command
    roster: Roster | None = None


class Launch(msgspec.Struct):
    """A workflow's input: the run's first event, or else the execution that holds its events so far."""

    first: msgspec.Raw = msgspec.Raw(b"null")
    previous: str | None = None
    order: Order | None = None
    events_per_history: int = 4_000


class Job(msgspec.Struct):
    """An activity's input. A worker that lacks the events before `tail` asks the workflow for them."""

    step: int
    tail: Page


class Outcome(msgspec.Struct):
    """An activity's result, and how long the step itself took."""

    events: list[AnyEvent]
    seconds: float = 0.0


def pack(value: object) -> bytes:
    return zlib.compress(encode(value), 1)


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(zlib.decompress(data), type=kind)
