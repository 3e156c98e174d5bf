"""Printing. Every string is text: neither rich's markup nor a terminal escape in it has any effect."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial

import msgspec
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from swarm.core.state.state import State
from swarm.explain.amounts import SCRIPTED, budget_line
from swarm.explain.changes import NEVER_CUT, Change
from swarm.explain.markup import printable
from swarm.records.run import Result
from swarm_budgets import Spent

console = Console(highlight=False, markup=False, emoji=False)
errors = Console(highlight=False, markup=False, emoji=False, stderr=True)
if not console.is_terminal:
    console.width = 10_000  # a row stays one line, for grep

EXIT_CODES = {
    "completed": 0,
    "partial": 3,
    "failed": 4,
    "rejected": 5,
    "stale": 6,
    "unknown": 7,
    "waiting": 8,
    "cancelled": 9,
}
_MARKS = {"+": "green", "-": "red", "✓": "green", "✗": "bold red", "!": "yellow", "·": "dim"}
_STATUS = {"completed": "bold green", "failed": "bold red", "rejected": "bold red", "unknown": "bold red"}
_SHOWN_CHARS = 320

Piece = str | tuple[str, str]


def text(*pieces: Piece) -> Text:
    """Text from strings, each with a style or without."""
    styled = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    return Text.assemble(*((printable(words), style) for words, style in styled))


def say(*pieces: Piece, indent: int = 0) -> None:
    """On a terminal, wrapped under its indent; in a pipe, as it is."""
    if console.is_terminal:
        console.print(Padding.indent(text(*pieces), indent))
    else:
        print(" " * indent + text(*pieces).plain.replace("\n", "\n" + " " * (indent + 2)), flush=True)


def complain(message: str) -> None:
    errors.print(text(("swarm: ", "bold red"), message), soft_wrap=True)


def announce(words: str, *, aside: bool) -> None:
    """What a person should know before a command begins. Beside JSON, it goes `aside`, to the standard error."""
    if aside:
        errors.print(text(words), soft_wrap=True)
    else:
        say(words)


def say_json(data: object) -> None:
    print(json.dumps(data, indent=1, default=partial(msgspec.to_builtins, enc_hook=str)))


def local_time(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}"


def abridged(words: str, full: bool) -> str:
    """Unless it is wanted in full, the start of a long text and how much follows."""
    if full or len(words) <= _SHOWN_CHARS * 1.25:
        return words
    return f"{words[:_SHOWN_CHARS]}… ({len(words) - _SHOWN_CHARS:,} more characters)"


def say_change(change: Change, indent: int = 4, *, full: bool = False) -> None:
    words = abridged(change.text, full or change.kind in NEVER_CUT).replace("\n", "\\n")
    say((f"{change.mark} {change.kind:<11}", _MARKS[change.mark]), " ", words, indent=indent)


def say_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(text(name), overflow="fold")
    for row in rows:
        table.add_row(*(text(str(cell).replace("\n", " ")) for cell in row))
    say((title, "bold"))
    console.print(table)
    if caption:
        say((caption, "dim"))
    say()


def say_result(result: Result, *, as_json: bool = False) -> int:
    """Print how a run ended, and return the exit code for that."""
    if as_json:
        say_json(result.to_dict())
    else:
        say_ending(result, result.answer, result.gaps)
    return EXIT_CODES[result.status]


def say_ending(result: Result, answer: str, gaps: Iterable[str]) -> None:
    stopped = f" (stopped by {result.stopped_by})" if result.stopped_by else ""
    say((f"{result.status}{stopped}", _STATUS.get(result.status, "bold yellow")), "  ", answer)
    for gap in gaps:
        say(("gap  ", "yellow"), gap, indent=2)
    path = list(result.path)
    if len(path) > 12:
        path[6:-5] = ["…"]
    say_usage(" → ".join(path), result.usage, result._state)


def say_usage(about: str, used: Spent, state: State) -> None:
    say((f"{about} · {budget_line(used, state.ledger.cap)}", "dim"), indent=2)
    if state.roster.scripted:
        say((SCRIPTED, "dim"), indent=2)
