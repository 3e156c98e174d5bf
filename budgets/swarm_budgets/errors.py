"""The base of every error that peer-swarm raises. It lives in the lowest package so that all can use it."""


class SwarmError(Exception):
    """A mistake in how the library is used. What a model, tool or network does ends in a `Result` instead."""
