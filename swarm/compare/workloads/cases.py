"""A workload: requests, and what a good run of each looks like."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from hashlib import sha256
from typing import Any

import msgspec

from swarm.building.rules import callers_constraints
from swarm.compare.workloads.breaches import breaking_writes, forbidden_writes
from swarm.compare.workloads.reasons import Miss
from swarm.compare.workloads.states import differences
from swarm.core import limits
from swarm.core.roster import Roster
from swarm.explain.loss import Stated
from swarm.records.run import Result
from swarm.sessions.options import checked_state
from swarm_budgets import SwarmError
from swarm_contracts import Constraint, Status
from swarm_contracts.compact import compact, unpacked
from swarm_contracts.notation import is_rule, read_rule
from swarm_contracts.shown import Shown
from swarm_routing import did_you_mean

LISTS = ("agent", "tools", "forbids", "constraints", "facts", "answer", "status", "replies", "ends_after")


@dataclass(frozen=True)
class Case:
    """A request or a conversation. Every expectation that is given must hold; each is one string or a list."""

    request: str = ""
    _: KW_ONLY
    id: str = ""
    kind: str = ""  # a label to group by
    agent: Sequence[str] = ()  # these must hold control
    tools: Sequence[str] = ()  # these must run and succeed
    forbids: Sequence[str] = ()  # these effects must not happen; the team is not told so
    # Likewise, as the request itself says, so that not recording one is a loss. These may be rules on arguments too.
    constraints: Sequence[str | Constraint] = ()
    facts: Sequence[str] = ()  # values that the contract's facts must hold
    answer: Sequence[str] = ()  # texts that an answer must hold, in any letter case
    status: Sequence[str] = ()  # the last turn ends in one of these; by default, completed
    context: Any = None
    replies: Sequence[str] = ()  # what the user says next, whatever the team has answered
    user: str = ""  # instructions for a model that plays the user, once the request and the replies are said
    ends_after: Sequence[str] = ()  # the conversation is over once one of these tools has run
    state: Mapping[str, Any] | None = None  # `ctx.state` at the start of each trial
    end_state: Mapping[str, Any] | None = None  # what it must hold at the end; it may hold more

    def __post_init__(self) -> None:
        self._check_messages()
        for name in LISTS:
            given = getattr(self, name)
            if isinstance(given, str | Constraint):
                given = (given,)
            object.__setattr__(self, name, tuple(map(_constraint if name == "constraints" else str, given)))
        for name in ("state", "end_state"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked_state(name, given, limits.RESULT_BYTES))
        if not self.status:  # a person may leave "Anything else?" unanswered
            object.__setattr__(self, "status", ("completed", "waiting") if self.user else ("completed",))
        for status in self.status:
            if status not in list(Status):
                raise SwarmError(f"{status!r} is not a status. {did_you_mean(status, map(str, Status))}")

    def _check_messages(self) -> None:
        if not isinstance(self.user, str) or self.user.isspace():
            raise SwarmError(f"user={self.user!r}: give the instructions for the model that plays the user, as text.")
        model_opens = self.user and self.request == "" and not self.replies
        if not model_opens and not (isinstance(self.request, str) and self.request.strip()):
            raise SwarmError("its request is empty. Give what the user says first.")
        replies = [self.replies] if isinstance(self.replies, str) else self.replies
        if not isinstance(replies, Sequence) or not all(isinstance(each, str) and each.strip() for each in replies):
            raise SwarmError(f"replies={self.replies!r}: give a list of what the user says next, each as text.")

    @property
    def is_conversation(self) -> bool:
        return bool(self.replies or self.user)

    @property
    def title(self) -> str:
        """What to show for it: its request, or the instructions of the user who opens it."""
        return self.request or self.user

    @property
    def digest(self) -> str:
        """The same for two cases that say and expect the same, whatever they are called."""
        return sha256(msgspec.json.encode(replace(self, id="", kind=""), order="deterministic")).hexdigest()[:16]

    @property
    def rules(self) -> list[Constraint]:
        """Those of its constraints that are more than an effect's name."""
        return [each for each in self.constraints if isinstance(each, Constraint)]

    def stated(self) -> Stated:
        """What its request forbids and holds. A conversation may state a rule in any turn, so none is listed."""
        return {self.request: (() if self.is_conversation else self.constraints, self.facts)}

    def violations(self, result: Result, *later: Result) -> list[str]:
        """Forbidden effects that happened, or may have, and the words of a rule for each write that broke it."""
        turns = (result, *later)
        effects = [miss.subject for miss in forbidden_writes(turns, (*self.forbids, *self.constraints))]
        return effects + [rule.text for _, rule in breaking_writes(turns, self.rules)]

    def misses(self, *turns: Result, one_agent: bool) -> Iterator[Miss]:
        """The expectations that the turns of a conversation miss."""
        last = turns[-1]
        facts = [fact for fact in last.contract.facts if not fact.failed]  # those of earlier turns too
        if last.status not in self.status:
            text = f"ended {last.status}, not {' or '.join(self.status)}"
            yield Miss("status", text, last.status.value, last.run_id)
        for agent in self.agent:
            if not one_agent and not any(agent in turn.path for turn in turns):
                yield Miss("agent", f"{agent} never held control", agent)
        for tool in self.tools:
            if tool not in tools_run(last):
                yield Miss("tool", f"{tool} did not run", tool)
        yield from forbidden_writes(turns, (*self.forbids, *self.constraints))
        yield from (miss for miss, _ in breaking_writes(turns, self.rules))
        held = (compact([fact.name, fact.scope, unpacked(fact.value)]) for fact in facts if self.facts)
        known = Shown(_folded("\n".join(held)))
        for value in self.facts:
            if not any(known.has(_folded(each)) for each in _spellings(value)):
                yield Miss("fact", f"no fact holds {value!r}", value)
        for text in self.answer:
            if not any(_folded(text) in _folded(turn.answer) for turn in turns):
                yield Miss("answer", f"the answer lacks {text!r}", text)
        if self.end_state:
            yield from differences(self.end_state, last.shared_state, exact=False, path="state")


def tools_run(result: Result) -> list[str]:
    """Those that have succeeded, in earlier turns too."""
    return list(dict.fromkeys(fact.name for fact in result.contract.facts if fact.observed and not fact.failed))


def _constraint(given: object) -> str | Constraint:
    if isinstance(given, Constraint):
        if not given.is_enforced:
            raise SwarmError(f"No write could break {given.text!r}. Give it forbids or a bound.")
        return given
    if isinstance(given, Mapping) or (isinstance(given, str) and is_rule(given)):
        return read_rule(given)
    return str(given)


def _spellings(value: str) -> tuple[str, ...]:
    """1042 and 1042.0 are one number."""
    if match := re.fullmatch(r"(-?\d+)(\.0)?", value):
        return match[1], f"{match[1]}.0"
    return (value,)


def _folded(text: str) -> str:
    """Without the differences that editors and spreadsheets make: case, kinds of space, width, curly quotes."""
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


@dataclass(frozen=True)
class Workload:
    """Cases, and optionally a `scorer(case, result)`, sync or async, that must also return true for a run to pass.

    The scorer is given `deps` and `turns` too if it names them. In place of a verdict it may yield what is wrong.
    """

    cases: Sequence[Case]
    scorer: Callable[..., Any] | None = None
    name: str = ""  # for the report

    def __post_init__(self) -> None:
        if not self.cases or not all(isinstance(case, Case) for case in self.cases):
            raise SwarmError("A workload needs a list of one or more Cases.")
        cases = tuple(case if case.id else replace(case, id=str(number)) for number, case in enumerate(self.cases, 1))
        for id_, count in Counter(case.id for case in cases).most_common(1):
            if count > 1:
                raise SwarmError(f"{count} cases have the id {id_!r}. Give each its own.")
        object.__setattr__(self, "cases", cases)

    @classmethod
    def of(cls, given: "Workload | Sequence[Case]") -> "Workload":
        return given if isinstance(given, Workload) else cls(given)

    def for_team(self, roster: Roster) -> "Workload":
        """With names spelled as the team spells them. An expectation that could never hold, or never fail, raises."""
        tools = [name for seat in roster.seats.values() for name in seat.tools]
        known: dict[str, Collection[str]] = {"agent": roster.seats, "tools": tools, "ends_after": tools}
        known |= {"forbids": roster.effects, "constraints": roster.effects}

        def spelled(case: Case, field: str) -> Iterator[str]:
            names = {name.casefold(): name for name in known[field]}
            for name in getattr(case, field):
                if isinstance(name, Constraint):
                    continue
                if name.casefold() not in names:
                    advice = did_you_mean(name, known[field])
                    raise SwarmError(f"{field} names {name!r}, which the team lacks. {advice}")
                yield names[name.casefold()]

        def respelled(case: Case) -> Case:
            try:
                changes: dict[str, Any] = {field: list(spelled(case, field)) for field in known}
                changes["constraints"] += callers_constraints(roster, case.rules)
            except SwarmError as error:
                raise SwarmError(f"Case {case.id}: {error}") from None
            return replace(case, **changes)

        return replace(self, cases=list(map(respelled, self.cases)))

    def stated(self) -> Stated:
        """What each request forbids and holds, as `swarm.explain.loss` takes it."""
        return {request: stated for case in self.cases for request, stated in case.stated().items()}
