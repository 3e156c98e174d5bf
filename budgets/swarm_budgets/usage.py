"""What was used: by one model call, and by a run."""

from decimal import Decimal

from msgspec import Struct

from swarm_budgets.money import ZERO


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """Tokens of one model call. `input_tokens` includes the cached ones, and `output_tokens` the reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Spent(Struct, frozen=True, omit_defaults=True, gc=False):
    """An amount of each thing that a budget limits: used by a run, or reserved for a step."""

    hops: int = 0
    calls: int = 0
    tokens: int = 0
    spend: Decimal = ZERO
    seconds: float = 0.0
    repeats: int = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.hops + other.hops,
            self.calls + other.calls,
            self.tokens + other.tokens,
            self.spend + other.spend,
            self.seconds + other.seconds,
            self.repeats + other.repeats,
        )


NOTHING = Spent()
