"""What a router would have saved on past runs, judged only on requests that it has not learnt.

The requests are dealt into five parts. Each part is put to a router that has learnt the other four.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Unpack
from zlib import crc32

from swarm_routing.embeddings import EmbeddingRouter, RouterOptions
from swarm_routing.encoder import MODEL, Encoder
from swarm_routing.history import Recorded, Routing, examples_in, routings_in, wording

_PARTS = 5


@dataclass(frozen=True, kw_only=True)
class Savings:
    """`requests` are those that were judged: each is `right`, `wrong` or `unsure`."""

    requests: int
    right: int  # sent where the agent sent it
    wrong: int  # sent elsewhere, or sent although the agent kept it
    unsure: int  # left to the model
    calls: int  # saved, one for each right route that a model had chosen
    tokens: int
    spend: Decimal
    did_more: int  # right routes at which the agent also ran a tool or added to the contract
    needs_more: int  # unsure, since the peer wants a payload or has a gate that a tool had opened
    bounced: int  # left out
    unfinished: int  # left out
    mistakes: tuple[tuple[str, str | None, str], ...]  # each wrong request, where it went, and the router's pick


def savings(traces: Recorded | Iterable[Recorded], agent: str, **options: Unpack[RouterOptions]) -> Savings:
    """How `EmbeddingRouter.from_traces`, with these options, would have done in the place of `agent`."""
    return savings_on(list(routings_in(traces, agent)), **options)


def savings_on(routings: Sequence[Routing], **options: Unpack[RouterOptions]) -> Savings:
    judged = [routing for routing in routings if routing.left_out is None]
    left_out = Counter(routing.left_out for routing in routings)
    right = []
    mistakes = []
    refused = 0
    for routing, pick in _picks(judged, options):
        if pick != routing.to:
            mistakes.append((routing.texts[-1], routing.to, pick))
        elif routing.needs_more:
            refused += 1
        else:
            right.append(routing)
    return Savings(
        requests=len(judged),
        right=len(right),
        wrong=len(mistakes),
        unsure=len(judged) - len(right) - len(mistakes),
        calls=sum(routing.by_model for routing in right),
        tokens=sum(routing.tokens for routing in right),
        spend=sum((routing.spend for routing in right), Decimal(0)),
        did_more=sum(routing.did_more for routing in right),
        needs_more=refused,
        bounced=left_out["bounced"],
        unfinished=left_out["unfinished"],
        mistakes=tuple(mistakes),
    )


def _picks(routings: Sequence[Routing], options: RouterOptions) -> Iterator[tuple[Routing, str]]:
    """The requests of which a router that has not learnt them is sure, each with the peer that it picks."""
    model = options.get("model", MODEL)
    if not isinstance(model, Encoder):
        options = options | {"model": Encoder(model, remember=True)}
    for part in _parts(routings):
        unseen = {wording(text) for routing in part for text in routing.texts}
        examples, kept = examples_in(routing for routing in routings if wording(routing.texts[-1]) not in unseen)
        if not examples:
            continue
        router = EmbeddingRouter(examples, keep=kept, **options)
        for routing in part:
            choices = (router.choose(text, list(examples)).to for text in routing.texts)
            if pick := next(filter(None, choices), None):
                yield routing, pick


def _parts(routings: Sequence[Routing]) -> list[list[Routing]]:
    """Copies of a request stay together. The deal looks random, but does not depend on the order of the traces."""
    copies: dict[str, list[Routing]] = {}
    for routing in routings:
        copies.setdefault(wording(routing.texts[-1]), []).append(routing)
    parts: list[list[Routing]] = [[] for _ in range(_PARTS)]
    for number, key in enumerate(sorted(copies, key=lambda key: (crc32(key.encode(errors="replace")), key))):
        parts[number % _PARTS] += copies[key]
    return parts
