"""The ways in which a run or a branch can end."""

from enum import StrEnum


class Status(StrEnum):
    """A named outcome."""

    completed = "completed"  # answered, with nothing left undone
    partial = "partial"  # a limit was reached or work is left; see the gaps
    failed = "failed"  # a model or agent could not go on
    rejected = "rejected"  # a guard, an agent or the provider refused
    stale = "stale"  # a tool did not run because a fact that it needs was out of date
    unknown = "unknown"  # a write may or may not have happened
    waiting = "waiting"  # for the user's answer or for a decision
    cancelled = "cancelled"  # by the caller
