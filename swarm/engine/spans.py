"""Whether a run makes OpenTelemetry spans. Without an SDK, nothing is imported and nothing is done."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import TYPE_CHECKING

from swarm.core.messages import Request
from swarm.core.state.state import State

if TYPE_CHECKING:
    from swarm.engine.telemetry import Telemetry


def _telemetry() -> ModuleType | None:
    """If it is on. A program that has set a provider has imported the API."""
    if "opentelemetry.trace" not in sys.modules and "opentelemetry.metrics" not in sys.modules:
        return None
    from swarm.engine import telemetry

    return telemetry if telemetry.is_on() else None


def for_run(state: State) -> "Telemetry | None":
    return telemetry.Telemetry(state) if (telemetry := _telemetry()) else None


def asked(request: Request) -> None:
    """For the step that is about to send this to a model."""
    if telemetry := sys.modules.get("swarm.engine.telemetry"):
        telemetry.asked(request)


def headers() -> dict[str, str]:
    """Those that have a peer's spans join the current trace."""
    return telemetry.headers() if (telemetry := _telemetry()) else {}


def continued(received: Mapping[str, str]) -> AbstractContextManager[object]:
    """Within it, runs join the trace of whoever sent these headers."""
    return telemetry.continued(received) if (telemetry := _telemetry()) else nullcontext()
