"""Finding the values that a rule names in a call's arguments, and comparing them. In doubt, nothing compares."""

import re
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, time
from decimal import Decimal
from typing import Any, TypeAlias

Value: TypeAlias = str | int | float | bool

# "007" and "1e3" are more likely ids than numbers. "2.5E-7" is how a Decimal is written.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,59})(\.\d{1,60})?(E[-+]\d{1,3})?")
_AMOUNT = re.compile(r"\D{0,8}?(-?\d[\d.,' ]{0,30}\d|-?\d)(?: ?[^\w\s]| \D{1,20})?")
_GROUPED = re.compile(r"-?\d{1,3}(?:[,' ]\d{3})+(?:\.\d+)?")
_CONTINENTAL = re.compile(r"-?(?:\d+|\d{1,3}(?:[. ]\d{3})+),\d\d?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(r"\d\d:\d\d.*")


def at_path(arguments: dict[str, Any], path: str) -> list[Any] | None:
    """Every value that a name or dotted path leads to, through any lists. None if one of them is missing."""
    level: list[Any] = [arguments]
    names = path.split(".")
    if path in arguments:  # an argument's own name may hold a dot
        names = [path]
    for name in names:
        if not all(isinstance(item, dict) and item.get(name) is not None for item in level):
            return None
        level = _elements([item[name] for item in level])
    return level


def _elements(items: list[object]) -> list[object]:
    flat = []
    for item in items:
        if isinstance(item, list):
            flat += _elements(item)
        else:
            flat.append(item)
    return flat


def as_number(value: object) -> Decimal | None:
    if isinstance(value, str):
        if not _NUMBER.fullmatch(value.strip()):
            return None
        return Decimal(value.strip())
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    number = Decimal(str(value))
    if not number.is_finite():
        return None
    return number


def as_amount(text: str) -> str | None:
    """The number in an amount as people write it, such as "$1,200.50" or "39,90 €". None if there is none."""
    found = _AMOUNT.fullmatch(text.strip())
    if found is None:
        return None
    digits = found[1]
    if _GROUPED.fullmatch(digits):
        digits = re.sub("[,' ]", "", digits)
    elif _CONTINENTAL.fullmatch(digits):
        digits = re.sub("[. ]", "", digits).replace(",", ".")
    return digits if as_number(digits) is not None else None


def day_of(seconds: float) -> str:
    """The weekday and date in UTC, by which a model can work out "next Friday"."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%A %Y-%m-%d")


def as_moment(value: object) -> date | time | None:
    """A date, a date and time, or a time of day, from ISO text."""
    if not isinstance(value, str):
        return None
    text = value.strip().upper()
    with suppress(ValueError):
        if _DAY.fullmatch(text):
            return date.fromisoformat(text)
        if _DAY.match(text):
            return datetime.fromisoformat(text)
        if _CLOCK.fullmatch(text):
            return time.fromisoformat(text)
    return None


def is_within(value: object, low: Value | None, high: Value | None) -> bool:
    """Whether a value is known to lie between two bounds, of which either may be absent."""
    for bound, is_low in ((low, True), (high, False)):
        if bound is None:
            continue
        pair = _comparable(value, bound, is_low)
        if pair is None:
            return False
        given, limit = pair
        try:
            if (is_low and given < limit) or (not is_low and given > limit):
                return False
        except TypeError:  # only one of them has a time zone
            return False
    return True


def _comparable(value: object, bound: Value, is_low: bool) -> tuple[Any, Any] | None:
    limit = as_number(bound)
    if limit is not None:
        number = as_number(value)
        if number is None:
            return None
        return number, limit
    moment = as_moment(value)
    edge = as_moment(bound)
    if moment is None:
        return None
    if type(moment) is type(edge):
        return moment, edge
    if isinstance(moment, datetime) and isinstance(edge, date):  # a date takes in its whole day
        return moment.date(), edge
    if isinstance(moment, datetime):  # a time of day holds on any day
        return moment.timetz(), edge
    if isinstance(moment, date) and isinstance(edge, datetime):  # all of that day must be inside
        return datetime.combine(moment, time.min if is_low else time.max), edge
    return None


def in_utc(value: object) -> object:
    """One spelling for an instant. Anything else stays as it is."""
    if isinstance(value, datetime) and value.utcoffset() and MINYEAR < value.year < MAXYEAR:
        return value.astimezone(UTC)
    return value
