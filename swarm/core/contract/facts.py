"""Adding to what a branch knows. The rules of who sees a fact and what repeats one are in `swarm_contracts.facts`."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.events import ToolStarted
from swarm.core.roster import Roster, ToolCard
from swarm.core.state.state import Branch, State
from swarm_contracts import Attachment, Fact
from swarm_contracts.facts import reading_of, repeats, source


def latest(branch: Branch, name: str, key: bytes, scope: dict[str, Any] | None) -> Fact | None:
    """The latest fact from the source `key`. Its name and scope spare us working out the source of older facts."""
    if key in branch.latest:
        return branch.latest[key]
    for fact in reversed(branch.older):
        if fact.name == name and (fact.scope == scope or not fact.observed) and source(fact) == key:
            return fact
    return None


def is_known(branch: Branch, step: ToolStarted, value: Any) -> bool:
    """Whether the holder has been shown this result of this call before."""
    known = latest(branch, step.tool, reading_of(step.tool, step.arguments), step.arguments)
    return known is not None and known.value == value and branch.hold.may_see(known.agent, known.private)


def newest_first(branch: Branch) -> Iterator[Fact]:
    """The latest fact from each source, ahead of any that it has replaced."""
    return chain(branch.latest.values(), reversed(branch.older))


def unjoined(state: State) -> Iterator[Fact]:
    """What the run's own team has established on branches that have not been joined yet."""
    for branch in state.live.values():
        if branch.team is not state.team:
            continue
        if branch.parent:
            yield from branch.facts[branch.inherited :]
        for slot in branch.hold.batch.delegations if branch.hold.batch else ():
            for attempt in slot.forks:
                yield from attempt.facts


def _poses(roster: Roster, fact: Fact) -> bool:
    """An agent's answer and output are facts too, which only the runtime makes, and only of that agent's own."""
    if fact.observed or fact.posing:
        return False
    for form in (prompts.ANSWER_OF, prompts.OUTPUT_OF):
        agent = fact.name.removeprefix(form.format(agent=""))
        if agent != fact.name and agent in roster.seats:
            return not (fact.relayed and fact.agent == agent)
    return fact.name in roster.reserved_names or fact.name.startswith("caller/")


def marked(roster: Roster, older: Sequence[Fact]) -> list[Fact]:
    """An earlier release, or a team with other tools, may have let an assertion stand under such a name."""
    names = roster.reserved_names
    return [replace(fact, posing=True) if fact.name in names and _poses(roster, fact) else fact for fact in older]


def add(state: State, branch: Branch, fact: Fact, key: bytes | None = None) -> None:
    """Append a fact. One that merely repeats an assertion is dropped, so it gains nothing by being repeated."""
    state.fact_count = max(state.fact_count, int(fact.id[1:]))
    if fact.kind != "observed" and _poses(branch.team.roster, fact):
        fact = replace(fact, posing=True)
    key = key or source(fact)
    before = latest(branch, fact.name, key, fact.scope)
    if before is None or before.value != fact.value:
        state.established += 1
    elif repeats(fact, before, branch.hold.seat.sees):
        return
    branch.latest[key] = fact
    branch.facts.append(fact)


def infer(state: State, branch: Branch, name: str, value: Any, agent: str, task: str | None = None) -> None:
    """Add something that an agent said, as a fact of the runtime's making."""
    scope = None if task is None else {"task": task}
    fact = Fact(f"f{state.fact_count + 1}", name, value, "inferred", agent, state.now, scope=scope, relayed=True)
    add(state, branch, fact)


def unbounded(files: tuple[Attachment, ...]) -> tuple[Attachment, ...]:
    """Another process's word on what a file costs is no bound for this run's budget."""
    return tuple(replace(file, tokens=None) for file in files)


def from_afar(fact: Fact, agent: str, now: float) -> Fact:
    """A fact from another process, marked as that agent's word. Its tools' results cannot pass for those of ours."""
    name = prompts.AT_PEER.format(peer=agent, tool=fact.name) if fact.observed else fact.name
    fact = replace(fact, attachments=unbounded(fact.attachments))
    confidence = min(max(fact.confidence, 0.0), 1.0)
    return replace(
        fact, name=name, agent=agent, at=min(fact.at, now), confidence=confidence, source=None, private=False
    )


def observe(
    state: State,
    branch: Branch,
    step: ToolStarted,
    card: ToolCard,
    value: Any,
    *,
    failed: bool,
    attachments: tuple[Attachment, ...] = (),
) -> Fact:
    """Add what a tool returned, or why it failed."""
    version = 1
    key = None if failed else reading_of(step.tool, step.arguments)
    if key and (before := latest(branch, step.tool, key, step.arguments)):
        version = before.version
        if before.value != value:
            version += 1
    fact = Fact(
        id=f"f{state.fact_count + 1}",
        name=step.tool,
        value=value,
        kind="observed",
        agent=step.agent,
        at=step.at,
        source=step.step,
        scope=step.arguments,
        version=version,
        effect=card.effect,
        failed=failed,
        private=card.private,
        attachments=attachments,
    )
    add(state, branch, fact, key)
    return fact
