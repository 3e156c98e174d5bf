"""Whether a run makes OpenTelemetry spans. Without an SDK, nothing is imported and nothing is done."""

import sys
from typing import TYPE_CHECKING

from swarm.core.state.state import State

if TYPE_CHECKING:
    from swarm.engine.telemetry import Telemetry


def for_run(state: State) -> "Telemetry | None":
    """A program that has set a provider has imported the API."""
    if "opentelemetry.trace" not in sys.modules and "opentelemetry.metrics" not in sys.modules:
        return None
    from swarm.engine import telemetry

    return telemetry.Telemetry(state) if telemetry.is_on() else None
