"""An operator's filters, checked and made into a `Query`. The library, the command line and the console share them."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import TypedDict, get_args

from swarm.stores.finding import STATES, By, Catalogue, Costs, FoundRun, Order, Query
from swarm_budgets import SwarmError
from swarm_routing import did_you_mean

_WORDS = 20
_CHARS = 1_000

When = str | date | datetime


class Filters(TypedDict, total=False):
    """The keywords of `costs` and `find_runs`. docs/operating.md describes each."""

    caller: str | None
    conversation: str | None
    status: str | None
    since: When | None
    until: When | None
    words: str | None
    agent: str | None
    model: str | None
    needs_person: bool
    cycles: bool
    unfinished: bool


def find(
    catalogue: Catalogue, team: str | None, filters: Filters, order: Order, limit: int | None, offset: int
) -> list[FoundRun]:
    """It blocks."""
    _check_among("order", order, get_args(Order))
    _check_count("limit", limit)
    _check_count("offset", offset)
    return catalogue.find(query(team, filters), order, limit, offset or 0)


def costs(catalogue: Catalogue, team: str | None, filters: Filters, by: By, limit: int | None) -> Costs:
    """It blocks."""
    _check_among("by", by, get_args(By))
    _check_count("limit", limit)
    return catalogue.costs(query(team, filters), by, limit)


def query(team: str | None, filters: Filters) -> Query:
    for name in filters.keys() - Filters.__annotations__.keys():
        raise SwarmError(f"There is no filter {name!r}. {did_you_mean(name, Filters.__annotations__)}")
    status = filters.get("status")
    if status is not None:
        _check_among("status", status, STATES)
    words = filters.get("words")
    words = _text("words", " ".join(words.split()) if isinstance(words, str) else words) or ""
    terms = [quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|(\S+)', words)]
    if len(terms) > _WORDS:
        raise SwarmError(f"words: give at most {_WORDS}, or put a phrase in double quotes.")
    since, until = filters.get("since"), filters.get("until")
    return Query(
        team=team,
        caller=_text("caller", filters.get("caller")),
        conversation=_text("conversation", filters.get("conversation")),
        status=status and str(status),
        since=None if since is None else span("since", since)[0].timestamp(),
        before=None if until is None else span("until", until)[1].timestamp(),
        words=tuple(terms),
        id=words or None,
        agent=_text("agent", filters.get("agent")),
        model=_text("model", filters.get("model")),
        needs_person=bool(filters.get("needs_person")),
        cycles=bool(filters.get("cycles")),
        unfinished=bool(filters.get("unfinished")),
    )


def span(name: str, given: When) -> tuple[datetime, datetime]:
    """The start and end of a month, a day or an instant. It is in UTC unless it says otherwise."""
    text = given.isoformat() if isinstance(given, date) else given
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            start = datetime.fromisoformat(f"{text}-01T00:00Z")
            return start, (start + timedelta(days=31)).replace(day=1)
        start = datetime.fromisoformat(text)
        start = start if start.tzinfo else start.replace(tzinfo=UTC)
        return start, start + timedelta(days=len(text) <= len("2026-03-31"))
    except (TypeError, ValueError, OverflowError):
        raise SwarmError(
            f"{name}={given!r:.80}: give a month, a day or a time, such as 2026-03, 2026-03-31 or 2026-03-31T14:00."
        ) from None


def check_caller(given: object) -> None:
    if not (isinstance(given, str) and given and given.isprintable() and len(given) <= _CHARS):
        raise SwarmError(f"caller={given!r:.80}: give a name of printable text, such as the user's id.")


def _text(name: str, given: str | None) -> str | None:
    if given is not None and not (isinstance(given, str) and given.isprintable() and len(given) <= _CHARS):
        raise SwarmError(f"{name}={given!r:.80}: give printable text, of at most {_CHARS:,} characters.")
    return given


def _check_among(name: str, given: str, known: tuple[str, ...]) -> None:
    if given not in known:
        raise SwarmError(f"{name}={given!r:.80} is not known. {did_you_mean(str(given), known)}")


def _check_count(name: str, given: int | None) -> None:
    if given is not None and (type(given) is not int or given < 0):
        raise SwarmError(f"{name}={given!r}: give a whole number, zero or more.")
