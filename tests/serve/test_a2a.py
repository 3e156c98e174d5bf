"""A plain A2A caller, together with the team's other features. tests/remote has the protocol itself."""

import asyncio

import pytest

from swarm import Agent, call
from swarm.serve import app
from tests.kit import recorder, scripted
from tests.serve.kit import Page, a2a_message, serving


async def subscribed(page, task):
    return (await page.ask("SubscribeToTask", {"id": task}))[-1]["result"]["statusUpdate"]["status"]["state"]


async def polled(page, task):
    while True:
        [reply] = await page.ask("GetTask", {"id": task})
        if (state := reply["result"]["status"]["state"]) not in ("TASK_STATE_INPUT_REQUIRED", "TASK_STATE_WORKING"):
            return state
        await asyncio.sleep(0.05)


@pytest.mark.parametrize("last_state", [subscribed, polled])
async def test_a_task_that_is_watched_ends_when_its_approval_expires(last_state):
    pay, paid = recorder("pay", effect="pay", approval=True, expires=0.5)
    async with serving(app(scripted([call("pay"), "It lapsed."], [Agent("a", tools=[pay])]))) as url:
        [sent] = await Page(url).ask("SendMessage", a2a_message("Pay"))
        state = await asyncio.wait_for(last_state(Page(url), sent["result"]["task"]["id"]), 60)
    assert (state, paid) == ("TASK_STATE_COMPLETED", [])
