"""What a run has established, and how."""

from typing import Any, Literal

from msgspec import Struct

Kind = Literal["observed", "inferred", "assumption", "ruled_out", "artifact"]


class Fact(Struct, frozen=True, omit_defaults=True):
    """A tool's result (kind "observed", named after the tool), or something that an agent asserted."""

    id: str
    name: str
    value: Any
    kind: Kind
    agent: str
    at: float = 0.0  # when it was read or asserted, in seconds since the epoch
    confidence: float = 1.0
    source: int | None = None  # the step whose call returned it
    scope: dict[str, Any] | None = None  # that call's arguments
    version: int = 1  # goes up when the same source gives another value
    effect: str | None = None
    failed: bool = False  # the call failed, and `value` says why
    private: bool = False
    standing: Literal["conflict", "rejected"] | None = None  # set where branches disagreed

    @property
    def observed(self) -> bool:
        """Whether a tool returned it."""
        return self.kind == "observed"
