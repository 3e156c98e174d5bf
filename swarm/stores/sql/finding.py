"""Finding runs and adding up what they cost. No statement here reads an event."""

from collections.abc import Iterator

from msgspec.structs import replace

from swarm.records.callers import as_in_an_id
from swarm.stores.finding import AT_WORK, UNFINISHED, By, Cost, Costs, FoundRun, Order, Query
from swarm.stores.sql import runs
from swarm.stores.sql.database import Database, Row, as_text
from swarm.stores.sql.details import dollars

_STATE = f"""CASE
    WHEN {runs.IS_INTERRUPTED} THEN 'interrupted'
    WHEN runs.state = 'waiting' AND runs.must_keep = 0 AND EXISTS (
        SELECT 1 FROM swarm.runs AS later WHERE later.family = runs.family AND later.started > runs.started
    ) THEN 'answered'
    ELSE runs.state END"""
_IS_UNFINISHED = f"""(runs.state IN ({", ".join(f"'{state}'" for state in UNFINISHED)}) OR {runs.IS_INTERRUPTED})"""
_NEEDS_PERSON = "(runs.needs IS NOT NULL AND coalesce(runs.keep_until, 1e18) >= swarm.clock())"
_NAMES = {
    "agent": "charges.agent",
    "model": "charges.model",
    "caller": "coalesce(runs.caller, '')",
    "team": "runs.team",
    "day": "runs.day",
    "status": _STATE,
}
_ORDERS = {"newest": "runs.started DESC", "cost": "runs.spend DESC, runs.started DESC"}

Condition = tuple[str, *tuple[object, ...]]


def find(db: Database, query: Query, order: Order, limit: int | None, offset: int) -> list[FoundRun]:
    conditions = list(_of_runs(query))
    if query.agent is not None or query.model is not None:
        where, *given = _all([("charges.run_id = runs.run_id",), *_of_charges(query)])
        conditions.append((f"EXISTS (SELECT 1 FROM swarm.charges WHERE {where})", *given))
    where, *given = _all(conditions)
    rows = db.rows(
        f"""SELECT run_id, team, text, {_STATE}, updated, started, caller, conversation,
        CASE WHEN {_NEEDS_PERSON} THEN needs END, reason, calls, tokens, spend
        FROM swarm.runs WHERE {where} ORDER BY {_ORDERS[order]}, run_id DESC LIMIT ? OFFSET ?""",
        *(*given, runs.at_most(limit), runs.at_most(offset)),
    )
    return [replace(FoundRun(*row), spend=dollars(row[-1])) for row in rows]


def costs(db: Database, query: Query, by: By, limit: int | None) -> Costs:
    is_a_part = query.agent is not None or query.model is not None
    is_split = by in ("agent", "model")
    if is_split and query == Query(team=query.team, since=query.since, before=query.before):
        groups = _of_a_period(db, query, by)
    else:
        groups = _grouped(db, query, _NAMES[by], of_charges=is_a_part or is_split)
    # A run has several agents and models, and only one of anything else.
    whole = _grouped(db, query, None, of_charges=is_a_part) if is_split else groups
    total = _sum("total", whole)
    rows = [_sum(row[0], [row]) for row in groups]
    rows.sort(key=lambda row: row.name if by == "day" else (-row.spend, -row.tokens, row.name))
    if is_split and not is_a_part:
        rows += _at_work(total, _sum("", groups))
    return Costs(by, rows[:limit], total, len(rows) - len(rows[:limit]), any(row[-1] for row in whole))


def _grouped(db: Database, query: Query, name: str | None, *, of_charges: bool) -> list[Row]:
    where, *given = _all([*_of_runs(query), *_of_charges(query)])
    figures, count, tables = "runs", "count(*)", "swarm.runs"
    if of_charges:
        figures, count = "charges", "count(DISTINCT runs.run_id)"
        tables += " CROSS JOIN swarm.charges"  # so SQLite goes through the runs, in the order in which both were kept
        where += " AND charges.run_id = runs.run_id"
    rows = db.rows(
        f"""SELECT {name or "NULL"}, {count}, sum({figures}.calls), sum({figures}.tokens), sum({figures}.spend),
        sum({figures}.on_cycles), sum(CASE WHEN {_IS_UNFINISHED} THEN {figures}.spend ELSE 0 END),
        sum({figures}.unpriced), max(runs.scripted) FROM {tables} WHERE {where} {"GROUP BY 1" if name else ""}""",
        *given,
    )
    return [row for row in rows if row[1]]


def _of_a_period(db: Database, query: Query, by: By) -> list[Row]:
    """`_grouped` for the question that takes in most runs. To look each of them up would take four times as long."""
    bounds = {"team = ?": query.team and as_text(query.team), "started >= ?": query.since, "started < ?": query.before}
    where, *given = _all([("TRUE",), *(each for each in bounds.items() if each[1] is not None)])
    return list(
        db.rows(
            f"""SELECT {by}, sum(first_of_{by}), sum(calls), sum(tokens), sum(spend), sum(on_cycles),
            sum(spend * unfinished), sum(unpriced) FROM swarm.charges WHERE {where} GROUP BY 1""",
            *given,
        )
    )


def _sum(name: str, rows: list[Row]) -> Cost:
    count, calls, tokens, spend, on_cycles, unfinished, unpriced = (
        sum(int(row[at]) for row in rows) for at in range(1, 8)
    )
    return Cost(name, count, calls, tokens, dollars(spend), dollars(on_cycles), dollars(unfinished), unpriced)


def _at_work(total: Cost, split: Cost) -> list[Cost]:
    """Each charge is rounded up, so at rest they come to no less than the total."""
    if total.calls <= split.calls and total.spend <= split.spend:
        return []
    spend, unfinished = (
        max(each, dollars(0)) for each in (total.spend - split.spend, total.unfinished - split.unfinished)
    )
    return [Cost(AT_WORK, 0, total.calls - split.calls, total.tokens - split.tokens, spend, unfinished=unfinished)]


def _of_runs(query: Query) -> Iterator[Condition]:
    yield ("runs.state IS NOT NULL",)
    if query.team is not None:
        yield "runs.team = ?", as_text(query.team)
    if query.caller is not None:
        yield is_of(query.caller)
    if query.conversation is not None:
        yield "(runs.conversation = ? OR runs.family = ?)", query.conversation, query.conversation
    if query.status is not None:
        yield f"{_STATE} = ?", query.status
    if query.since is not None:
        yield "runs.started >= ?", query.since
    if query.before is not None:
        yield "runs.started < ?", query.before
    if query.needs_person:
        yield (_NEEDS_PERSON,)
    if query.cycles:
        yield ("runs.on_cycles > 0",)
    if query.unfinished:
        yield (_IS_UNFINISHED,)
    if query.words:
        has_all = _all(list(map(_has_word, query.words)))
        yield f"(runs.run_id = ? OR runs.conversation = ? OR ({has_all[0]}))", query.id, query.id, *has_all[1:]


def is_of(caller: str) -> Condition:
    if not caller:
        return ("runs.caller IS NULL",)
    return "runs.caller IN (?, ?)", caller, as_in_an_id(caller)


def _has_word(word: str) -> Condition:
    """A run that has not rested yet has only the start of its message."""
    pattern = containing(word.casefold())
    return (
        """(lower(runs.caller) LIKE ? ESCAPE '!' OR coalesce(
            (SELECT words.words FROM swarm.words WHERE words.run_id = runs.run_id), lower(runs.text)
        ) LIKE ? ESCAPE '!')""",
        pattern,
        pattern,
    )


def containing(text: str) -> str:
    """A pattern for `LIKE ? ESCAPE '!'`."""
    return "%" + text.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"


def _of_charges(query: Query) -> Iterator[Condition]:
    if query.agent is not None:
        yield "charges.agent = ?", query.agent
    if query.model is not None:
        yield "charges.model = ?", query.model


def _all(conditions: list[Condition]) -> Condition:
    return " AND ".join(each[0] for each in conditions), *(value for each in conditions for value in each[1:])
