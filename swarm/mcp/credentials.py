"""Keeping what a server was given to sign in with out of its errors, which often repeat it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlsplit

from swarm.errors import without_secrets

# Most variables and arguments are paths or modes, which an error needs in order to be understood.
_NAMES_A_SECRET = re.compile(r"key|token|secret|passw|credential|auth|cookie|(?<![a-z])(pat|pass)(?![a-z])", re.I)
_SHORTEST_KEY = 12  # a shorter value may be an ordinary word


def secrets_in(server: str | Sequence[str], env: Mapping[str, str], headers: Mapping[str, str]) -> list[str]:
    values = [*headers.values(), *(value for name, value in env.items() if _NAMES_A_SECRET.search(name))]
    if isinstance(server, str):
        values += _in_url(server)
    else:
        values += _in_command(server)
    # A server may repeat a value such as "Bearer abc" without its scheme.
    return list({secret for value in values for secret in (value.strip(), *value.split()[-1:])})


def keys_in(server: str | Sequence[str], env: Mapping[str, str], headers: Mapping[str, str]) -> list[str]:
    named = {name: value for name, value in headers.items() if _NAMES_A_SECRET.search(name)}
    return [secret for secret in secrets_in(server, env, named) if len(secret) >= _SHORTEST_KEY]


def without(value: Any, keys: Sequence[str]) -> Any:
    if isinstance(value, str):
        return without_secrets(value, keys)
    if isinstance(value, dict) and keys:
        return {name: without(item, keys) for name, item in value.items()}
    if isinstance(value, list) and keys:
        return [without(item, keys) for item in value]
    return value


def _in_url(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    for value in (parts.password or "", *(field.partition("=")[2] for field in parts.query.split("&"))):
        yield value
        yield unquote(value)


def _in_command(command: Sequence[str]) -> Iterator[str]:
    for argument, following in pairwise([*map(str, command), ""]):
        flag, equals, value = argument.partition("=")
        if not flag.startswith("-") or not _NAMES_A_SECRET.search(flag):
            continue
        if equals:
            yield value
        elif not following.startswith("-"):
            yield following
