import pytest

from benchmarks import clinc
from swarm import Agent, EmbeddingRouter, RuleRouter, Swarm, transfer
from tests.kit import playing, shared_data

RULES = RuleRouter({"refunds": r"refund|money back", "orders": lambda text: "parcel" in text})


def team(router, **options):
    desks = [Agent(name, run=lambda ctx: ctx.agent) for name in ("refunds", "orders")]
    return Swarm([Agent("front", router=router, **options), *desks], {"front": ["refunds", "orders"]})


@pytest.mark.parametrize("text", ["Hello.", "Refund my parcel."])
def test_unsure_router_asks_the_user_and_routes_the_answer(text):
    asked = team(RULES).run_sync(text)
    assert (asked.status, "refunds, orders" in asked.answer) == ("waiting", True)
    assert team(RULES).run_sync("My MONEY BACK.", after=asked).answer == "refunds"


def test_unsure_router_hands_the_choice_to_a_model():
    routed = team(RULES, unsure="model", model=playing(lambda _: transfer("orders")))
    assert [(r.answer, r.usage.calls) for r in map(routed.run_sync, ("refund", "Hello."))] == [
        ("refunds", 0),
        ("orders", 1),
    ]


def test_embeddings_route_words_that_no_example_has_and_decline_the_rest():
    examples = {
        "refunds": ["I want my money back", "refund this purchase", "the item is broken and I am returning it"],
        "orders": ["where is my parcel", "when will it be delivered", "track my shipment"],
    }
    routed = team(EmbeddingRouter(examples))
    texts = ("Please reimburse me for what I bought", "Has the package left the warehouse?", "Who wrote Hamlet?")
    assert [routed.run_sync(text).path[-1] for text in texts] == ["refunds", "orders", "front"]


async def test_clinc_requests_are_routed_with_no_tokens():
    tally, _ = await clinc.measure(shared_data("clinc150.json"), shared_data("clinc150-domains.json"))
    assert tally["tokens"] == 0
    assert tally["in", "right"] / tally["in"] >= 0.90
    assert tally["in", "wrong"] / tally["in"] <= 0.04
    assert tally["out", "asked"] / tally["out"] >= 0.85


@pytest.mark.parametrize(("options", "path"), [({}, []), ({"unsure": "model"}, ["orders"])])
def test_router_does_not_send_a_request_to_the_peer_that_sent_it_back(options, path):
    desks = [Agent("refunds", run=lambda ctx: transfer("front")), Agent("orders", run=lambda ctx: "Shipped.")]
    routes = {"front": ["refunds", "orders"], "refunds": ["front"]}
    routed = Swarm(
        [Agent("front", router=RULES, **options), *desks], routes, model=playing(lambda _: transfer("orders"))
    )
    assert routed.run_sync("No refund, just send it.").path == ["front", "refunds", "front", *path]
