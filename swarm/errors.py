"""Errors, and the text of an exception made safe to keep."""

import re

from swarm_budgets import SwarmError

_SECRETS = re.compile(
    r"\b(?:sk|pk|rk|gsk|xai|ghp|hf)[-_][\w*-]{16,}|\bAIza[\w-]{20,}|(?<=Bearer )\S+|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)"
    r"|(?:(?<=key=)|(?<=token=)|(?<=secret=)|(?<=password=))[^\s&\w]*\w[^\s&]*",
    re.IGNORECASE,
)


class ToolError(SwarmError):
    """Raise it in a tool that clearly failed and changed nothing. The model is told the message, and may try again."""


class ModelError(SwarmError):
    """Raise it in a `Model` to say how a call failed. It never leaves a run.

    `billed` says whether the attempt may have been paid for. `retry_after` is the least wait in seconds before
    another attempt, or None if another is pointless.
    """

    def __init__(self, message: str, *, billed: bool = True, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.billed, self.retry_after = billed, retry_after


class StoreError(SwarmError):
    """The store cannot be read or written. What it already holds is unharmed."""


class RunBusy(SwarmError):
    """Another process or task is driving this run."""


def describe(error: BaseException) -> str:
    """One line about an exception, without anything that looks like a key or a password."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = str(error) if isinstance(error, SwarmError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    return _SECRETS.sub("[redacted]", text[:4_000])[:2_000].encode(errors="replace").decode()
