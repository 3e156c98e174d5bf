"""Making a case of one row of a workload file, whatever its columns are called and however its cells are typed."""

import ast
import json
import re
from difflib import get_close_matches
from typing import Any

from swarm.compare.cases import LISTS, Case
from swarm_budgets import SwarmError
from swarm_contracts.notation import is_rule

FIELDS = {
    "request": ("text", "input", "prompt", "message", "query", "question"),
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
# Words such as "users", "replied" and "end_date" head columns of notes, so a slip must be closer to these to be one.
_LIKE_NOTES = ("replies", "ends_after", "user", "state", "end_state")
NAMES = {name: field for field, others in FIELDS.items() for name in (field, *others)}
_NOTHING = ("", "-", "n/a", "#n/a", "na", "null", "none", "nan")
_NUMBERED_REPLY = re.compile(r"reply_?(\d+)")
_SENTENCE = re.compile(r"\s\S*\w\w[.!?]$|[。！？，]")  # an initial, as in "Ann L.", ends none
_LISTED = re.compile(r"""\s*\[\s*["'\d{\]]""")
_BOUND = re.compile(r"\b(only|never|min|max|total|times)(=|['\"]:)")


def column_key(name: str) -> str:
    return re.sub(r"^expect(ed|s)?_", "", re.sub(r"[\W_]+", "_", name.casefold()).strip("_"))


def read_case(row: dict[str, Any]) -> Case:
    """A column that is neither a field nor a near miss of one holds the user's notes."""
    given: dict[str, Any] = {}
    for name, value in sorted(row.items(), key=lambda entry: column_key(entry[0]) not in FIELDS):
        field = _field(name, value)
        if column_key(name) in ("rule", "rules") and _BOUND.search(str(value)):
            raise SwarmError(f"{name!r} would be taken for notes. Give rules under 'constraints'.")
        if field and value is not None and (field == "request" or str(value).strip().casefold() not in _NOTHING):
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
    if field is None:
        close = get_close_matches(key, FIELDS.keys() - _LIKE_NOTES, n=1, cutoff=0.8)
        close += get_close_matches(key, _LIKE_NOTES, n=1, cutoff=0.92)
        if close:
            raise SwarmError(f"{column!r} is not a field. Did you mean {close[0]!r}?")
    if field in ("state", "end_state") and key != "end_state" and not _is_object(value):
        return None  # a note, such as "draft" or "Texas"
    if field == "state" and column.strip().casefold().startswith("expect"):
        return "end_state"
    return field


def _numbered_replies(row: dict[str, Any]) -> list[str]:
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
