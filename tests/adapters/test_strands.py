"""The adapter that the manual builds. Strands does not install beside the `mcp` extra, so `make test-lowest` has it."""

import re
from itertools import pairwise

import pytest

from swarm import Budget, Constraint, Swarm, call, chain, transfer
from swarm.adapters import adopt
from swarm.events import TextDelta
from tests.adapters.frameworks import FRAMEWORKS, PRICE, adopted, play, shop, turns
from tests.kit import ROOT, refusals
from tests.servers.provider import KEY, Failure

pytestmark = pytest.mark.strands
FIND = call("find_order", order_id="1042")
EMAIL = call("send_email", body="Refunded.")


@pytest.fixture
def desk(server):
    import strands
    from strands.models.openai import OpenAIModel

    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/adapters.md").read_text(), re.DOTALL)[1], names)
    (find_order, _, send_email), _, made = shop()
    model = OpenAIModel(client_args={"base_url": f"{server.url}/v1", "api_key": KEY}, model_id="test-model")
    agent = strands.Agent(model, tools=[strands.tool(find_order), strands.tool(send_email)], name="desk")
    options = {"effects": {"send_email": "email"}, "read_only": ["find_order"], "price": PRICE}
    return lambda **more: (adopt(names["StrandsAdapter"](agent), **options | more), made)


async def test_four_frameworks_keep_one_rule_on_one_budget(desk, server):
    last, made = desk()
    names = [*FRAMEWORKS, "desk"]
    play(
        server,
        {name: [transfer(to, "Yours")] for name, to in pairwise(names)} | {"desk": [FIND, EMAIL, "It has shipped."]},
    )
    team = Swarm([*(adopted(name, server.url, name=name) for name in FRAMEWORKS), last], chain(*names))
    async with team.stream("go", constraints=[Constraint("No email", ["email"])]) as stream:
        pieces = [event.text async for event in stream if isinstance(event, TextDelta)]
    result = stream.result
    assert (result.path, made, refusals(result)) == (names, [("find_order", "1042")], ["blocked"])
    assert (result.usage.calls, result.usage.tokens) == (len(server.bodies), 110 * len(server.bodies))
    assert (len(pieces) > 1, "".join(pieces), server.bodies[-1]["max_tokens"]) == (True, "It has shipped.", 4096)


async def test_it_goes_on_after_an_approval(desk, server):
    agent, made = desk(tool_options={"send_email": {"approval": True}})
    play(server, [FIND, EMAIL, "Sent."])
    waiting = await Swarm([agent]).run("go")
    result = await Swarm([agent]).resume(waiting, {waiting.pending[0].id: True})
    assert (result.answer, len(made), len(turns(server))) == ("Sent.", 2, 3)


async def test_its_retries_are_counted(desk, server, no_backoff):
    play(server, [Failure(429)] * 9)
    result = await Swarm([desk()[0]]).run("go", budget=Budget(calls=2))
    assert (result.stopped_by, len(server.bodies)) == ("calls", 2)
