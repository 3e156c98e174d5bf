"""Whatever a user's own model returns or raises, its run ends in an outcome and opens again from a store."""

from decimal import Decimal

import pytest

from swarm import Agent, Call, Model, ModelError, Reply, Swarm, Usage
from swarm.core.messages import Native
from swarm.core.roster import ModelCard
from swarm.records.replies import checked_reply


class Returns:
    def __init__(self, reply):
        self.reply = reply

    async def complete(self, request):
        return self.reply


class Text(str):
    pass


@pytest.mark.parametrize(
    ("reply", "status", "gap"),
    [
        (Reply("ok", stop="stop"), "completed", ""),
        (Reply("ok", stop=None, calls=None), "completed", ""),
        (Reply(Text("ok")), "completed", ""),
        (Reply(calls=[Call("finish", {"answer": "ok"}, 0)], stop="tool_calls"), "completed", ""),
        (Reply("ok", native=Native("me", object())), "completed", ""),
        (Reply("ok", native={"role": "assistant"}, usage={"input_tokens": 1}), "completed", ""),
        (Reply("ok", usage=Usage(1, 1, billed=float("nan"))), "completed", ""),
        (Reply("Half a", stop="content_filter"), "rejected", "declined"),
        (Reply("Half a", stop="aborted"), "failed", "stop='aborted'"),
        (Reply("語" * 400_000), "failed", "1,200,000 bytes"),
        (Reply(["ok"]), "failed", "text is a list"),
        (Reply(calls=[{"name": "finish"}]), "failed", "a dict among its calls"),
        (Reply(calls=Call("finish")), "failed", "list of Call"),
    ],
)
async def test_odd_reply_ends_in_an_outcome_that_opens_again(tmp_path, reply, status, gap):
    team = Swarm([Agent("a")], model=Returns(reply), store=tmp_path / "runs.db")
    result = await team.run("hi")
    assert result.status == team.storage.store.load(result.run_id).result().status == status
    assert gap in " ".join(result.gaps)


def test_native_form_is_a_copy_and_a_bill_is_a_decimal():
    data = {"blocks": ("a",)}
    reply = checked_reply(Reply("ok", usage=Usage(1, 1, billed=0.1), native=Native("me", data)))
    data.clear()
    assert reply.native.data == {"blocks": ["a"]}
    assert reply.usage.billed == Decimal("0.1")


@pytest.mark.parametrize(
    ("given", "wait"), [("2.5", 2.5), ("soon", 0), (float("nan"), 0), (-3, 0), (float("inf"), None), (None, None)]
)
def test_retry_after_is_seconds_or_none(given, wait):
    assert ModelError("busy", retry_after=given).retry_after == wait


class Subclassed(Model):
    async def complete(self, request):
        return Reply("ok")


def card_of(model):
    trace = Swarm([Agent("desk")], model=model).run_sync("Hi.").trace
    return trace.start.roster.seats["desk"].models[0]


def test_subclass_and_plain_object_have_the_same_defaults():
    assert card_of(Subclassed()) == ModelCard(name="Subclassed")
    assert card_of(Returns(Reply("ok"))) == ModelCard(name="Returns")


def test_plain_object_is_read_as_it_is_when_the_team_runs():
    model = Returns(Reply("ok"))
    team = Swarm([Agent("desk")], model=model)
    model.max_output_tokens = 100
    model.complete = Returns(Reply("patched")).complete
    result = team.run_sync("Hi.")
    assert result.answer == "patched"
    assert result.trace.start.roster.seats["desk"].models[0].max_output == 100
