"""Telling a team what its remote peers' cards say, before a run is planned with it."""

import asyncio
import time
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple
from weakref import WeakKeyDictionary

from swarm.building.compiled import CompiledTeam
from swarm.core import limits
from swarm.core.roster import RemoteCard, Roster
from swarm.definitions.remote import Remote
from swarm.engine.perform.remote import a2a_import
from swarm_budgets import SwarmError

_SLOW_SECONDS = 1.0
_REST_SECONDS = 10.0  # after a failure that was slow, so that not every run waits for it


class _Reading(NamedTuple):
    card: RemoteCard
    until: float


_readings: WeakKeyDictionary[Remote, _Reading] = WeakKeyDictionary()


async def informed(team: CompiledTeam, recorded: Roster | None = None, via: Sequence[str] = ()) -> CompiledTeam:
    """The team with its peers' cards. Where one cannot be read, the last that was, or that of the run, stands in."""
    if not team.remotes:
        return team
    if not find_spec("a2a"):
        raise SwarmError("A remote agent needs the extra `serve`. In the project's folder: pip install '.[serve]'")
    a2a_import.load_quietly()
    remotes = list(dict.fromkeys(team.remotes.values()))
    cards = dict(zip(remotes, await asyncio.gather(*(_card(remote, via) for remote in remotes)), strict=True))
    for remote, card in team.cards_in(recorded).items() if recorded else ():
        if cards[remote].problem:
            cards[remote] = card
    return team.knowing(cards)


async def _card(remote: Remote, via: Sequence[str]) -> RemoteCard:
    from swarm.engine.perform.remote import a2a_cards

    before = _readings.get(remote)
    began = time.monotonic()
    if before and began < before.until:
        return before.card
    card = await a2a_cards.read(remote, via)
    now = time.monotonic()
    until = now + limits.PEER_CARD_SECONDS
    if card.problem:
        until = now + _REST_SECONDS if now - began > _SLOW_SECONDS else now
        if before and not before.card.problem:
            card = before.card
    if not via:  # a card that was read in a circle leaves out what lies further round it
        _readings[remote] = _Reading(card, until)
    return card
