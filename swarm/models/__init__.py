"""Models: the protocol, the adapters for providers, and names such as "openai:gpt-5.4"."""

from swarm.definitions.model import Model, Models
from swarm.models.presets import model
from swarm_budgets import SwarmError

__all__ = ["model", "resolve"]


def resolve(given: Models | None) -> tuple[Model, ...]:
    """A model, a name or a list of them, as models."""
    listed = given if isinstance(given, list | tuple) else () if given is None else (given,)
    for each in listed:
        if not isinstance(each, str) and not callable(getattr(each, "complete", None)):
            raise SwarmError(
                f"model={each!r} is not a model. Give a name like 'openai:gpt-5.4', or an object with `complete`."
            )
    return tuple(model(each) if isinstance(each, str) else each for each in listed)
