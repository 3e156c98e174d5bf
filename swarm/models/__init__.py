"""The adapters for providers, and names such as "openai:gpt-5.4".

An adapter makes one attempt, and says truly what it used and how it failed. Retries and fallbacks are the core's, so
that each attempt is reserved first. `hosted` is the course of an attempt, and `anthropic` and the `openai` modules are
the wire formats. Servers that speak one format still differ, and `dialects` holds those differences as data.

`resolve` is the one door for whatever a user gives as `model=`, so all code behind it can count on a `Model`.
"""

from typing import cast

from swarm.definitions.model import Adapted, Completes, Model, Models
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
    if isinstance(given, Model):
        return given
    if not callable(getattr(given, "complete", None)):
        raise SwarmError(
            f"model={given!r} is not a model. Give a name like 'openai:gpt-5.4', or an object with `complete`."
        )
    return Adapted(cast(Completes, given))
