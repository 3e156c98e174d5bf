"""The lines of a briefing that say what has happened, oldest first.

A chronicle is kept from one briefing to the next, so a hop pays only for what is new. It mostly grows at the end, so an
agent that gets control back is sent a text whose start its provider has cached. Three things change an earlier line: a
write marks the reads of its subject, a read replaces an older one of the same call, and a lack of room drops the
oldest.
"""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from swarm.core import limits, prompts
from swarm_contracts import Attachment, Fact
from swarm_contracts.facts import may_outdate

_LEFT_OUT = "left out"  # the key of the lines that stand for what was dropped
MARKS_BYTES = len(prompts.OUTDATED + prompts.REPLACES) + 8  # what a read's line may grow by, with the longest id


class Entry(Struct, frozen=True):
    """A fact, rendered."""

    fact: Fact
    line: str
    size: int  # in bytes, with its line break and any marks that it may get
    shortened: bool
    call: bytes | None  # for a read: equal for all readings of the same thing


class Chronicle(Struct, eq=False, gc=False):
    """What one reader is shown of a branch's messages and facts."""

    taken: int = 0  # how many of the branch's facts it has looked at
    recall: bool = False  # something is not shown in full
    size: int = 0
    files: dict[str | int, tuple[Attachment, ...]] = {}  # by line, oldest first

    _lines: dict[str | int, str] = {}  # by a fact's id or a message's number
    _text: str | None = None
    _messages: dict[int, int] = {}  # the sizes of those that may be dropped
    _facts: dict[str, Entry] = {}
    _facts_size: int = 0
    _reads: dict[bytes, Fact] = {}  # the newest of each call
    _current: list[str] = []  # reads that no write has outdated

    # What is left out.
    _last_message: int = 0
    _last_fact: str = ""
    _writes: int = 0

    def text(self) -> str:
        if self._text is None:
            self._text = "\n".join(filter(None, self._lines.values()))
        return self._text

    def add_message(self, number: int, line: str, files: tuple[Attachment, ...], *, stays: bool) -> None:
        if files:
            self.files[number] = files
        size = len(line.encode()) + 1
        self._add(number, line, size)
        if not stays:
            self._messages[number] = size

    def add_fact(self, entry: Entry) -> None:
        fact = entry.fact
        line = entry.line
        if entry.call:
            older = self._reads.get(entry.call)
            if older is None:
                self._reads[entry.call] = fact
            elif older.failed or not fact.failed:  # a failure does not unsay what was read
                line += self._replace(older, fact)
                self._reads[entry.call] = fact
            self._current.append(fact.id)
        self._add(fact.id, line, entry.size)
        self._facts[fact.id] = entry
        self._facts_size += entry.size
        if fact.attachments:
            self.files[fact.id] = fact.attachments
        if entry.shortened:
            self.recall = True

    def _add(self, key: str | int, line: str, size: int) -> None:
        self._lines[key] = line
        self._lines.setdefault(_LEFT_OUT, "")  # its place is after the first line
        self.size += size
        self._text = None

    def _replace(self, older: Fact, fact: Fact) -> str:
        """Drop the older reading. If that said something else, returns the mark that leads to it."""
        if older.id not in self._facts:
            return ""
        self._remove(older.id)
        if (older.value, older.attachments) == (fact.value, fact.attachments):
            return ""
        self.recall = True
        return prompts.REPLACES.format(id=older.id)

    def _remove(self, id_: str) -> Fact:
        entry = self._facts.pop(id_)
        del self._lines[id_]
        self.files.pop(id_, None)
        self._facts_size -= entry.size
        self.size -= entry.size
        return entry.fact

    def outdate(self, write: Fact | None) -> None:
        """A write was made, or else one that the reader may not see, and which may then be about anything."""
        current = []
        for id_ in self._current:
            if id_ not in self._lines:
                continue
            if write is None or may_outdate(write, self._facts[id_].fact):
                self._lines[id_] += prompts.OUTDATED
                self._text = None
            else:
                current.append(id_)
        self._current = current

    def fit(self, room: int) -> None:
        """Drop the oldest lines. Messages yield only while they take more than facts do."""
        while len(self._facts) > limits.SHOWN_FACTS:
            self._drop_oldest_fact()
        if self.size <= room:
            return
        room -= room // 8  # so that the next few briefings begin as this one does
        oldest_first = deque(self._messages)
        while self.size > room and (self._facts or oldest_first):
            if oldest_first and self._facts_size * 2 < self.size:
                self._last_message = oldest_first.popleft()
                self.size -= self._messages.pop(self._last_message)
                del self._lines[self._last_message]
            else:
                self._drop_oldest_fact()
        self._say_what_is_left_out()

    def _drop_oldest_fact(self) -> None:
        self.leave_out_facts([self._remove(next(iter(self._facts)))])

    def drop_facts(self) -> None:
        while self._facts:
            self._drop_oldest_fact()

    def leave_out_facts(self, facts: Sequence[Fact]) -> None:
        self._last_fact = facts[-1].id
        self._writes += len([fact for fact in facts if fact.effect])
        self._say_what_is_left_out()

    def leave_out_messages(self, last: int) -> None:
        self._last_message = last
        self._say_what_is_left_out()

    def _say_what_is_left_out(self) -> None:
        marks = []
        if self._last_message:
            marks.append(prompts.OLDER_MESSAGES.format(last=self._last_message))
        if self._last_fact:
            marks.append(prompts.OLDER_FACTS.format(last=self._last_fact, writes=self._writes))
        if not marks:
            return
        self._lines[_LEFT_OUT] = "\n".join(marks)
        self._text = None
        self.recall = True
