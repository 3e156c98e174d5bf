"""What a remote peer is sent: what it may see of the contract, and its terms. A plain agent gets words."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec import json
from msgspec.structs import replace

from swarm.core import limits, prompts
from swarm.core.briefing import render
from swarm.core.contract import rule_lines
from swarm.core.events import PeerThread, RemoteStarted
from swarm.core.remote import reports
from swarm.core.remote_wire import Assignment, Letter, PeerWrite, Rule, Ruling, Terms
from swarm.core.state.state import Branch, State
from swarm.core.writes import awaiting, remote_admission
from swarm_contracts import Fact, Said
from swarm_contracts.compact import compact, quoted

_MOST_MARGIN_SECONDS = 2.0


def thread(branch: Branch) -> PeerThread:
    assert branch.hold.visit
    return branch.hold.visit.thread


def continues(branch: Branch) -> bool:
    """Whether the peer has held control since its last visit, in this turn or the one before."""
    return bool(branch.hold.code_steps) or (branch.sender is None and len(branch.team.messages) > 1)


def letter(state: State, branch: Branch, step: RemoteStarted, exits: Mapping[str, str]) -> Letter:
    terms = _terms(state, branch, step)
    if step.number > 1:
        return Letter(terms=terms, again=step.again)
    facts = _facts(branch)
    assigned = state.start.assignment
    facts_before = branch.team.facts_before[: _place_of_request(state, branch) + 1][-1]
    remarks = (branch.reason, *_notices(branch), *_said_since(state, branch), _done_when(branch))
    assignment = Assignment(
        name=step.agent,
        messages=_messages(state, branch),
        facts=tuple(facts),
        older=sum(fact.number <= facts_before for fact in facts),
        remaining=branch.remaining,
        done=tuple(branch.done[-limits.SHOWN_MESSAGES :]),
        sender=branch.sender,
        reason=" ".join(filter(None, remarks)),
        task=branch.task,
        payload=branch.payload,
        exits=dict(exits),
        continues=continues(branch),
        depth=assigned.depth + 1 if assigned else 1,
        terms=terms,
    )
    return Letter(assignment=assignment, again=step.again)


def _notices(branch: Branch) -> list[str]:
    return [
        prompts.NOTICE.format(tool=each.call.name, text=quoted(each.text)) for each in branch.notices if not each.ok
    ]


def _done_when(branch: Branch) -> str:
    """They are checked here, but the peer must know what its answer will be held to."""
    conditions = branch.team.roster.done_when
    if not conditions:
        return ""
    return prompts.DONE_WHEN.format(conditions="; ".join(conditions))


def request(state: State, branch: Branch) -> Said:
    """The user's message that the peer is to work on."""
    if state.caught_up and branch.team is state.team:
        return state.start.said
    return branch.team.messages[-1]


def _place_of_request(state: State, branch: Branch) -> int:
    """It is the last message, unless the run has gone on after later turns. Their requests have been dealt with."""
    start = state.start
    if not (state.caught_up and branch.team is state.team):
        return len(branch.team.messages) - 1
    if start.assignment:
        return len(start.assignment.messages) - 1
    if start.earlier:
        return len(start.earlier.contract.messages)
    return 0


def _messages(state: State, branch: Branch) -> tuple[Said, ...]:
    """The first, the latest that fit, and the request."""
    before = branch.team.messages[: _place_of_request(state, branch)]
    if not before:
        return (request(state, branch),)
    return (replace(before[0], attachments=()), *_fitting(before[1:]), request(state, branch))


def _said_since(state: State, branch: Branch) -> list[str]:
    since = branch.team.messages[_place_of_request(state, branch) + 1 :]
    if not since:
        return []
    return [prompts.SAID_SINCE, *map(render.said_line, _fitting(since))]


def _fitting(messages: Sequence[Said]) -> list[Said]:
    """Those that do not fit keep their places, since a rule's `since` counts them."""
    kept = []
    room = limits.PEER_RECORD_BYTES
    for said in reversed(messages):
        room -= len(said.text.encode())
        text = said.text if room >= 0 else prompts.NOT_SENT
        kept.append(replace(said, text=text, attachments=()))
    return kept[::-1]


def _facts(branch: Branch) -> list[Fact]:
    """The latest that the peer may see and that fit, oldest first."""
    kept = []
    room = limits.PEER_RECORD_BYTES
    for fact in sorted(branch.facts, key=lambda each: each.number, reverse=True):
        if branch.hold.may_see(fact.agent, fact.private) and (size := len(json.encode(fact))) <= room:
            room -= size
            kept.append(fact)
    return kept[::-1]


def _terms(state: State, branch: Branch, step: RemoteStarted) -> Terms:
    visit = branch.hold.visit
    assert visit
    prefix = remote_admission.prefix(branch, step.agent)
    rules = []
    for rule in dict.fromkeys((*visit.rules, *state.rules_for(branch))):  # it may have waited since it was planned
        is_its_own = rule.agent == step.agent and not branch.team.call
        counted = _as_known_to_peer(reports.counted(state, rule, prefix, visit), prefix)
        lent = rule if is_its_own else replace(rule, agent=None, since=0, by=None, within=())
        rules.append(Rule(constraint=lent, counted=counted))
    needs_prices = state.limits_spend(branch)
    return Terms(
        number=step.number,
        grant=replace(step.grant, spend=step.grant.spend if needs_prices else None, seconds=_seconds(state)),
        priced_spend=None if needs_prices else step.grant.spend,
        rules=tuple(rules),
        writes=_earlier_writes(state, prefix),
        held=tuple(awaiting.to_tell(state, branch)),
        rulings=tuple(Ruling(id=id_, answer=each.answer, reason=each.reason) for id_, each in visit.rulings.items()),
        seen=visit.position,
    )


def _as_known_to_peer(counted: Mapping[str, Decimal], prefix: str) -> dict[str, Decimal]:
    """Its own writes keep their keys, so that it counts none twice. Other idempotency keys are not its business."""
    known = {}
    for number, (key, amount) in enumerate(counted.items()):
        known[key.removeprefix(prefix) if key.startswith(prefix) else f"other {number}"] = amount
    return known


def _earlier_writes(state: State, prefix: str) -> tuple[PeerWrite, ...]:
    sent = []
    for write in state.writes.values():
        if not write.key.startswith(prefix) or write.identity == prefix:
            continue
        if write.state == "confirmed" or write.state == "failed" or write.state == "unknown":
            key = write.key.removeprefix(prefix)
            identity = write.identity.removeprefix(prefix)
            row = PeerWrite(key=key, identity=identity, tool=write.tool, state=write.state)
            sent.append(replace(row, arguments=write.arguments))
    return tuple(sent)


def _seconds(state: State) -> float | None:
    """A little less than the run has, so that the peer's report arrives before the deadline."""
    if state.ledger.cap.seconds is None:
        return None
    left = max(0.0, state.seconds_left())
    return left - min(left / 5, _MOST_MARGIN_SECONDS)


def words(state: State, branch: Branch) -> list[str]:
    """For a plain agent: the request, and then the record if there is one that it has not seen."""
    messages = _messages(state, branch)
    lines = [*_notices(branch), *_said_since(state, branch)]
    if not (continues(branch) and thread(branch).context):
        before = messages if branch.task else messages[:-1]
        terms = render.terms(state, branch)
        lines = [*map(render.said_line, before), *map(render.fact_line, _facts(branch)), *lines, *terms]
    asked = branch.task or messages[-1].text
    if not lines:
        return [asked]
    return [asked, "\n".join((prompts.RECORD, *lines))]


def as_text(state: State, branch: Branch, step: RemoteStarted) -> str:
    """All that a visit's first exchange tells the peer, in the lines that a model would read."""
    card = branch.hold.seat.remote
    if not (card and card.contract):
        return "\n".join(words(state, branch))
    sent = letter(state, branch, step, {}).assignment
    assert sent
    lines = [*map(render.said_line, sent.messages), *map(render.fact_line, sent.facts)]
    lines += (rule_lines.line(rule.constraint) for rule in sent.terms.rules)
    lines += map(quoted, (*sent.remaining, sent.task or "", sent.reason))
    if sent.payload is not None:
        lines.append(compact(sent.payload))
    return "\n".join(lines)
