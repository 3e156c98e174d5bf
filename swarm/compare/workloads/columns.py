"""Making a case of one row of a workload file.

Every column is a field, or is named as a note. Any other is refused: it may be an expectation, and a team would then
pass without having met it.
"""

import ast
import json
import math
import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from swarm.compare.workloads.cases import LISTS, Case
from swarm_budgets import SwarmError
from swarm_contracts.notation import is_rule

FIELDS = {
    "request": ("text", "input", "prompt", "message", "query", "question", "first_message"),
    "id": ("case", "case_id"),
    "kind": ("category", "type"),
    "agent": ("agents",),
    "tools": ("tool", "tools_called"),
    "forbids": ("forbid", "forbidden", "effects_forbidden", "forbidden_effects"),
    "constraints": ("constraint",),
    "facts": ("fact",),
    "answer": ("answer_contains",),
    "status": ("outcome",),
    "context": (),
    "replies": (),
    "ends_after": (),
    "simulated_user": (),
    "state": (),
    "end_state": ("final_state",),
}
NAMES = {name: field for field, others in FIELDS.items() for name in (field, *others)}
_NOTHING = ("", "-", "n/a", "#n/a", "na", "null", "none", "nan")
_NUMBERED_REPLY = re.compile(r"reply_?(\d+)")
_LISTED = re.compile(r"""\s*\[\s*["'\d{\]]""")
# pandas calls a column with no heading "Unnamed: 0".
_NOTE = re.compile(r"(notes?|comments?|remarks?)(_.*|\d+)?|unnamed_\d+")
_EXPECTED = re.compile(r"expect(?:ed|s)?_(.*)")
_EXPECTATIONS = ("agent", "tools", "forbids", "constraints", "facts", "answer", "status", "end_state")

Row = dict[str, Any]


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def field_of(column: str) -> str | None:
    key = column_key(column)
    if match := _EXPECTED.fullmatch(key):
        field = "end_state" if match[1] == "state" else NAMES.get(match[1])
        return field if field in _EXPECTATIONS else None
    return NAMES.get(key)


def is_note(column: str, notes: Collection[str]) -> bool:
    key = column_key(column)
    return bool(_NOTE.fullmatch(key)) or key in map(column_key, notes)


def read_case(row: Row, notes: Collection[str]) -> Case:
    row = {name: value for name, value in row.items() if value is not None and not is_note(name, notes)}
    given: dict[str, Any] = {}
    columns: dict[str, str] = {}
    for name, value in row.items():
        field = field_of(name)
        if field is None or (_is_blank(value) and field != "request") or not str(value).strip():
            continue
        if field in columns:
            raise SwarmError(f"{columns[field]!r} and {name!r} both give its {field}. Keep one of the two.")
        columns[field] = name
        given["user" if field == "simulated_user" else field] = _value(field, _whole_numbers(field, value))
    filled = [name for name, value in row.items() if not _is_blank(value)]
    if unknown := [name for name in filled if not (field_of(name) or _NUMBERED_REPLY.fullmatch(column_key(name)))]:
        raise SwarmError(_not_understood(unknown))
    if numbered := _numbered_replies(row):
        if given.get("replies"):
            raise SwarmError("it has both replies and numbered replies. Keep one of the two.")
        given["replies"] = numbered
    if "request" not in given and "user" not in given:
        raise SwarmError(f"it has no request, nor a simulated_user. It has only: {', '.join(filled) or 'blanks'}.")
    return Case(**{name: value for name, value in given.items() if value != []})


def _not_understood(columns: list[str]) -> str:
    advice = f"The fields are: {', '.join(FIELDS)}."
    key = column_key(columns[0])
    if key == "user":
        advice = "To pay a model to play the user by these instructions, call it 'simulated_user'."
    elif key in ("rule", "rules"):
        advice = "Give rules under 'constraints'."
    elif close := get_close_matches(key, FIELDS, n=1, cutoff=0.8):
        advice = f"Did you mean {close[0]!r}?"
    which = f"{columns[0]!r} is not a field" if len(columns) == 1 else f"{', '.join(map(repr, columns))} are not fields"
    return f"{which}. {advice} For a note, begin its name with 'note', or name it in --notes or notes=."


def _whole_numbers(field: str, value: Any) -> Any:
    """pandas writes 1042 as 1042.0 in a column that has a blank, and that blank as NaN or null."""
    if field in ("context", "state", "end_state", "constraints"):
        return value
    if isinstance(value, list):
        return [_whole_numbers(field, each) for each in value if not _is_missing(each)]
    if isinstance(value, dict):
        return {name: _whole_numbers(field, each) for name, each in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_missing(item: object) -> bool:
    return item is None or (isinstance(item, float) and math.isnan(item))


def _is_blank(value: object) -> bool:
    return str(value).strip().casefold() in _NOTHING


def _numbered_replies(row: Row) -> list[str]:
    """From columns such as "reply 1" and "reply 2"."""
    replies = {}
    for name, value in row.items():
        if (match := _NUMBERED_REPLY.fullmatch(column_key(name))) and value is not None and str(value).strip():
            replies[int(match[1])] = str(_whole_numbers("replies", value)).strip()
    return [replies[number] for number in sorted(replies)]


def _value(field: str, value: Any) -> Any:
    if field == "replies":
        return _replies(value)
    if isinstance(value, str):
        value = value.strip()
        if field in (*LISTS, "context", "state", "end_state") and value.startswith(("{", '["', "[]")):
            value = json.loads(value)
    if field in ("context", "simulated_user", "state", "end_state"):
        return value
    if field not in LISTS:
        return str(value)
    if field == "constraints" and (rules := _with_rules(value)):
        return rules
    if isinstance(value, str) and field in ("facts", "answer"):  # names hold no comma, but expected text may
        value = value.split("|")
    elif isinstance(value, str):
        value = re.split(r"[|;,\n]", value.strip("[]").replace("'", ""))
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return [text.casefold() if field == "status" else text for item in items if (text := str(item).strip())]


def _replies(value: Any) -> Any:
    """A reply may be a bare number, such as that of an order. `Case` refuses what is neither that nor text."""
    if isinstance(value, str) and _LISTED.match(value):
        try:
            value = json.loads(value)
        except ValueError:
            value = _as_python_list(value.strip())
    if isinstance(value, str):
        return [reply.strip() for reply in value.split("|") if reply.strip()]
    if not isinstance(value, list):
        value = [value]
    return [str(reply) if type(reply) in (int, float) else reply for reply in value]


def _as_python_list(text: str) -> Any:
    """As pandas writes a list into a cell."""
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise SwarmError(f"{text!r:.80} begins as a list, and is none. Give a JSON list, or texts with |.") from None


def _with_rules(value: Any) -> list[Any]:
    """The items of `constraints`, if a rule is among them. A rule may hold commas, so those separate nothing."""
    items = value if isinstance(value, list) else [value]
    if isinstance(value, str) and re.match(r"\[\s*\{", value):
        items = json.loads(value)
    elif isinstance(value, str):
        items = [item.strip() for item in re.findall(r'(?:"[^"]*"|[^|;\n])+', value) if item.strip()]
    for item in items:
        if isinstance(item, str) and is_rule(item):
            return items
        if isinstance(item, dict) and item.keys() & {"on", "argument", "forbids"}:
            return items
    return []
