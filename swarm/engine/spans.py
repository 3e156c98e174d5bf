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


def _is_on() -> bool:
    """A program that has set a provider has imported the API."""
    if "opentelemetry.trace" not in sys.modules and "opentelemetry.metrics" not in sys.modules:
        return False
    return bool(_telemetry().is_on())


def _telemetry() -> ModuleType:
    from swarm.engine import telemetry

    return telemetry


def for_run(state: State) -> "Telemetry | None":
    return _telemetry().Telemetry(state) if _is_on() else None


def asked(request: Request) -> None:
    """For the step that is about to send this to a model."""
    if "swarm.engine.telemetry" in sys.modules:
        _telemetry().asked(request)


def headers() -> dict[str, str]:
    """Those that have a peer's spans join the current trace."""
    return _telemetry().headers() if _is_on() else {}


def continued(received: Mapping[str, str]) -> AbstractContextManager[object]:
    """Within it, runs join the trace of whoever sent these headers."""
    return _telemetry().continued(received) if _is_on() else nullcontext()
