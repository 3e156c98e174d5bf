"""Reading the user's rules with a model, and only when it matters.

An agent that is busy with a task does not stop to write down rules, so the runtime asks for them apart. It does so as
late as it can: before a tool that may write, or a remote peer's turn, it reads what the user has said since it last
did. If a rule then stands in the way, it may ask two more things before the call is refused: whether the user has
since taken the rule back, and which value a description such as "my gift card" stands for.

One inquiry is made at a time, by whichever branch needs it first, and the others wait for what it finds.
intake_requests.py has the forms, and intake_replies.py makes rules of the answers.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from swarm.core import limits
from swarm.core.contract import enforcing
from swarm.core.events import ROOT, Event, Inquiry, ModelStarted, Noted, Position, WaitStarted
from swarm.core.messages import Reply
from swarm.core.model import intake_requests, model_calls
from swarm.core.roster import ToolCard
from swarm.core.state.batch import FIRST_ATTEMPT
from swarm.core.state.state import Branch, State, TeamState
from swarm.core.steps import spending, steps
from swarm.core.writes import remote_admission
from swarm_contracts import Constraint
from swarm_contracts import constraints as rules
from swarm_contracts.blocking import Breach
from swarm_contracts.compact import unpacked
from swarm_contracts.lifting import is_the_users
from swarm_contracts.sameness import is_same

_OVERLAP = 500  # characters that two pieces of one long message share, so that no rule falls between them


def unread(state: State, branch: Branch) -> Inquiry | None:
    """The user's words. A nested team that names an intake of its own reads its request too."""
    if not (state.teams or state.roster.readers or state.roster.intake):
        return None
    for team in (state.team, *(state.teams[call.step.child or ""] for call in branch.team.calls())):
        if team.read[0] >= len(team.messages) or not model_calls.readers(branch, team):
            continue
        if (team is state.team or team.roster.reads_requests) and intake_requests.actions(team.roster):
            return Inquiry("read", team.root.id, team.read, _end_of_piece(team, team.read))
    return None


def is_behind(state: State, branch: Branch) -> bool:
    """Whether the user has said something that no write has yet called on it to read."""
    since = state.team.messages[state.team.read[0] :]
    return any(said.agent is None for said in since) and unread(state, branch) is not None


def about(state: State, branch: Branch, found: Breach, card: ToolCard) -> Inquiry | None:
    """What is still to be found out before a rule may stop a call."""
    if review := _review(state, branch, found.rule):
        return review
    if found.cause != "unknown" or not model_calls.readers(branch, state.team):
        return None
    choices = card.choices.get(found.rule.argument or "") or _alike(branch, found.value)
    inquiry = Inquiry("value", rule=found.rule, choices=choices[: limits.INTAKE_CHOICES])
    if not choices or inquiry in state.inquired:
        return None
    return inquiry


def before_peer(state: State, branch: Branch, peer: str) -> Inquiry | None:
    """A remote peer enforces the rules itself, so they must be up to date before it is given control."""
    card = branch.team.roster.seats[peer].remote
    if card is None:
        return None
    if inquiry := unread(state, branch):
        return inquiry
    at_stake = [rule for rule in state.constraints if remote_admission.could_break(state, card, rule)]
    if card.contract:  # it reviews those that it has read itself
        at_stake = [rule for rule in at_stake if (rule.agent, rule.by) != (peer, "intake")]
    return _first_review(state, branch, at_stake)


def before_code(state: State, branch: Branch) -> Inquiry | None:
    """A Python agent that sees a ban never tries the write, so it would never be found that the ban is lifted."""
    return _first_review(state, branch, [rule for rule in state.constraints if rule.forbids])


def _first_review(state: State, branch: Branch, at_stake: list[Constraint]) -> Inquiry | None:
    return next(filter(None, (_review(state, branch, rule) for rule in at_stake)), None)


def _review(state: State, branch: Branch, rule: Constraint) -> Inquiry | None:
    """The messages after `since`, which moves on with each review."""
    team = state.team
    if not is_the_users(rule) or not model_calls.readers(branch, team):
        return None
    if all(said.agent for said in team.messages[rule.since :]):
        return None
    last, cut = _end_of_piece(team, (rule.since, 0))
    return Inquiry("review", ROOT, (rule.since, 0), (last, cut), rule)


def _end_of_piece(team: TeamState, start: Position) -> Position:
    """As many whole messages as fit in one call, or else a part of the first."""
    position, offset = start
    left = limits.INTAKE_CHARS + offset
    while position < len(team.messages):
        said = team.messages[position]
        size = len(said.text) if said.agent is None else 0
        if size > left:
            return (position, left) if position == start[0] else (position, 0)
        left -= size + limits.INTAKE_MESSAGE_CHARS
        position += 1
        if left <= 0:
            break
    return position, 0


def _alike(branch: Branch, attempted: object) -> tuple[str, ...]:
    """The values that stand in the results under the same key as the one that the call gives."""
    fields = [each for fact in intake_requests.evidence(branch) for each in _fields(unpacked(fact.value), fact.name)]
    keys = {key for key, value in fields if is_same(value, attempted)}
    values = [value for key, value in fields if key in keys]
    values.sort(key=lambda value: not is_same(value, attempted))  # so that it is not cut off
    return tuple(sorted(list(dict.fromkeys(values))[: limits.INTAKE_CHOICES]))


def _fields(value: object, key: str) -> Iterator[tuple[str, str]]:
    """Each text or whole number, with the key above it. The keys of an object may be ids too."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield f"{key}.", name
            yield from _fields(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, key)
    elif type(value) in (str, int) and len(str(value)) <= limits.INTAKE_VALUE_CHARS:
        yield key, str(value)


def plan(state: State, branch: Branch, inquiry: Inquiry) -> Event | None:
    """None while another inquiry is under way, or this branch waits to try again."""
    for step in state.open.values():
        is_backoff = isinstance(step, WaitStarted) and step.why == "backoff" and step.call is None
        if (is_backoff and step.branch == branch.id) or (isinstance(step, ModelStarted) and step.inquiry):
            return None
    if any(each.hold.heard for each in state.live.values()):
        return None
    if branch.hold.attempts.wait is not None:
        return steps.back_off(state, branch, branch.hold.attempts.wait)
    call = model_calls.fit_inquiry(state, branch, inquiry)
    if isinstance(call, ModelStarted):
        return call
    return spending.out_of(state, branch, call)


# Applying.


def replied(branch: Branch, inquiry: Inquiry, reply: Reply) -> None:
    branch.hold.heard = (inquiry, reply)


def recorded(state: State, branch: Branch, event: Noted) -> None:
    hold = branch.hold
    assert hold.heard
    inquiry, reply = hold.heard
    hold.heard = None
    if event.unreadable:
        model_calls.inquiry_failed(state, branch, inquiry, _why_unreadable(reply), retry_after=0)
        return
    hold.attempts = FIRST_ATTEMPT
    in_force = state.constraints
    if inquiry.job == "read":
        position, cut = inquiry.end
        state.team_on(inquiry.team).read = (position, max(0, cut - _OVERLAP))
    elif inquiry.job == "value":
        state.inquired.add(inquiry)
    elif event.lifted:
        in_force = tuple(rule for rule in in_force if rule != inquiry.rule)
    else:
        reviewed = inquiry.end[0] + bool(inquiry.end[1])
        in_force = tuple(replace(rule, since=reviewed) if rule == inquiry.rule else rule for rule in in_force)
    state.agreed.update(call for call, _ in event.agreed)
    enforcing.set_rules(state, rules.added(in_force, event.constraints))


def _why_unreadable(reply: Reply) -> str:
    if reply.stop == "length":
        return "its reply was cut off at the output limit"
    if reply.stop == "refusal":
        return "its model declined"
    return "its reply could not be read"
