"""Checking the arguments of a run or a resumption, and making its first event or its command."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from msgspec.structs import replace

from swarm.building import rules
from swarm.building.compiled import CompiledTeam
from swarm.core import limits
from swarm.core.events import FORMAT, ROOT, Earlier, Event, RunStarted
from swarm.core.remote_wire import Assignment
from swarm.core.roster import Roster
from swarm.core.run.commands import Command, ResumeRun, RetryRun
from swarm.core.state import user_state
from swarm.core.state.state import State
from swarm.definitions.guards import Deny
from swarm.records import data
from swarm.records.run import Result
from swarm.sessions import history
from swarm.sessions.conversation import Previous
from swarm.sessions.queries import check_caller
from swarm_budgets import Allowance, Budget, Cap, SwarmError
from swarm_budgets.allowances import checked_allowances
from swarm_budgets.limits import only_named
from swarm_contracts import Attachment, Constraint, Said
from swarm_routing import did_you_mean

_DEFAULT = Budget()


Decision = bool | str | Deny


class RunOptions(TypedDict, total=False):
    """The keywords of `run`, `run_sync` and `stream`. docs/api.md describes each."""

    budget: Budget | None
    constraints: Sequence[Constraint]
    lift: Sequence[Constraint | str]
    afresh: bool
    after: Result | str | None
    conversation: str | None
    caller: str | None
    state: Mapping[str, Any] | None
    allowances: Sequence[Allowance] | None
    history: Sequence[Mapping[str, Any]] | None
    conversation_budget: Cap | None
    attachments: Sequence[Attachment]
    context: Any
    run_id: str | None
    on_event: Callable[[Event], object] | None
    assignment: Assignment | None
    instead_of: str | None
    request_id: str | None


_OPTIONS = frozenset(RunOptions.__annotations__)


def first_event(team: CompiledTeam, text: str, options: RunOptions, previous: Previous | None) -> RunStarted:
    """Everything that a run starts from, as data. Raises for the caller's mistakes."""
    for name in set(options) - _OPTIONS:
        raise SwarmError(f"run() has no option {name!r}. {did_you_mean(name, RunOptions.__annotations__)}")
    roster = team.roster
    if team.remotes:  # their cards were not known when the team was built
        rules.callers_constraints(roster, team.settings.constraints)
    budget = checked_budget(options.get("budget")) or _DEFAULT
    if not isinstance(budget, Budget):
        budget = budget.over(_DEFAULT)
    stated = checked_budget(options.get("conversation_budget"))
    if previous and options.get("history"):
        raise SwarmError("Give either after=, the Result of the turn before, or history=, a list of chat messages.")
    earlier = _from_history(messages, roster) if (messages := options.get("history")) else None
    now = time.time()
    allowances: tuple[Allowance, ...] = ()
    allowances_at = 0.0
    if (given := options.get("allowances")) is not None:
        allowances = checked_allowances(given)
        allowances_at = now
        for allowance in allowances:
            rules.check_allowance(roster, allowance)
    conversation = _id("conversation", options.get("conversation"))
    if (caller := options.get("caller")) is not None:
        check_caller(caller)
    if options.get("instead_of") and conversation is None:
        raise SwarmError("instead_of= names a turn of a conversation. Pass conversation= too.")
    lift = options.get("lift") or ()
    lift = [lift] if isinstance(lift, str) else lift
    first = RunStarted(
        format=FORMAT,
        run_id=_id("run_id", options.get("run_id")) or os.urandom(8).hex(),
        roster=roster,
        budget=budget.cap,
        spend_is_default="spend" not in budget.named,
        said=_said(text, tuple(options.get("attachments") or ())),
        constraints=rules.callers_constraints(roster, options.get("constraints") or ()),
        lifted=tuple(each if isinstance(each, str) else each.text for each in lift),
        afresh=bool(options.get("afresh")),
        context=_context(options.get("context")),
        earlier=earlier,
        conversation_budget=stated and stated.over(Cap()),
        conversation_keeps=stated.unnamed if stated and conversation and not previous else (),
        conversation=conversation,
        caller=caller,
        state=_within_limit(checked_state("state", options.get("state")), earlier),
        allowances=allowances,
        allowances_at=allowances_at,
        assignment=options.get("assignment"),
        instead_of=_id("instead_of", options.get("instead_of")),
        request_id=_id("request_id", options.get("request_id")),
        at=now,
        branch=ROOT,
    )
    if previous:
        first = _inheriting(first, previous, stated, has_context="context" in options)
    check_prices_to_start(team, first)
    if first.lifted and (first.earlier or conversation is None):  # a conversation's rules are in the store
        check_lifts(first.lifted, first.earlier.contract.constraints if first.earlier else ())
    return first


def as_next_turn(request: RunStarted, previous: Previous | None, roster: Roster, now: float) -> RunStarted:
    """A queued request, once its turn has come."""
    first = replace(request, roster=roster, turn=1, conversation_keeps=(), at=now)
    if previous is None:
        return first
    stated = request.conversation_budget and only_named(request.conversation_budget, request.conversation_keeps)
    first = _inheriting(first, previous, stated, has_context=request.context is not None)
    return replace(first, turn=previous.standing.turns + 1)


def _inheriting(first: RunStarted, previous: Previous, stated: Cap | None, *, has_context: bool) -> RunStarted:
    """With all that its caller did not give. Of the conversation's limits, only those `stated` change."""
    standing = previous.standing
    if not first.allowances_at:
        first = replace(first, allowances=standing.allowances, allowances_at=standing.allowances_at)
    whole = standing.conversation_budget
    return replace(
        first,
        earlier=previous.earlier,
        caller=first.caller or standing.caller,
        context=first.context if has_context or first.afresh else standing.context,
        state=_within_limit(first.state, previous.earlier),
        conversation_budget=stated.over(whole or Cap()) if stated else whole,
    )


def checked_budget(budget: Cap | None) -> Cap | None:
    if budget is not None and not isinstance(budget, Cap):
        raise SwarmError(f"{budget!r} is not a budget. Give one like Budget(hops=6, spend='0.05').")
    return budget


def _id(option: str, given: str | None) -> str | None:
    if given is not None:
        check_id(option, given)
    return given


def check_id(option: str, given: object) -> None:
    if not (isinstance(given, str) and 0 < len(given) <= 200 and given.isprintable()):
        raise SwarmError(f"{option}={given!r:.80}: give 1 to 200 printable characters.")


def resumption(
    team: CompiledTeam,
    decisions: Mapping[str, Decision] | None,
    by: str | None,
    constraints: Sequence[Constraint],
    settled: Mapping[str, bool] | None,
) -> ResumeRun:
    """The arguments of `resume`, as data. Raises for the caller's mistakes."""
    given = rules.callers_constraints(team.roster, constraints)
    answers: dict[str, bool | str] = {}
    reasons = {}
    for id_, decision in (decisions or {}).items():
        if isinstance(decision, Deny) and decision.answer:
            raise SwarmError(
                f"Decision {id_!r}: only a guard's Deny takes an answer. Here the agent is told the reason."
            )
        if isinstance(decision, Deny):
            answers[id_] = False
            reasons[id_] = data.clean(str(decision.reason))
        elif isinstance(decision, bool | str):
            answers[id_] = decision
        else:
            raise SwarmError(f"Decision {id_!r}: {decision!r} is not an answer. Give True, False or Deny(reason).")
    return ResumeRun(decisions=answers, reasons=reasons, settled=dict(settled or {}), by=by, constraints=given)


def retrial(budget: Cap | None, allowances: Sequence[Allowance] | None = None) -> RetryRun:
    """The arguments of `retry`, as data."""
    budget = checked_budget(budget)
    return RetryRun(
        budget=budget,
        keeps=budget.unnamed if budget else (),
        allowances=None if allowances is None else checked_allowances(allowances),
    )


def limits_spend(caps: Sequence[Cap | None], allowances: Sequence[Allowance]) -> bool:
    """Whether any of these names a limit in dollars."""
    return any(cap.named_spend is not None for cap in caps if cap) or any(each.spend is not None for each in allowances)


def check_prices(team: CompiledTeam, limited: bool) -> None:
    """`limited` says whether the run has a limit in dollars; agents may have their own."""
    for model in _unpriced(team, limited=limited) if limited or team.roster.caps_spend else ():
        raise SwarmError(
            f"A spend limit needs the price of {model!r}, which is not known. Give it price=Price(input, output)."
        )


def check_prices_to_start(team: CompiledTeam, first: RunStarted) -> None:
    own = None if first.spend_is_default else first.budget
    check_prices(team, limits_spend((own, first.conversation_budget), first.allowances))


def check_prices_to_go_on(team: CompiledTeam, state: State, asked: Command) -> None:
    """The team may have changed since the run began, and a retry may bring a limit in dollars."""
    limited = state.ledger.needs_prices
    allowances = state.allowances
    if isinstance(asked, RetryRun):
        if asked.budget and "spend" not in asked.keeps:
            limited = asked.budget.spend is not None
        if asked.allowances is not None:
            allowances = asked.allowances
    elif state.closed:
        return
    check_prices(team, limited or limits_spend([state.standing().conversation_budget], allowances))


def _unpriced(team: CompiledTeam, *, limited: bool) -> Iterator[str]:
    """Models without a price that a limit in dollars would have to cover."""
    roster = team.roster
    for name, seat in roster.seats.items():
        capped = limited or (seat.cap is not None and seat.cap.spend is not None)
        if capped:
            readers = () if seat.reads else roster.readers
            yield from (card.name for card in (*seat.models, *readers) if card.price is None)
        for tool in team.members[name].toolbox.values():
            if tool.nested and (inner := team.nested(tool)):
                yield from _unpriced(inner, limited=capped or tool.nested.cap.spend is not None)


def _said(text: str, attachments: tuple[Attachment, ...]) -> Said:
    if not isinstance(text, str) or not (text.strip() or attachments):
        raise SwarmError(
            f"The message is {text!r:.80}. Give the user's words as text; earlier messages go in history=."
        )
    if (size := len(text.encode(errors="replace"))) > limits.MESSAGE_BYTES:
        raise SwarmError(
            f"The message has {size:,} bytes, and the limit is {limits.MESSAGE_BYTES:,}. Let a tool read it in parts."
        )
    if not attachments:
        return Said(data.clean(text))
    if not all(isinstance(each, Attachment) for each in attachments):
        raise SwarmError("attachments= takes a list such as [Attachment.read('receipt.png')].")
    if (size := sum(len(each.data) for each in attachments)) > limits.ATTACHMENT_BYTES:
        raise SwarmError(
            f"The attachments have {size:,} bytes, and the limit is {limits.ATTACHMENT_BYTES:,}. Send smaller files."
        )
    return Said(data.clean(text), None, tuple(each.in_utf8() for each in attachments))


def check_lifts(texts: Sequence[str], constraints: Sequence[Constraint]) -> None:
    known = [constraint.text for constraint in constraints]
    for text in texts:
        if text in known and all(rule.by == "team" for rule in constraints if rule.text == text):
            raise SwarmError(f"lift: {text!r} is one of the team's own constraints, which nobody lifts.")
        if text not in known:
            raise SwarmError(f"lift: the conversation has no constraint {text!r}. {did_you_mean(text, known)}")


def checked_state(name: str, given: object, most: int = limits.STATE_BYTES) -> dict[str, Any]:
    """A copy as JSON data, which is how a run holds it."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise SwarmError(f"{name}={given!r:.80}: give a dict of JSON data.")
    try:
        return dict(data.plain(dict(given), most, "it"))
    except ValueError as error:
        raise SwarmError(f"{name}: {error}. Give a small dict of JSON data.") from None


def _within_limit(given: dict[str, Any], earlier: Earlier | None) -> dict[str, Any]:
    """The limit is on what these keys come to with those that the conversation has."""
    if given and earlier and (excess := user_state.excess(earlier.state | given)):
        raise SwarmError(
            f"state: with the conversation's other keys {excess}. Set those that you no longer need to None."
        )
    return given


def _context(context: Any) -> Any:
    try:
        return None if context is None else data.plain(context, limits.CONTEXT_BYTES, "it")
    except ValueError as error:
        raise SwarmError(
            f"context: {error}. Pass small JSON data, and build handles from it in Swarm(deps=)."
        ) from None


def _from_history(messages: Sequence[Mapping[str, Any]], roster: Roster) -> Earlier | None:
    """Nothing that the user said there has passed this team's guard or intake."""
    earlier = history.earlier(messages, roster.entry)
    if earlier is None:
        return None
    users = tuple(position for position, said in enumerate(earlier.contract.messages) if said.agent is None)
    return replace(earlier, unguarded=users, unread=users)
