"""The only failure whose words a client is sent."""

import os

from swarm.engine.faults import logger
from swarm_budgets import SwarmError


class Refusal(SwarmError):
    """A request that is not served. `status` is for HTTP, `code` is for programs, and the message is for people.

    The message is always one of the server's own sentences. Never make one from another exception's text.
    """

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def as_refusal(error: BaseException) -> Refusal:
    """What a client may be told of an exception. Anything but a `Refusal` goes to the log, under a reference."""
    if isinstance(error, Refusal):
        return error
    reference = os.urandom(4).hex()
    logger.error("A request failed (reference %s)", reference, exc_info=error)
    return Refusal(500, "internal", f"The server could not do this. Its log has the cause, under {reference}.")


def invalid(why: str) -> Refusal:
    return Refusal(400, "invalid", why)


def not_found() -> Refusal:
    """The same for what is someone else's as for what does not exist."""
    return Refusal(404, "not_found", "You have no such conversation or run.")


def shutting_down() -> Refusal:
    return Refusal(503, "shutting_down", "The server is shutting down. Send the same request again.")
