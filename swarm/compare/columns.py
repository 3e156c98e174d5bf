"""Making a case of one row of a workload file, whatever its columns are called and however its cells are typed."""

import ast
import json
import re
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from swarm.compare.cases import CONVERSATION_FIELDS, LISTS, Case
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
    "user": (),
    "state": (),
    "end_state": ("final_state",),
}
NAMES = {name: field for field, others in FIELDS.items() for name in (field, *others)}
_NOTHING = ("", "-", "n/a", "#n/a", "na", "null", "none", "nan")
_NUMBERED_REPLY = re.compile(r"reply_?(\d+)")
_SENTENCE = re.compile(r"\s\S*\w\w[.!?]$|[。！？，]")  # an initial, as in "Ann L.", ends none
_LISTED = re.compile(r"""\s*\[\s*["'\d{\]]""")
_BOUND = re.compile(r"\b(only|never|min|max|total|times)(=|['\"]:)")

Row = dict[str, Any]


def column_key(name: str) -> str:
    return re.sub(r"^expect(ed|s)?_", "", re.sub(r"[\W_]+", "_", name.casefold()).strip("_"))


def has_plain_request(row: Row) -> bool:
    """Whether it has a request under one of the names that ask for no conversation."""
    names = (name for name in row if NAMES.get(column_key(name)) == "request" and column_key(name) != "first_message")
    return any(row[name] is not None and str(row[name]).strip() for name in names)


def notes_like_fields(row: Row, *, typed: bool) -> list[str]:
    """The columns that a file of conversations would read or refuse, and that any other file has as notes.

    In a `typed` row, from JSON, a field that is named and typed exactly as `Case` has it is no note.
    """
    notes = []
    for name, value in row.items():
        key = column_key(name)
        field = NAMES.get(key) or _near_miss(key)
        is_later = field in CONVERSATION_FIELDS or key == "first_message" or _NUMBERED_REPLY.fullmatch(key)
        if is_later and not (typed and _is_as_in_case(name, value, row)):
            notes.append(name)
    return notes


def would_be_read(column: str, value: Any) -> bool:
    """Whether a file of conversations would make anything of such a note."""
    field = NAMES.get(column_key(column))
    if field == "user":
        return _is_instruction(value)
    if field in ("state", "end_state"):
        return _is_object(value)
    return not _is_blank(value)


def _is_as_in_case(name: str, value: Any, row: Row) -> bool:
    if name == "replies":
        return isinstance(value, list) and all(type(reply) in (str, int, float) for reply in value)
    if name == "user":
        return _is_instruction(value)
    if name == "ends_after":  # it means nothing to a case of one message
        return any(row.get(other) and _is_as_in_case(other, row[other], row) for other in ("replies", "user"))
    return name in ("state", "end_state") and isinstance(value, dict)


def read_case(row: Row) -> Case:
    """A column that is neither a field nor a near miss of one holds the user's notes."""
    given: dict[str, Any] = {}
    for name, value in sorted(row.items(), key=lambda entry: column_key(entry[0]) not in FIELDS):
        field = _field(name, value)
        if column_key(name) in ("rule", "rules") and _BOUND.search(str(value)):
            raise SwarmError(f"{name!r} would be taken for notes. Give rules under 'constraints'.")
        if field and value is not None and (field == "request" or not _is_blank(value)):
            given.setdefault(field, _value(field, value))
    if numbered := _numbered_replies(row):
        if given.get("replies"):
            raise SwarmError("it has both replies and numbered replies. Keep one of the two.")
        given["replies"] = numbered
    if given.get("request") and "user" in given and not _is_instruction(given["user"]):
        del given["user"]
    if "request" not in given and "user" not in given:
        raise SwarmError(f"it has no request, nor a user's instructions. Its fields are: {', '.join(row) or 'none'}.")
    return Case(**{name: value for name, value in given.items() if value != []})


def _field(column: str, value: Any) -> str | None:
    key = column_key(column)
    field = NAMES.get(key)
    if field is None and (meant := _near_miss(key)):
        raise SwarmError(f"{column!r} is not a field. Did you mean {meant!r}?")
    if field in ("state", "end_state") and key != "end_state" and not _is_object(value):
        return None  # a note, such as "draft" or "Texas"
    if field == "state" and column.strip().casefold().startswith("expect"):
        return "end_state"
    return field


@lru_cache(maxsize=1_000)
def _near_miss(key: str) -> str | None:
    """Words such as "users", "replied" and "end_date" head notes, so a slip must be closer to those fields."""
    close = get_close_matches(key, FIELDS.keys() - CONVERSATION_FIELDS, n=1, cutoff=0.8)
    close += get_close_matches(key, CONVERSATION_FIELDS, n=1, cutoff=0.92)
    return next(iter(close), None)


def _is_blank(value: object) -> bool:
    return str(value).strip().casefold() in _NOTHING


def _numbered_replies(row: Row) -> list[str]:
    """From columns such as "reply 1" and "reply 2"."""
    replies = {}
    for name, value in row.items():
        if (match := _NUMBERED_REPLY.fullmatch(column_key(name))) and value is not None and str(value).strip():
            replies[int(match[1])] = str(value).strip()
    return [replies[number] for number in sorted(replies)]


def _is_object(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and value.lstrip().startswith("{"))


def _is_instruction(user: object) -> bool:
    """Workloads also have a column "user" for who asked. A name or an id there is a note."""
    if not isinstance(user, str):
        return False
    return len(user.split()) > 3 or _SENTENCE.search(user) is not None


def _value(field: str, value: Any) -> Any:
    if field == "replies":
        return _replies(value)
    if isinstance(value, str):
        value = value.strip()
        if field in (*LISTS, "context", "state", "end_state") and value.startswith(("{", '["', "[]")):
            value = json.loads(value)
    if field in ("context", "user", "state", "end_state"):
        return value
    if field not in LISTS:
        return str(value)
    if field == "constraints" and (rules := _with_rules(value)):
        return rules
    if isinstance(value, str):  # names hold no comma, but expected text may
        value = (
            value.split("|")
            if field in ("facts", "answer")
            else re.split(r"[|;,\n]", value.strip("[]").replace("'", ""))
        )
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
