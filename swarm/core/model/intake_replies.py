"""Making rules of the intake's replies. The model only quotes and chooses: code checks each quote and each name."""

import re
from decimal import Decimal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.contract import subjects
from swarm.core.events import Inquiry, Noted
from swarm.core.messages import Reply
from swarm.core.model import intake_requests
from swarm.core.model.intake_requests import Action
from swarm.core.roster import Roster
from swarm.core.state.builtin_calls import known_as
from swarm.core.state.state import Branch, State, TeamState
from swarm_contracts import Constraint
from swarm_contracts.quoting import find_quote
from swarm_contracts.values import Value, as_amount, as_moment

_BOUND_OF = {"at_most": "max", "at_least": "min", "latest": "max", "earliest": "min", "in_total": "total"}
_EXCLUSIVE = re.compile(r"[<>](?!=)")
_LEAST_STEP = Decimal("0.0001")  # less than any currency's smallest unit
_ID = re.compile(r"#?[^\s,;#]*[\d@/][^\s,;]*(?<!\.)")
_SENTENCE = re.compile(r"\S.{0,200}?(?:[.!?](?=\s)|$)|\S.{0,200}", re.MULTILINE)
_NAMING_WORDS = 3  # beside its ids, as in "card ending in 4242". A value with more is a phrase


class Unreadable(Exception):
    """The reply may hold a rule, and nobody can tell which."""


class _Item(Struct):
    quote: str
    action: str
    limit: str = "ban"
    argument: str | None = None
    value: Value | list[Value] | None = None


class _Reading(Struct):
    rules_out: list[_Item]


class _Review(Struct):
    verdict: str
    quote: str | None = None
    about: str | None = None


class _Values(Struct):
    values: list[Value]


def noted(state: State, branch: Branch, inquiry: Inquiry, reply: Reply) -> Noted:
    team = state.team_on(inquiry.team)
    nothing = Noted(branch.hold.agent, branch=branch.id)
    try:
        if reply.stop != "end":
            raise Unreadable
        if reply.text.strip().casefold() == "none":
            return nothing
        text = reply.text[reply.text.find("{") : reply.text.rfind("}") + 1]  # without a fence or a preface
        if inquiry.job == "read":
            items = msgspec.json.decode(text, type=_Reading).rules_out
            return replace(nothing, constraints=_rules(state, branch, team, inquiry, items))
        assert inquiry.rule
        if inquiry.job == "review":
            return _reviewed(nothing, team, inquiry.rule, inquiry, msgspec.json.decode(text, type=_Review))
        named = map(str, msgspec.json.decode(text, type=_Values).values)
        chosen = [value for value in dict.fromkeys(named) if value in inquiry.choices]
        return replace(nothing, constraints=_filled(state, branch, inquiry.rule, chosen))
    except (Unreadable, msgspec.DecodeError, RecursionError):
        return replace(nothing, unreadable=True)


def _said(team: TeamState, inquiry: Inquiry, quote: str) -> tuple[int, str] | None:
    """The latest of the user's messages that holds a quote, and the words as they stand there."""
    for position, text in reversed(list(intake_requests.passages(team, inquiry))):
        if words := find_quote(quote, text):
            return position, words
    return None


def _nearest(team: TeamState, inquiry: Inquiry, quote: str) -> tuple[int, str] | None:
    """A quote that is translated or reworded still marks a rule. The user's sentence that is most like it stands in."""
    wanted = _words(quote)
    passages = intake_requests.passages(team, inquiry)
    sentences = [(position, each) for position, text in passages for each in _SENTENCE.findall(text)]
    return max(reversed(sentences), key=lambda each: len(wanted & _words(each[1])), default=None)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _rules(
    state: State, branch: Branch, team: TeamState, inquiry: Inquiry, items: list[_Item]
) -> tuple[Constraint, ...]:
    offered = intake_requests.actions(team.roster)
    rules: list[Constraint] = []
    for item in items:
        said = _said(team, inquiry, item.quote)
        if said is None and not team.roster.old.trusts_the_intakes_wording:
            said = _nearest(team, inquiry, item.quote)
        if said is None:
            continue
        name = known_as(item.action, tuple(offered))
        if name not in offered or item.limit not in intake_requests.LIMITS:
            raise Unreadable
        position, words = said
        since = position + 1 if team is state.team else len(state.team.messages)
        stated = Constraint(words, agent=branch.hold.agent, since=since, by="intake")
        _add(team.roster, rules, _limited(team.roster, stated, name, offered[name], item))
    return tuple(rules)


def _add(roster: Roster, rules: list[Constraint], new: Constraint) -> None:
    """Two values that one message allows are alternatives. As two rules, they would allow nothing."""
    for position, old in enumerate(rules):
        if (old.on, old.argument, old.since) != (new.on, new.argument, new.since):
            continue
        if old.only and new.only:
            rules[position] = replace(old, only=tuple(dict.fromkeys((*old.only, *new.only))))
            return
        if _allowed(old) and _allowed(new) and not roster.old.demands_each_described_value:
            either = prompts.EITHER.join(dict.fromkeys((*_allowed(old), *_allowed(new))))
            rules[position] = replace(old, only=None, described=either)
            return
    rules.append(new)


def _allowed(rule: Constraint) -> list[str]:
    if rule.described and not rule.excluded:
        return [rule.described]
    return [str(value) for value in rule.only or ()]


def _limited(roster: Roster, stated: Constraint, name: str, action: Action, item: _Item) -> Constraint:
    """Whatever code cannot compare is left to the user."""
    values = item.value if isinstance(item.value, list) else [item.value]
    value = ", ".join(str(each) for each in values if each is not None).strip()
    argument = known_as(item.argument or "", tuple(action.arguments))
    is_trusted = roster.old.trusts_the_intakes_wording
    is_name = is_trusted or _is_a_name(value)
    # A model fills in a value where none is needed. Only a name that the user has given narrows a ban.
    if item.limit == "ban" and not (is_name and argument in action.arguments and find_quote(value, stated.text)):
        return replace(stated, forbids=(action.banned_as,))
    asks = replace(stated, on=name, unless_approved=True)
    rule = replace(stated, on=name, argument=argument)
    if item.limit == "times" and value.isdecimal() and len(value) < 10:
        rule = replace(stated, on=name, times=int(value))
    elif item.limit in ("times", "ask_first") or not value or argument not in action.arguments:
        return asks
    elif item.limit in _BOUND_OF:
        rule = _bounded(roster, rule, _BOUND_OF[item.limit], value)
    elif _EXCLUSIVE.match(value) and not is_trusted:  # a bound, and nobody can tell on which side
        return asks
    else:
        named = _named(value, action.arguments[argument], is_name)
        if item.limit != "only" or not is_trusted:
            named = _in_full(named, rule.text)
        rule = _choosing(rule, value, named, excluded=item.limit != "only")
    if rule.mistake() or subjects.counts_reads(roster, rule) or not (rule.is_enforced or rule.described):
        return asks
    return rule


def _bounded(roster: Roster, rule: Constraint, side: str, value: str) -> Constraint:
    """A rule's bounds are inclusive, so a strict one, as in "<90", is ruled out as a value too."""
    is_new = not roster.old.keeps_few_bounds_strict
    moment = value.lstrip("<>= ") if is_new else value
    bound = moment if as_moment(moment) else as_amount(value)
    if bound and _EXCLUSIVE.match(value) and not roster.old.trusts_the_intakes_wording:
        if side == "total" and is_new and not as_moment(bound):
            return replace(rule, total=str(Decimal(bound) - _LEAST_STEP))
        rule = replace(rule, never=(bound,))
    return replace(rule, **{side: bound})


def _is_a_name(value: str) -> bool:
    """Ids that look alike, or a few words. The numbers in "a 20 kilo box from Leeds" or "7 June 2031" are no ids."""
    words = _ID.sub("", value).replace(",", " ").split()
    return not words or (len(words) <= _NAMING_WORDS and len({len(each) for each in _ids(value)}) <= 1)


def _ids(text: str) -> list[str]:
    return [each.removeprefix("#") for each in _ID.findall(text)]


def _named(value: str, choices: tuple[str, ...], is_name: bool) -> list[str]:
    """Dates, ids and the choices of a closed list are compared as they are. Other words describe a value."""
    if as_moment(value):
        return [value]
    if choices:
        return [each for each in choices if each.casefold() == value.casefold()]
    return _ids(value) if is_name else []


def _in_full(named: list[str], quote: str) -> list[str]:
    """A model may give "2261" where the user wrote "INV-2261", and a rule about that would match nothing."""
    whole = [each for each in _ids(quote) if not set(named).isdisjoint(re.split(r"[\W_]", each))]
    return named + [each for each in dict.fromkeys(whole) if each not in named]


def _choosing(rule: Constraint, value: str, named: list[str], *, excluded: bool) -> Constraint:
    if not named:
        return replace(rule, described=value, excluded=excluded)
    if excluded:
        return replace(rule, never=list(dict.fromkeys(named)))
    return replace(rule, only=named)


def _reviewed(nothing: Noted, team: TeamState, rule: Constraint, inquiry: Inquiry, review: _Review) -> Noted:
    """Agreeing to one call that was held back lifts a ban, and leaves any other rule in force for other calls."""
    said = _said(team, inquiry, review.quote or "")
    if review.verdict != "taken_back" or review.about == intake_requests.SOMETHING_ELSE or said is None:
        return nothing
    position, words = said
    question = team.messages[position - 1]
    if position and rule.text in question.about and question.held and not rule.forbids:
        return replace(nothing, agreed=tuple((call, words) for call in question.held))
    return replace(nothing, lifted=((rule.text, words),))


def _filled(state: State, branch: Branch, rule: Constraint, values: list[str]) -> tuple[Constraint, ...]:
    if not values:
        return ()
    filled = replace(rule, described=None, excluded=False)
    if rule.agent is None:  # the caller's own stays beside it
        filled = replace(filled, agent=branch.hold.agent, since=len(state.team.messages))
    if rule.excluded:
        return (replace(filled, never=values),)
    return (replace(filled, only=values),)
