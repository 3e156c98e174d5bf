"""Random teams hold random conversations in which every feature meets every other, and things go wrong.

    teams.py     makes the team                    books.py     what really happened, and what nobody may see
    players.py   its models                        checks.py    what must hold of each result and trace
    services.py  its tools                         features.py  what the runs must reach
    caller.py    sends turns, decides, crashes     rules.py     the constraints, and what each means
    completion.py  whether `completed` is true

A failure names its seed. `SEEDS=417:418` runs that one alone, and `SEEDS=0:20000` searches further.
"""

import asyncio
import os
from collections import Counter

import pytest

from tests.properties import features
from tests.properties.caller import Conversation, NamedConversation

USUAL_SEEDS = "0:250"
SEEDS = os.environ.get("SEEDS", USUAL_SEEDS)


@pytest.mark.usefixtures("same_every_time")
@pytest.mark.timeout(600 if SEEDS == USUAL_SEEDS else 0)
def test_every_promise_holds_wherever_features_meet():
    reached = Counter()
    for seed in range(*map(int, SEEDS.split(":"))):
        conversation = Conversation(seed)
        try:
            asyncio.run(conversation.hold())
        except Exception as error:
            error.add_note(f"Run it again with SEEDS={seed}:{seed + 1}")
            raise
        reached.update(conversation.books.reached.keys())
    if SEEDS == USUAL_SEEDS:
        assert [feature for feature in features.EXPECTED if not reached[feature]] == []


@pytest.mark.usefixtures("same_every_time")
@pytest.mark.timeout(600 if SEEDS == USUAL_SEEDS else 0)
def test_they_hold_in_a_named_conversation_on_an_allowance():
    seeds = range(*map(int, SEEDS.split(":")))
    ran_out = 0
    for seed in seeds[::4]:
        conversation = NamedConversation(seed)
        try:
            asyncio.run(conversation.hold())
        except Exception as error:
            error.add_note(f"Run it again with SEEDS={seed}:{seed + 1}")
            raise
        ran_out += conversation.books.reached["an allowance that ran out"]
    assert ran_out or SEEDS != USUAL_SEEDS
