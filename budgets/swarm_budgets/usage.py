"""What was used: by one model call, and by a run."""

from decimal import Decimal
from operator import add, sub

from msgspec import Struct
from msgspec.structs import astuple

from swarm_budgets.errors import SwarmError
from swarm_budgets.money import ZERO, dollars


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """Tokens of one model call. `input_tokens` includes the cached ones, and `output_tokens` the reasoning.

    `billed` is what the provider says that it billed, in dollars. It is charged in place of the price.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    billed: Decimal | None = None


def checked_usage(usage: object) -> Usage | None:
    """Usage as a model reported it, or None if it makes no sense. A call without usage costs its whole reservation."""
    if not isinstance(usage, Usage):
        return None
    counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    for count in counts:
        if type(count) is not int or count < 0:
            return None
    if usage.billed is None:
        return usage
    try:
        return Usage(*counts, billed=dollars(usage.billed, "Usage(billed=)"))
    except SwarmError:
        return None


class Spent(Struct, frozen=True, omit_defaults=True, gc=False):
    """An amount of each thing that a budget limits: used by a run, or reserved for a step."""

    hops: int = 0
    calls: int = 0
    tokens: int = 0
    spend: Decimal = ZERO
    seconds: float = 0.0
    repeats: int = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Spent") -> "Spent":
        return Spent(*map(sub, astuple(self), astuple(other)))


NOTHING = Spent()
