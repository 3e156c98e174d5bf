"""What a provider with a prefix cache would bill for recorded airline conversations, against a plain handoff.

Both sides make the recorded decisions, with the real policy and tool schemas. Ours is driven through the public API
alone, and nothing here reads the format of a briefing.
"""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from benchmarks.bill import ours, plain
from benchmarks.bill.provider import Provider
from benchmarks.bill.recording import Recording
from benchmarks.tables import table
from swarm.compare import tau_conversations

DATA = Path(__file__).parents[3] / "shared" / "data"
FILES = ("tau-airline.json", "tau-airline-tools.json")
HEADER = ["Billed", "Sent", "Calls", "Cached, ours", "Cached, plain", "Arguments in view", "Offers in view"]


@dataclass
class Figures:
    """Our totals over the plain handoff's, then the shares of input that were cached and of values in view."""

    billed: float
    sent: float
    calls: float
    our_cached: float
    plain_cached: float
    arguments: float
    offers: float


def load(conversations, tools):
    specs = {tool["function"]["name"]: tool["function"] for tool in json.loads(Path(tools).read_text("utf-8"))}
    return [Recording.of(each.messages, specs) for each in tau_conversations(conversations)]


def plain_tallies(recordings):
    provider = Provider()
    return [plain.replay(recording, provider.conversation()) for recording in recordings]


async def our_tallies(recordings, declared):
    provider = Provider()
    return [await ours.replay(recording, provider.conversation(), declared) for recording in recordings]


def figures(our_tallies, plain_tallies):
    us = sum(our_tallies, Counter())
    them = sum(plain_tallies, Counter())
    return Figures(
        billed=us["billed"] / them["billed"],
        sent=us["sent"] / them["sent"],
        calls=us["calls"] / them["calls"],
        our_cached=us["cached"] / us["sent"],
        plain_cached=them["cached"] / them["sent"],
        arguments=us["arguments seen"] / us["arguments"],
        offers=us["offers seen"] / us["offers"],
    )


def by_length(recordings):
    """The positions of all the conversations, of the shorter half and of the longer half."""
    lengths = [sum(message["role"] == "assistant" for message in each.messages) for each in recordings]
    middle = median_low(lengths)
    short = [at for at, length in enumerate(lengths) if length <= middle]
    long = [at for at, length in enumerate(lengths) if length > middle]
    return {
        f"All {len(lengths)}": short + long,
        f"{len(short)} short, of up to {middle} replies": short,
        f"{len(long)} long": long,
    }


def main():
    for name in FILES:
        if not (DATA / name).exists():
            print(f"\nThe bill is skipped: ../shared/data/{name} is not here. docs/benchmarks.md says where to get it.")
            return
    recordings = load(*(DATA / name for name in FILES))
    theirs = plain_tallies(recordings)
    rows = []
    for label, declared in (("Declared", True), ("Not declared", False)):
        tallies = asyncio.run(our_tallies(recordings, declared))
        for group, chosen in by_length(recordings).items():
            found = figures([tallies[at] for at in chosen], [theirs[at] for at in chosen])
            ratios = (f"{each:.3f}" for each in (found.billed, found.sent, found.calls))
            shares = (f"{each:.1%}" for each in (found.our_cached, found.plain_cached, found.arguments, found.offers))
            rows.append([label, group, *ratios, *shares])
    table("The bill, against a plain handoff (replayed model)", ["Tools", "Conversations", *HEADER], rows)
