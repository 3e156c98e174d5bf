"""The cut-offs that a router sets for itself hold on requests that it has not seen."""

import random
from statistics import fmean

import numpy as np
import pytest

from benchmarks.max_wrong import Clinc
from swarm import Agent, EmbeddingRouter, Swarm, SwarmError
from swarm_routing.encoder import Encoder
from swarm_routing.sampling import fewest_items, most_misses
from tests.kit import shared_data

PEERS = ["0", "1", "2"]


class Clouds(Encoder):
    """The text "1 57" is point 57 of a cloud round axis 1. The clouds overlap, so some points cannot be told apart."""

    def __init__(self):
        super().__init__("none")

    def vector(self, text):
        axis, number = map(int, text.split())
        point = np.random.default_rng([axis, number]).normal(0, 0.5, 8) + np.eye(8)[axis]
        return point / np.linalg.norm(point)


def cloud(axis, start, count):
    return [f"{axis} {number}" for number in range(start, start + count)]


def drawn(draw, count, copies=1, **options):
    examples = {peer: cloud(peer, 1_000 * (draw + 1), count) * copies for peer in PEERS}
    return EmbeddingRouter(examples, model=Clouds(), **options)


def right_and_wrong(router):
    picks = [(router.choose(text, PEERS).to, peer) for peer in PEERS for text in cloud(peer, 0, 150)]
    return fmean(pick == peer for pick, peer in picks), fmean(pick not in (peer, None) for pick, peer in picks)


def test_max_wrong_holds_for_most_draws_where_the_plain_router_is_far_off():
    plain = [right_and_wrong(drawn(draw, 40)) for draw in range(3)]
    careful = [right_and_wrong(drawn(draw, 40, max_wrong=0.05)) for draw in range(20)]
    assert min(wrong for _, wrong in plain) > 0.1
    assert fmean(wrong for _, wrong in careful) < 0.05
    assert sum(wrong <= 0.05 for _, wrong in careful) >= 12  # at four in five, fewer has a chance of 1%
    assert fmean(right for right, _ in careful) > 0.35


def test_copies_of_an_example_are_no_evidence():
    assert right_and_wrong(drawn(0, 40, copies=5, max_wrong=0.05)) == right_and_wrong(drawn(0, 40, max_wrong=0.05))


def test_too_few_examples_leave_every_request_to_the_model():
    router = drawn(0, 13, max_wrong=0.04)
    assert right_and_wrong(router) == (0, 0)
    assert "needs 40 different examples" in router.choose("0 1000", PEERS).reason


def test_request_for_a_peer_that_is_out_of_reach_is_not_given_to_the_next_best():
    plain, careful = drawn(0, 40), drawn(0, 40, max_wrong=0.05)
    own = [text for text in cloud(0, 0, 100) if plain.choose(text, PEERS).to == "0"]
    assert any(plain.choose(text, ["1", "2"]).to for text in own)
    assert not any(careful.choose(text, ["1", "2"]).to for text in own)


def test_out_of_scope_threshold_declines_its_share_of_new_requests():
    declined = []
    for draw in range(20):
        router = drawn(0, 20, out_of_scope=cloud(7, 1_000 * (draw + 1), 60))
        declined.append(fmean(router.choose(text, PEERS).to is None for text in cloud(7, 0, 300)))
    assert sum(share >= 0.85 for share in declined) >= 18
    assert fmean(declined) < 0.96


def test_few_out_of_scope_requests_are_all_declined():
    strays = cloud(7, 0, 5)
    router = drawn(0, 20, out_of_scope=strays)
    assert [router.choose(text, PEERS).to for text in strays] == [None] * 5


@pytest.mark.parametrize(("count", "share", "confidence"), [(100, 0.15, 0.95), (300, 0.04, 0.8), (40, 0.04, 0.8)])
def test_cut_off_is_the_loosest_that_holds_so_often(count, share, confidence):
    """On a uniform sample, the share of new items below a cut-off is the cut-off itself."""
    generator = random.Random(0)
    samples = [sorted(generator.random() for _ in range(count)) for _ in range(2_000)]
    misses = most_misses(count, share, confidence)
    held, held_if_looser = (fmean(sample[at] <= share for sample in samples) for at in (misses, misses + 1))
    assert held > confidence - 0.01
    assert held_if_looser < confidence + 0.01
    assert most_misses(fewest_items(share, confidence) - 1, share, confidence) is None


@pytest.mark.parametrize(
    "options", [*({"max_wrong": bad} for bad in (0, 4, "4%", float("nan"))), {"decline": 85, "out_of_scope": ["7 1"]}]
)
def test_share_that_is_none_is_refused_when_the_team_is_built(options):
    desks = [Agent(peer, run=str) for peer in PEERS]
    with pytest.raises(SwarmError, match=f"{next(iter(options))}=.*Give a share"):
        Swarm([Agent("front", router=drawn(0, 5, **options)), *desks], {"front": PEERS})


def test_clinc_requests_go_astray_no_more_than_asked():
    clinc = Clinc(shared_data("clinc150.json"), shared_data("clinc150-domains.json"))
    clinc.validation = clinc.validation[::3]
    scores = {size: clinc.score(clinc.first_of_each_intent(size)) for size in (15, 30)}
    assert max(wrong for _, wrong in scores.values()) <= 0.05
    assert scores[30][0] >= 0.70
