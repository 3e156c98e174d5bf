"""Whether two values are the same, as their types mean them.

A rule and a call both hold a date, an id, an address or a path as text, and seldom in one spelling: validation adds
seconds to a time and a slash to a URL. So each text is read as the thing that its form shows it to be.
"""

import posixpath
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from ipaddress import ip_interface
from urllib.parse import unquote, urlsplit

import msgspec

from swarm_contracts.values import as_moment, as_number

_UUID = re.compile(r"(?:urn:uuid:)?\{?([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})\}?")
_DURATION = re.compile(r"-?p(?:\d|t\d)[\d.dthms]*")
_PLAIN = re.compile(r"[\w ]{0,31}")
_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_WIDEST_OFFSET = timedelta(hours=14)


def is_comparable(value: object) -> bool:
    return isinstance(value, str | bool) or as_number(value) is not None


def is_same(value: object, named: object) -> bool:
    """Whether a value is known to be the one that a rule names. A date takes in its whole day."""
    given = meaning(value)
    wanted = meaning(named)
    if isinstance(given, datetime) and type(wanted) is date:
        return given.date() == wanted
    if isinstance(given, datetime) and isinstance(wanted, time):
        return given.timetz() == wanted
    return given == wanted


def may_be_same(value: object, named: object) -> bool:
    """Whether a tool could take the value for the one that a rule names, as "01042" for 1042."""
    if is_same(value, named):
        return True
    wanted = meaning(named)
    if isinstance(wanted, Decimal):
        with suppress(InvalidOperation):
            return Decimal(str(value)) == wanted
    given = meaning(value)
    if isinstance(given, datetime) and isinstance(wanted, datetime):
        one_has_no_zone = (given.tzinfo is None) != (wanted.tzinfo is None)
        return one_has_no_zone and abs(_in_utc(given) - _in_utc(wanted)) <= _WIDEST_OFFSET
    if isinstance(wanted, datetime):
        return given == wanted.date()
    if isinstance(given, datetime):
        given = given.timetz()
    if isinstance(given, time) and isinstance(wanted, time):
        return (given.tzinfo is None) != (wanted.tzinfo is None)
    return False


def _in_utc(moment: datetime) -> timedelta:
    """As a distance from the first day, which no offset can take out of range."""
    return moment.replace(tzinfo=None) - datetime.min - (moment.utcoffset() or timedelta())


def meaning(value: object) -> object:
    """Letter case and outer spaces count in no text."""
    number = as_number(value)
    if number is not None:
        return number
    text = str(value).strip().casefold()
    if _DURATION.fullmatch(text):
        with suppress(msgspec.ValidationError):
            return msgspec.convert(text, timedelta)
    if _PLAIN.fullmatch(text):
        return text
    moment = as_moment(text)
    if moment is not None:
        return moment
    if found := _UUID.fullmatch(text):
        return found[1].replace("-", "")
    with suppress(ValueError):
        return _url(text) if "://" in text else ip_interface(text)
    return posixpath.normpath(text) if "/" in text else text


def _url(text: str) -> tuple[object, ...]:
    parts = urlsplit(text)
    host = (parts.hostname or "").rstrip(".").encode("idna")
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/"))
    port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    return parts.scheme, parts.username, host, port, path.casefold(), unquote(parts.query).casefold()
