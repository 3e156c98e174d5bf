"""The calls of one reply while they are carried out. Each has a slot, and each kind of slot has a queue."""

from typing import Any

from msgspec import Struct, field

from swarm.core.events import CallChecked, CodeFinished, Decided, Ended, Pending, ToolFinished, ToolStarted
from swarm.core.messages import Call, CallResult
from swarm.core.state.builtin_calls import Delegate, Finish, Recall, Transfer
from swarm_contracts import Contract, Fact


class Attempts(Struct, frozen=True):
    """The failures in a row of a model or a tool. `steps.after_failure` says whether another attempt follows."""

    failed: int = 0
    wait: float | None = None  # seconds before the next, until that wait has begun
    why_not: str = ""  # a sentence, if none follows only for want of time


FIRST_ATTEMPT = Attempts()


class Slot(Struct, eq=False, gc=False):
    """One call. A note or a malformed call needs no more than this."""

    index: int
    call: Call
    arguments: dict[str, Any]
    problem: str | None = None  # why it cannot be carried out
    notice: str = ""  # what was wrong with its additions to the contract
    recorded: str = ""  # and what came of them
    busy: bool = False  # a step is in flight for it
    check: CodeFinished | None = None  # what the user's code said of it
    result: CallResult | None = None
    fact: Fact | None = None  # its result, if that is one


class ToolSlot(Slot):
    checked: CallChecked | None = None
    attempts: Attempts = FIRST_ATTEMPT  # at a read or a read-back
    is_news: bool = True  # its result, unless the holder had seen the same before it asked
    refreshed: tuple[str, ...] = ()  # the facts that it needs and that were read again
    stale: str | None = None  # why that keeps it from running
    write: str | None = None  # the key of the write that it made or read back
    approved: Pending | None = None  # the approval that it has used
    agreed: frozenset[str] = frozenset()  # and the user's consent
    held: tuple[ToolStarted, ToolFinished] | None = None  # a result that no guard has passed yet
    returned: tuple[ToolStarted, ToolFinished] | None = None  # one that `confirm` has not borne out yet
    has_waited: bool = False  # since it was checked
    again: bool = False  # the runtime, not the holder, has it started once more
    lapsed: bool = False  # its wait for an approval ran out, and later turns were free to make it
    as_asked: Contract | None = None  # for a write that waited while later turns went on: the contract before those
    state_as_asked: dict[str, Any] | None = None  # and `ctx.state`

    @property
    def values(self) -> dict[str, Any]:
        """What rules see: its arguments, validated if it has been checked, and what is derived from them."""
        found = self.checked
        values = self.arguments if found is None or found.values is None else found.values
        return values | found.derived if found and found.derived else values


class RecallSlot(Slot, kw_only=True):
    wish: Recall


class TransferSlot(Slot, kw_only=True):
    wish: Transfer
    remark: str = ""  # the text of the reply


class AnswerSlot(Slot, kw_only=True):
    """A call of `finish` or `ask`, or a reply in plain text."""

    wish: Finish
    is_plain: bool = False  # it says nothing of the remaining work


class Fork(Struct, eq=False):
    """One branch of a delegation, and what it brought back."""

    branch: str
    outcome: Ended | None = None
    halted: bool = False
    facts: list[Fact] = []
    done: list[str] = []
    lines: list[tuple[str | None, bool, str]] = []  # of its transcript


class DelegationSlot(Slot, kw_only=True, gc=True):  # two may need each other
    wish: Delegate
    to: str
    needs: "tuple[DelegationSlot, ...]" = ()  # the delegations that it builds on
    refusal: str | None = None  # known from the reply alone
    forks: tuple[Fork, ...] = ()
    takes_up: tuple[str, ...] = ()  # work that was owed to its agent
    due: bool = True  # it wants a first attempt, or another
    rework: bool = False  # because a reviewer sent the last one back

    @property
    def outcome(self) -> Ended | None:
        """That of its latest attempt."""
        if self.forks:
            return self.forks[-1].outcome
        return None


class Deadline(Struct, eq=False):
    """That of a join, or of a nested team."""

    timer: int | None = None  # the step that waits for it
    since: float | None = None  # the run's seconds when that wait began
    late: bool = False


class Decision(Struct, eq=False):
    """A row in the run's one table of what people were asked. An approval, a join or a visit points to its own."""

    pending: Pending
    branch: str
    made: Decided | None = None

    @property
    def is_yes(self) -> bool:
        return self.made is not None and self.made.answer is True

    @property
    def is_no(self) -> bool:
        return self.made is not None and self.made.answer is not True


class Fan(Struct, eq=False):
    """The delegations of one reply, between fork and join."""

    slots: list[DelegationSlot]
    running: dict[str, DelegationSlot] = {}  # by the id of the branch
    completed: int = 0
    deadline: Deadline = field(default_factory=Deadline)
    rounds: int = 0  # of rework
    feedback: str = ""
    asked: Decision | None = None  # a person's choice in a conflict
    winners: dict[str, str | None] | None = None


class Batch(Struct, eq=False, gc=False):
    """A slot leaves its queue when it gets its result."""

    slots: list[Slot] = []
    unnoted: list[Slot] = []  # they add to the contract, and that is not recorded yet
    immediate: list[Slot] = []
    tools: list[ToolSlot] = []
    delegations: list[DelegationSlot] = []
    endings: list[TransferSlot | AnswerSlot] = []
    returned_by: dict[int, int] = {}  # for a move that a tool returned, the index of that call
    fan: Fan | None = None
    unreadable: bool = False  # the reply may hold a constraint that could not be read

    def dequeue(self, slot: Slot) -> bool:
        """Returns whether every call has its result now."""
        queues: tuple[list[Any], ...] = (self.tools, self.immediate, self.delegations, self.endings)
        for queue in queues:
            if slot in queue:
                queue.remove(slot)
                break
        return not any(queues)

    def delegation(self, index: int) -> DelegationSlot:
        slot = self.slots[index]
        assert isinstance(slot, DelegationSlot)
        return slot
