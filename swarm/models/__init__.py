"""Models: the protocol, the adapters for providers, and names such as "openai:gpt-5.4"."""

from typing import cast

from swarm.definitions.model import Model, Models
from swarm.models.presets import model
from swarm_budgets import SwarmError

__all__ = ["model", "resolve"]


def resolve(given: Models | None) -> tuple[Model, ...]:
    """A model, a name or a list of them, as models."""
    if given is None:
        return ()
    if isinstance(given, list | tuple):
        return tuple(map(_one, given))
    return (_one(given),)


def _one(given: object) -> Model:
    if isinstance(given, str):
        return model(given)
    if not callable(getattr(given, "complete", None)):
        raise SwarmError(
            f"model={given!r} is not a model. Give a name like 'openai:gpt-5.4', or an object with `complete`."
        )
    return cast(Model, given)
