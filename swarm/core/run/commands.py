"""What a caller may ask of an existing run, checked against its state and turned into events."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from swarm.core.control import recovery
from swarm.core.events import ROOT, Decided, Event, ModelFinished, Resumed, Retried, RunStarted, UndoAsked, WriteSettled
from swarm.core.model import completions
from swarm.core.model.completions import Completion as Completion
from swarm.core.remote_wire import Terms
from swarm.core.roster import Roster, ToolCard
from swarm.core.run import turns
from swarm.core.run.halting import cancellation
from swarm.core.state.state import State
from swarm.core.writes.approvals import has_expired
from swarm_budgets import Allowance, Cap, SwarmError
from swarm_budgets.limits import only_named
from swarm_contracts import Constraint, Status


class _Asked(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Temporal's histories hold these, so a field keeps its name."""


class ResumeRun(_Asked, frozen=True, kw_only=True):
    """Go on, after recording these decisions and settled writes."""

    decisions: dict[str, bool | str] = {}
    settled: dict[str, bool] = {}
    reasons: dict[str, str] = {}  # for denials
    by: str | None = None
    constraints: tuple[Constraint, ...] = ()
    afresh: bool = False  # `constraints` are all that its caller has now
    terms: Terms | None = None  # from the run of which this one is a remote peer


class CancelRun(_Asked, frozen=True, kw_only=True):
    by: str | None = None
    withdraw: bool = False  # even a run that has ended in a question to the user
    followed: bool = False  # a turn is begun after this run, which must not be retried from now on


class RetryRun(_Asked, frozen=True, kw_only=True):
    budget: Cap | None = None
    keeps: tuple[str, ...] = ()  # the limits that `budget` does not name
    allowances: tuple[Allowance, ...] | None = None


class UndoRun(_Asked, frozen=True, kw_only=True):
    pass


FromStep = Completion | ModelFinished  # the two ends of a model call that user code makes
Command = ResumeRun | CancelRun | RetryRun | UndoRun | FromStep
FOLLOW = CancelRun(followed=True)


def check_team(what: str, owner: str, team: str) -> None:
    """Teams may share a store, and each keeps to what it began. A team is known by its name."""
    if owner != team:
        raise SwarmError(
            f"{what} belongs to the team {owner!r}, and this is {team!r}. "
            f"Use another id, or Swarm(name={owner!r}) if they are the same team."
        )


def check_owner(start: RunStarted, team: str) -> None:
    check_team(f"Run {start.run_id!r}", start.roster.name, team)


def check_same_run(stored: RunStarted, held: RunStarted) -> None:
    """A caller's result may be of a run that was deleted, and whose id has been used again."""
    was_queued = held.conversation is not None and not held.turn  # its time is set when its turn comes
    if not (stored.at == held.at or (was_queued and _request(stored) == _request(held))):
        raise SwarmError(
            f"This result is of an earlier run {held.run_id!r}, which is no longer stored. Another run has its id now, "
            "so nothing was done. Look at that one with trace(), and decide anew."
        )


def check_same_request(known: RunStarted, new: RunStarted) -> None:
    """A run's id may be used again only to ask for the same run."""
    check_owner(known, new.roster.name)
    if _request(known) != _request(new):
        raise SwarmError(
            f"Run {new.run_id!r} was started with another message, conversation, context or constraints. "
            "For a new message, use a new run_id, and after= once this run has ended."
        )


def _request(start: RunStarted) -> tuple[object, ...]:
    if start.conversation is not None:  # what it follows, and what it inherits, were only known once its turn came
        return start.said, start.conversation, start.constraints, start.state
    follows = start.earlier and (start.earlier.conversation, start.earlier.contract.messages)
    return start.said, start.context, start.constraints, start.lifted, start.state, follows


def rulings(state: State, command: ResumeRun) -> list[Event]:
    """The events for a person's decisions and findings. A decision that is sent again is passed over."""
    events: list[Event] = list(_decisions(state, command))
    for key, happened in command.settled.items():
        unknown = [write.key for write in state.writes.values() if write.state == "unknown"]
        if key not in unknown:
            raise SwarmError(
                f"Run {state.start.run_id!r} has no unknown write {key!r}. Its unknown writes: {unknown or 'none'}."
            )
        events.append(WriteSettled(key, happened, command.by, branch=ROOT))
    return events


def _decisions(state: State, command: ResumeRun) -> Iterator[Decided]:
    pending = {each.id: each for each in state.pending()}
    for id_, answer in command.decisions.items():
        if id_ in state.decided and state.decided[id_] == answer:
            continue
        if id_ in state.decided:
            raise SwarmError(f"Decision {id_!r} was already made, as {state.decided[id_]!r}, and cannot be changed.")
        if id_ not in pending:
            raise SwarmError(
                f"Run {state.start.run_id!r} does not wait for {id_!r}. It waits for: {list(pending) or 'nothing'}."
            )
        if pending[id_].elsewhere:
            raise SwarmError(
                f"Decision {id_!r} is made at the server of {pending[id_].agent!r}. Resume without it to ask again."
            )
        allowed: list[bool | str] = [True, False] if pending[id_].tool else [*pending[id_].options, False]
        if not isinstance(answer, bool | str) or answer not in allowed:
            raise SwarmError(f"Decision {id_!r}: {answer!r} is not an answer. Give one of {allowed}.")
        yield Decided(id_, answer, command.by, command.reasons.get(id_, ""), branch=ROOT)


def events_for(
    state: State, command: Command, roster: Roster | None, now: float, *, running: bool = False
) -> list[Event]:
    """The events that carry a command out; none if there is nothing to do.

    `running` says that the run's own driver is asking, so that its steps in flight are not lost.
    """
    if roster:
        check_owner(state.start, roster.name)
    changed = roster if roster != state.roster else None
    match command:
        case Completion():
            return completions.events_for(state, command)
        case ModelFinished():
            return [replace(command)] if command.step in state.open else []
        case RetryRun():
            return _retry(state, command, changed)
        case CancelRun():
            return _cancel(state, command, changed, running)
        case ResumeRun():
            return _resume(state, command, changed, now, running)
    if not state.closed:
        raise SwarmError(f"Run {state.start.run_id!r} has not ended. Cancel it or let it finish, then undo it.")
    return [UndoAsked(branch=ROOT)] if running else [Resumed(changed, branch=ROOT), UndoAsked(branch=ROOT)]


def _resume(state: State, command: ResumeRun, changed: Roster | None, now: float, running: bool) -> list[Event]:
    if command.terms and not (state.ended and state.ended.paused and command.terms.number == state.exchange + 1):
        command = ResumeRun()  # they have come before
    events = rulings(state, command)
    if running and command.constraints and not state.ended:
        advice = "is being undone. Add constraints when that is over"
        if not state.closed:
            advice = "is working. Add constraints when it waits, or cancel it"
        raise SwarmError(f"Run {state.start.run_id!r} {advice}.")
    if state.closed:
        if command.constraints or not (running or state.ended):
            events.append(Resumed(changed, command.constraints, branch=ROOT))
        return events
    if state.ended and not (events or command.constraints or command.terms or _can_move(state, now)):
        return []
    _check_fit(state, changed)
    if state.ended or not running:
        events.append(Resumed(changed, command.constraints, command.terms, afresh=command.afresh, branch=ROOT))
    return events


def _cancel(state: State, command: CancelRun, changed: Roster | None, running: bool) -> list[Event]:
    if not state.closed:
        _check_fit(state, changed)
        if running and not state.ended:
            return [cancellation(command.by)]
        return [Resumed(changed, followed=command.followed, branch=ROOT), cancellation(command.by)]
    if command.withdraw and state.ended and state.ended.status is Status.waiting:
        return [Resumed(withdrawn=True, branch=ROOT)]
    if command.followed:
        return [Resumed(followed=True, branch=ROOT)] if state.ended and may_act_again(state) else []
    return [] if running or state.ended else [Resumed(changed, branch=ROOT)]


def may_act_again(state: State) -> bool:
    """Whether a resumption or a retry could have its agents go on."""
    closed = state.closed
    return not state.followed and (closed is None or (closed.beneath or closed.status) in recovery.RETRIABLE)


def not_the_latest(run_id: str) -> SwarmError:
    return SwarmError(
        f"Run {run_id!r} is not its conversation's latest turn, so it cannot be retried: "
        "a later one may have done the same work. Send a new message."
    )


def _retry(state: State, command: RetryRun, changed: Roster | None) -> list[Event]:
    run = f"Run {state.start.run_id!r}"
    closed = state.closed
    if closed is None or not state.ended:
        raise SwarmError(f"{run} has not ended, so there is nothing to retry. Resume it instead.")
    if state.start.assignment:
        raise SwarmError(f"{run} was called by another team, and its grant is over. Retry the caller's run.")
    if state.undoing is not None:
        raise SwarmError(f"{run} was undone, and cannot go on. Start a new run.")
    if state.followed or state.standing().last_at_work != state.start.run_id:
        raise not_the_latest(state.start.run_id)
    if not may_act_again(state):
        raise SwarmError(f"{run} ended {closed.status}. Only a failed, cancelled or partial run can be retried.")
    _check_fit(state, changed)
    retried = Retried(allowances=command.allowances, branch=ROOT)
    if command.budget:
        budget = turns.budget_within(state, only_named(command.budget, command.keeps).over(state.ledger.cap))
        by_default = state.ledger.spend_is_default and "spend" in command.keeps
        retried = replace(retried, budget=budget, spend_is_default=by_default)
    return [Resumed(changed, branch=ROOT), retried]


def _check_fit(state: State, changed: Roster | None) -> None:
    if changed and (mismatches := list(_mismatches(state, changed))):
        raise SwarmError(
            f"Run {state.start.run_id!r} cannot go on with this team: {'; '.join(mismatches)}. "
            "Resume it with the team that started it, or cancel it."
        )


def _can_move(state: State, now: float) -> bool:
    """Whether anything was decided, or has expired, since the run paused."""
    assert state.ended
    return state.last_ruling >= state.ended.at or any(p.elsewhere or has_expired(p, now) for p in state.pending())


def _screens(roster: Roster) -> tuple[bool, bool]:
    return roster.checks_input, roster.intake_code


def _nature(name: str, card: ToolCard) -> tuple[str | None, bool]:
    """Up to format 2, needing approval did not make a tool a write."""
    return card.effect or (name if card.approval else None), card.approval


def _mismatches(state: State, roster: Roster) -> Iterator[str]:
    for team in (state.team, *state.calling.values()):
        old = team.roster
        new = roster.within(team.place)
        if (old.carry, old.supervised) != (new.carry, new.supervised):
            yield "its carry setting or its mode differs"
        if team.screening and _screens(old) != _screens(new):
            yield "it is reading a message, and its input guard or intake differs"
    for branch in state.live.values():
        hold = branch.hold
        seat = roster.within(branch.team.place).seats.get(hold.agent)
        if seat is None:
            yield f"{hold.agent!r} holds control and is not in it"
            continue
        if hold.visit and not seat.remote:
            yield f"{hold.agent!r} is at work in another process, and is no longer remote"
        if hold.batch is None:
            continue
        if hold.batch.fan and (seat.join, seat.delegates) != (hold.seat.join, hold.seat.delegates):
            yield f"{hold.agent!r} has delegations under way, and its delegates or join rule differ"
        for name in dict.fromkeys(slot.call.name for slot in hold.batch.tools):
            before, after = hold.seat.tools.get(name), seat.tools.get(name)
            if before and not after:
                yield f"{hold.agent!r} is calling {name!r}, which it no longer has"
            elif before and after and _nature(name, before) != _nature(name, after):
                yield f"{name!r} is being called, and its effect or approval differs"
