"""`swarm costs` and `swarm erase`."""

from typing import Annotated

from cyclopts import Parameter

from swarm.cli import stored
from swarm.cli.options import Json, StoreAt, Which
from swarm.cli.terminal import say, say_json, say_table
from swarm.explain.amounts import counted
from swarm.explain.costs import cautions, money, name_of, share
from swarm.sessions import queries, records
from swarm.stores.finding import By, Cost


def costs(
    *, store: StoreAt = None, by: By = "agent", limit: int = 100, json: Json = False, which: Which | None = None
) -> None:
    """Show where the money went. `swarm runs`, with the same filters, lists the runs behind a figure.

    Args:
        by: What each row is.
        limit: The most rows to show. The total covers them all.
    """
    which = which or Which()
    found = queries.costs(stored.storage(store).catalogue, which.team, which.filters(), by, limit)
    if json:
        say_json(found)
        return
    header = [by, "runs", "calls", "tokens", "spend", "share", "on cycles", "unfinished"]
    rows = [_row(each, found.total) for each in (*found.rows, found.total)]
    notes = cautions(found)
    if found.left_out:
        notes.insert(0, f"The total includes {counted(found.left_out, 'more row')}, which a higher --limit shows.")
    say_table(f"Costs by {by}", header, rows, "\n".join(notes))


def _row(cost: Cost, total: Cost) -> list[str]:
    counts = (f"{each:,}" for each in (cost.runs, cost.calls, cost.tokens))
    parts = map(money, (cost.on_cycles, cost.unfinished))
    return [name_of(cost), *counts, money(cost.spend), share(cost.spend, total.spend), *parts]


def erase(
    caller: str,
    /,
    *,
    store: StoreAt = None,
    team: str | None = None,
    allowance: Annotated[list[str] | None, Parameter(negative=(), json_list=False)] = None,
    json: Json = False,
) -> int:
    """Delete a caller's conversations, runs, files and own allowances. It exits with 1 if it finds nothing.

    Args:
        caller: The name by which the application knows them.
        team: Only what the team of this name has stored.
        allowance: An allowance to delete too, though it may be shared. It can be repeated.
    """
    erased = records.erase(stored.storage(store), caller, team, allowance or ())
    if json:
        say_json(erased)
        return 0 if erased else 1
    if erased:
        things = {"conversation": erased.conversations, "run": erased.runs, "file": erased.files}
        say(f"Erased {', '.join(counted(count, name) for name, count in things.items())}.")
    for name in erased.allowances:
        say(f"Erased the allowance {name!r}.")
    for sentence in erased.unreached:
        say(("! ", "yellow"), sentence)
    return 0 if erased else 1
