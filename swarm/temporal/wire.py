"""What passes between client, workflow and activities.

Histories store these messages, so they are a format: add fields with defaults, and change nothing else. Events and
commands travel in them as bytes, which is why the format does not change when the core does.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

import msgspec

VERSION = 2
WORKFLOW = f"peer-swarm.run.v{VERSION}"
PLAN = f"peer-swarm.plan.v{VERSION}"
PERFORM = f"peer-swarm.perform.v{VERSION}"
LOAD = f"peer-swarm.load.v{VERSION}"
ID_PREFIX = "swarm-"  # a workflow's id is this and the run's id
MEMO = "swarm"  # the key of the summary that listings show
PAYLOAD_BYTES = 1_900_000  # Temporal refuses 2 MiB
PAGE_BYTES = 500_000
TAIL_BYTES = 16_000

T = TypeVar("T")
Memo = dict[str, str | float | bool]


class Message(msgspec.Struct, omit_defaults=True):
    """A part of the format."""


class Page(Message):
    """Encoded events from `offset` on, of `total`. Pages of one `edition` fit together."""

    offset: int
    total: int
    events: list[bytes]
    edition: str = ""

    @classmethod
    def forward(cls, lines: Sequence[bytes], offset: int, *, least: int = 1) -> "Page":
        return cls(offset, len(lines), _fitting(lines[offset:], PAGE_BYTES, least))

    @classmethod
    def tail(cls, lines: Sequence[bytes]) -> "Page":
        events = _fitting(reversed(lines), TAIL_BYTES, least=0)
        return cls(len(lines) - len(events), len(lines), events[::-1])


def _fitting(lines: Iterable[bytes], room: int, least: int) -> list[bytes]:
    chosen: list[bytes] = []
    for line in lines:
        room -= len(line)
        if room < 0 and len(chosen) >= least:
            break
        chosen.append(line)
    return chosen


class Launch(Message, kw_only=True):
    """A workflow's input: the run's first event, or else the execution that holds its events so far."""

    first: bytes = b""
    previous: str = ""
    previous_version: int = VERSION
    order: bytes = b""  # a command to carry out first
    ticket: int = 0
    events_per_history: int = 4_000


class Receipt(Message):
    """The answer to a command: why it was refused, or else the ticket with which to wait for the run."""

    ticket: int
    refusal: str = ""


class Job(Message):
    """The input of a step's activity. A worker that lacks the events before `tail` asks the workflow for them."""

    step: int
    tail: Page


class Outcome(Message):
    """The result of a step's activity, and how long the step itself took. No events means that it did not begin."""

    events: list[bytes]
    seconds: float


class News(Message):
    """One thing that the planner has yet to hear of.

    start     `events` holds the run's first event.
    takeover  The events came from an earlier execution, and no step is in flight.
    outcome   `step` gave `events`, after `seconds` of work. None means that all of the time counts.
    loss      `step` will never give an outcome, and took `seconds`.
    order     A caller sent `order`.
    cancel    Temporal's own tools cancelled the workflow.
    more      The last plan was cut short.
    """

    kind: Literal["start", "takeover", "outcome", "loss", "order", "cancel", "more"]
    step: int = 0
    events: list[bytes] = []
    seconds: float | None = None
    order: bytes = b""


class Question(Message, kw_only=True):
    """The planner's input. No history holds the input of a local activity, so nothing here needs to replay.

    It is not compressed either: for a long run, that would hold the workflow up past Temporal's patience.
    """

    news: News
    now: float
    mark: str  # of the plan before, by which a planner knows that its journal is the workflow's
    lines: list[bytes] | None = None  # every event, for a planner that asked for them
    running: list[int]
    events_left: int  # before the history is long enough to leave
    grown_bytes: int
    history_bytes: int


class NewEvent(Message):
    """A new event. To spare the history a copy, it may begin with `shared` bytes of the news's first event."""

    rest: bytes
    shared: int = 0


class Activity(Message, tag=True):
    """A step for a worker."""

    step: int
    label: str
    queue: str | None
    timeout: float
    heartbeat: float


class Timer(Message, tag=True):
    """A step that only waits, and then gives `event`."""

    step: int
    seconds: float
    event: bytes


class Plan(Message, kw_only=True):
    """The planner's result: all that the workflow needs to know of a run.

    `then` says what the workflow does once it has added the lines, and stopped and begun the steps:

    work    Wait for news.
    rest    The same, but the run has ended or paused, so callers get their answer.
    close   The run has ended, and nothing in it needs keeping open.
    leave   Go on in a new history.
    more    Ask again, since the rest of the plan did not fit.
    resend  Ask the same again, with every event.
    """

    then: Literal["work", "rest", "close", "leave", "more", "resend"]
    mark: str = ""
    lines: list[NewEvent] = []
    stop: list[int] = []
    begin: list[Activity | Timer] = []
    memo: Memo | None = None
    refusal: str = ""


def pack(message: Message) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(message), 1)


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zlib.decompress(data), type=kind)
