"""One run of one case, what it came to, and the folder that keeps such records for an interrupted comparison."""

from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import msgspec

from swarm.compare.workloads.cases import Case
from swarm.compare.workloads.reasons import Miss, StepError
from swarm.core import events
from swarm.records import private_files
from swarm.records.run import Trace
from swarm_budgets import NOTHING, Spent, SwarmError

FORMAT = 1
_LINE_ENDS = (b"\n", b"\r")
_ENTRY_START = b'{"type":'


class Key(msgspec.Struct, frozen=True):
    """Which run this is. `scale` multiplies the budget, and `fault` names the agent that is made to fail once."""

    case: str
    mode: str
    repeat: int = 0
    scale: float = 1.0
    fault: str | None = None

    def is_plain(self, mode: str, scale: float = 1.0) -> bool:
        """Whether it is of this mode and scale, with no injected fault."""
        return (self.mode, self.scale, self.fault) == (mode, scale, None)


class Trial(msgspec.Struct, frozen=True, tag="trial"):
    """One try of one case. In a conversation, `run_id` and `status` are the last turn's, and the rest covers all."""

    key: Key
    run_id: str
    status: str
    failures: tuple[str, ...]  # the words of each of `misses`
    violations: int
    loss: float
    path: tuple[str, ...]
    usage: Spent = NOTHING  # the team's alone
    misses: tuple[Miss, ...] = ()
    errors: tuple[StepError, ...] = ()
    stopped_by: str | None = None  # the limit that ended it
    gaps: tuple[str, ...] = ()
    alone: bool = False  # no other trial ran beside it, so its time is its own
    fault_missed: bool = False  # the agent that was to fail never moved, so this says nothing about recovery
    earlier: tuple[str, ...] = ()  # the run ids of the turns before the last
    user: Spent = NOTHING  # what the simulated user used
    rules_stated: int = 0  # the case's constraints, but for those that no write called on the intake to read
    rules_recorded: int = 0  # those of them that the team's contract came to hold
    at: float = 0.0  # when it ended

    def __post_init__(self) -> None:
        if not self.misses:
            msgspec.structs.force_setattr(self, "misses", tuple(Miss("other", text) for text in self.failures))

    @property
    def run_ids(self) -> tuple[str, ...]:
        """Each turn's run, in order. A folder has the trace of each."""
        return (*self.earlier, self.run_id)

    @property
    def seconds(self) -> float | None:
        """How long the team took, or None if other trials competed with it for the processor and the provider."""
        return self.usage.seconds if self.alone else None

    @property
    def user_broke(self) -> bool:
        """The simulated user's model failed, so the team had no fair try."""
        return any(miss.kind == "user" and miss.subject == "model" for miss in self.misses)

    @property
    def real_errors(self) -> tuple[StepError, ...]:
        """What broke without having been made to."""
        return tuple(error for error in self.errors if not error.injected)

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def fault_has_sender(self) -> bool:
        """A fault strikes an agent's first move, which only the run's first agent makes without having been sent."""
        return self.key.fault != self.path[0]


class _Header(msgspec.Struct, tag="comparison"):
    format: int
    fingerprint: str
    traces: int = 1  # their format, which tells the first release's folders from later ones
    code: str = ""  # a digest of the tools, the scorer and the rest
    cases: dict[str, str] = {}  # a digest of each, by its id


class _Begun(msgspec.Struct, tag="begun"):
    run_id: str
    at_most: Decimal


def _check_same(found: object, wanted: _Header, folder: Path) -> None:
    """Another release sends other prompts, so its trials would skew the paired differences even for the same team."""
    if isinstance(found, _Header) and found.format == wanted.format:
        if (found.fingerprint, found.code) == (wanted.fingerprint, wanted.code):
            return
        if found.fingerprint == wanted.fingerprint:
            raise SwarmError(
                f"{folder} holds runs of other code: a tool, an agent, a guard or the scorer has changed since. "
                "Give another output folder, or delete that one."
            )
        if found.traces < wanted.traces:
            raise SwarmError(
                f"{folder} holds a comparison by an earlier release, whose prompts differ, so this release cannot add "
                "to it. Finish it with that release, or give another output folder. It is unchanged: any report in it "
                f"still opens, and `swarm trace {folder}` sums its runs up."
            )
    raise SwarmError(f"{folder} holds a comparison of another team, workload or budget. Give another output folder.")


def _is_cut_short(line: bytes) -> bool:
    """Whether it is the start of an entry, as a crash leaves one. Anything else is read, or refused."""
    if line.endswith(_LINE_ENDS) or not _ENTRY_START.startswith(line[: len(_ENTRY_START)]):
        return False
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except msgspec.DecodeError:
        return True
    return False


def _entries(file: Path, lines: Iterable[bytes]) -> list[_Header | _Begun | Trial]:
    try:
        return [msgspec.json.decode(line, type=_Header | _Begun | Trial) for line in lines if line.strip()]
    except msgspec.DecodeError as error:
        raise SwarmError(f"{file} is not a record of trials ({error}). Give another folder.") from None


def record_at(place: Path) -> Path:
    """The file of trials that this is, or that this folder has."""
    return place if place.is_file() else place / "trials.jsonl"


def read_saved(place: Path) -> tuple[dict[str, str], list[Trial]]:
    """The digest of each case, and the trials, of a folder or of its record alone. It changes nothing there."""
    file = record_at(place)
    if not file.is_file():
        raise SwarmError(f"There is no saved run at {place}. Make one with: swarm bench TEAM WORKLOAD --out {place}")
    lines = file.read_bytes().splitlines(keepends=True)
    entries = _entries(file, (line for line in lines if not _is_cut_short(line)))
    if not (entries and isinstance(entries[0], _Header) and entries[0].format <= FORMAT):
        raise SwarmError(f"{file} is not a record of trials that this release can read.")
    return entries[0].cases, list({each.key: each for each in entries if isinstance(each, Trial)}.values())


class Notebook:
    """Trials so far. With a folder, each is written down as it ends, with its trace."""

    def __init__(self, folder: Path | None, fingerprint: str, code: str = "", cases: Iterable[Case] = ()) -> None:
        self.folder = folder
        self.trials: dict[Key, Trial] = {}
        self._reserved: dict[str, Decimal] = {}
        self.spend = Decimal(0)  # a run that began and did not end counts at its limit
        if folder is not None:
            (folder / "traces").mkdir(parents=True, exist_ok=True)
            digests = {case.id: case.digest for case in cases}
            self._read(folder / "trials.jsonl", _Header(FORMAT, fingerprint, events.FORMAT, code, digests))

    def _read(self, file: Path, header: _Header) -> None:
        content = file.read_bytes() if file.exists() else b""
        lines = content.splitlines(keepends=True)
        cut = b""
        if lines and _is_cut_short(lines[-1]):
            cut = lines.pop()
        entries = _entries(file, lines)
        if entries:
            _check_same(entries[0], header, file.parent)
        with private_files.opened(file, "ab") as opened:
            opened.truncate(len(content) - len(cut))
            if lines and not lines[-1].endswith(_LINE_ENDS):
                opened.write(b"\n")
        if not entries:
            self._add(header)
        for entry in entries:
            self._take(entry)

    def _take(self, entry: _Header | _Begun | Trial) -> None:
        if isinstance(entry, Trial):
            self.trials[entry.key] = entry
            self.spend += entry.usage.spend + entry.user.spend - self._reserved.pop(entry.run_ids[0], 0)
        elif isinstance(entry, _Begun):
            self._reserved[entry.run_id] = entry.at_most
            self.spend += entry.at_most

    def _add(self, entry: _Header | _Begun | Trial) -> None:
        self._take(entry)
        if self.folder is not None:
            with private_files.opened(self.folder / "trials.jsonl", "ab") as file:
                file.write(msgspec.json.encode(entry) + b"\n")

    def begin(self, run_id: str, at_most: Decimal) -> None:
        self._add(_Begun(run_id, at_most))

    def end(self, trial: Trial, traces: Iterable[Trace]) -> None:
        if self.folder is not None:
            for trace in traces:
                trace.save(self.folder / "traces" / f"{trace.start.run_id}.jsonl")
        self._add(trial)
