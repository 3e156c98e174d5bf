"""A rule as a person types it, in a shell or a spreadsheet: `refund.amount max=20`."""

import json
import re
import shlex
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from swarm_budgets import SwarmError
from swarm_contracts.constraints import FIELDS, Constraint

_EXAMPLE = "'refund.amount max=20'"
_LISTS = ("forbids", "only", "never")
_FLAG = "unless_approved"
_TERM = re.compile(rf"[=<>]|\s{_FLAG}\b|^\s*\{{")


def is_rule(text: str) -> bool:
    """Whether a text is meant as a rule, and not as the name of an effect."""
    return _TERM.search(text) is not None


def read_rule(given: str | Mapping[str, Any]) -> Constraint:
    """From the notation, or from the keywords of `Constraint`, as a mapping or in JSON."""
    try:
        fields = _fields(given) if isinstance(given, str) else dict(given)
        for name in fields:
            if name not in FIELDS:
                close = get_close_matches(name, FIELDS, n=1)
                raise ValueError(f"{name!r} is no field. Use {' or '.join(close) or ', '.join(FIELDS)}")
        fields |= {name: value.strip() for name, value in fields.items() if isinstance(value, str)}
        if not isinstance(fields.get(_FLAG, False), bool):
            raise ValueError(f"{_FLAG} is true or false")
        if not fields.get("text"):
            fields["text"] = written(fields) or "(no words)"
        rule = Constraint(**fields)
        if mistake := rule.mistake():
            raise ValueError(mistake)
        if not rule.is_enforced:
            raise ValueError(f"it limits nothing. Write it like {_EXAMPLE}")
    except (ValueError, RecursionError) as error:
        raise SwarmError(f"Rule {given!r}: {str(error).rstrip('.')}.") from None
    return rule


def _fields(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        return dict(json.loads(text))
    fields: dict[str, Any] = {}
    for position, term in enumerate(_terms(text)):
        for name, value in _read_term(term, is_first=position == 0).items():
            if name in fields:
                raise ValueError(f"it gives {name} twice")
            fields[name] = value
    return fields


def _terms(text: str) -> list[str]:
    """Split at spaces, but for those in double quotes, beside an equals sign or after a comma."""
    straight = text.replace("“", '"').replace("”", '"')
    tight = re.sub(r'("[^"]*")|\s*([=,])\s*', lambda match: match[1] or match[2], straight)
    lexer = shlex.shlex(tight.replace("\xa0", " "), posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""  # an id may begin with "#"
    lexer.quotes = '"'  # and words may hold an apostrophe
    return list(lexer)


def _read_term(term: str, *, is_first: bool) -> dict[str, Any]:
    name, equals, value = term.partition("=")
    if "<" in name or ">" in name:
        raise ValueError(f"write a bound with min= or max=, like {_EXAMPLE}")
    if equals:
        return {name.casefold(): _value(name.casefold(), value)}
    if term.casefold() == _FLAG:
        return {_FLAG: True}
    if not is_first:
        raise ValueError(f"{term!r} is no field=value. Write it like {_EXAMPLE}, with double quotes around spaces")
    on, dot, argument = term.partition(".")
    if dot:
        return {"on": on, "argument": argument}
    return {"on": on}


def _value(name: str, text: str) -> Any:
    if not text:
        raise ValueError(f"{name}= has no value. In a shell, leave out any $")
    if name in _LISTS:
        return [item.strip() for item in text.strip("[]").split(",") if item.strip()]
    if name == _FLAG:
        return {"true": True, "false": False}.get(text.casefold(), text)
    if name not in ("min", "max", "total", "times"):
        return text
    text = text.removeprefix("$")
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text):
        return int(text)
    return text


def written(fields: Mapping[str, Any]) -> str:
    """A rule's fields in the notation, without its words. A rule that was given none goes by this."""
    terms = [".".join(str(fields[name]) for name in ("on", "argument") if fields.get(name))]
    for name, value in fields.items():
        if name in ("text", "on", "argument") or value is None:
            continue
        if name == _FLAG:
            if value:
                terms.append(_FLAG)
        elif isinstance(value, list | tuple):
            terms.append(f"{name}={','.join(map(str, value))}")
        else:
            terms.append(f"{name}={value}")
    return " ".join(terms).strip()
