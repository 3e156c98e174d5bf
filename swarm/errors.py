"""Errors, and the text of an exception made safe to keep."""

import math
import re
from collections.abc import Iterable

from swarm_budgets import SwarmError, Usage
from swarm_budgets.usage import checked_usage

_SECRETS = re.compile(
    r"\b(?:sk|pk|rk|gsk|xai|ghp|hf)[-_][\w*-]{16,}|\bAIza[\w-]{20,}|(?<=Bearer )\S+|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)"
    r"|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|\bya29\.[\w.-]{16,}|\b(?:ABSK|bedrock-api-key-)[\w+/=]{16,}"
    r"|(?:(?<=key=)|(?<=token=)|(?<=secret=)|(?<=password=))[^\s&\w]*\w[^\s&]*",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 5  # a shorter value would be found in ordinary words


class ToolError(SwarmError):
    """Raise it in a tool that clearly failed and changed nothing. The model is told the message, and may try again."""


class ModelError(SwarmError):
    """Raise it in a `Model` to say how a call failed. It never leaves a run.

    `billed` says whether the attempt may have been paid for. `retry_after` is the least wait in seconds before
    another attempt, or None if another is pointless. `usage` is what the failed attempt used, where that is known:
    it is charged in place of the whole reservation.
    """

    def __init__(
        self, message: str, *, billed: bool = True, retry_after: float | str | None = None, usage: Usage | None = None
    ) -> None:
        super().__init__(message)
        self.usage = checked_usage(usage)
        self.billed = bool(billed) or self.usage is not None
        self.retry_after = _wait(retry_after)


def _wait(given: float | str | None) -> float | None:
    """Seconds to wait, from whatever was passed on from a `Retry-After` header."""
    if given is None:
        return None
    try:
        seconds = float(given)
    except (TypeError, ValueError):
        return 0.0  # another attempt was asked for, so it is made after the usual backoff
    if seconds == math.inf:
        return None
    if math.isnan(seconds):
        return 0.0
    return max(0.0, seconds)


class StoreError(SwarmError):
    """The store cannot be read or written. What it already holds is unharmed."""


class RunBusy(SwarmError):
    """Another process or task is driving this run."""


def describe(error: BaseException) -> str:
    """One line about an exception, without anything that looks like a key or a password."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = str(error) if isinstance(error, SwarmError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    return masked(text[:4_000])[:2_000].encode(errors="replace").decode()


def masked(text: str) -> str:
    """A text without anything that looks like a key or a password."""
    return _SECRETS.sub("[redacted]", text)


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """For credentials that we hold, which some servers repeat. The longest goes first, since one may hold another."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[redacted]")
    return text
