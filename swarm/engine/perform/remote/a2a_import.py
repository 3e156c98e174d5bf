"""Loading a2a-sdk without the warning that it gives on import."""

import warnings
from functools import cache
from importlib import import_module


@cache
def load_quietly() -> None:
    """It warns that its own tracing is deprecated wherever OpenTelemetry is installed. Our users asked for none."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Legacy A2A tracing", DeprecationWarning)
        import_module("a2a.client")
