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


class Credentials:
    """Those in a server's address or command, its environment and its headers."""

    def __init__(self, server: str | Sequence[str], env: Mapping[str, str], headers: Mapping[str, str]) -> None:
        named = [value for name, value in (*env.items(), *headers.items()) if _NAMES_A_SECRET.search(name)]
        named += _in_url(server) if isinstance(server, str) else _in_command(server)
        self._secrets = _spellings([*named, *headers.values()])
        self._keys = [secret for secret in _spellings(named) if len(secret) >= _SHORTEST_KEY]

    def redacted(self, text: str) -> str:
        """An error's text without them."""
        return without_secrets(text, self._secrets)

    def without_keys(self, value: Any) -> Any:
        """A result without them. It has to stay true, so only what is surely a key is taken out."""
        if isinstance(value, str):
            return without_secrets(value, self._keys)
        if isinstance(value, dict) and self._keys:
            return {name: self.without_keys(item) for name, item in value.items()}
        if isinstance(value, list) and self._keys:
            return [self.without_keys(item) for item in value]
        return value


def _spellings(values: Sequence[str]) -> set[str]:
    """A server may repeat a value such as "Bearer abc" without its scheme."""
    return {secret for value in values for secret in (value.strip(), *value.split()[-1:])}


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
