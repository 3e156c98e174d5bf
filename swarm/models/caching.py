"""Where a request is marked for a provider's prompt cache, and what a longer life there costs.

A cache is matched only at the end of a block, and a briefing grows. So its stable part is cut into blocks whose ends
depend only on what comes before them, and the next briefing of that agent has the same ones.
"""

import re

from msgspec.structs import replace

from swarm.core.messages import Message
from swarm_budgets import Price

_BLOCK = re.compile(r".{1000,}?\n(?=\S)", re.DOTALL)
_HOUR_FACTOR = 2  # on the price of input, at Anthropic and in its clouds


def blocks(message: Message) -> tuple[list[str], str]:
    """The blocks of a message's stable part, and the rest of its text."""
    stable = []
    end = 0
    while found := _BLOCK.match(message.text, end, message.stable + 1):
        stable.append(found[0])
        end = found.end()
    return stable, message.text[end:]


def for_an_hour(price: Price) -> Price:
    tiers = tuple((start, for_an_hour(tier)) for start, tier in price.tiers)
    return replace(price, cache_write=max(price.cache_write, price.input * _HOUR_FACTOR), tiers=tiers)
