"""An agent's own output type holds under a supervisor, and in the single agent."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from swarm import Agent, Swarm, delegate, finish, transfer
from tests.kit import refusals, scripted


class Refund(BaseModel):
    amount: int


@dataclass
class Charge:
    amount: int


@dataclass
class Parcel:
    place: str


DESKS = [Agent("refunds", output=Refund), Agent("billing", output=Charge), Agent("orders", output=Parcel)]
ROUTES = {"triage": ["refunds", "billing", "orders"]}
CHARGED = finish("Charged.", output={"amount": 5})


def team(script, triage=None):
    agents = [triage or Agent("triage"), *DESKS]
    return Swarm(agents, ROUTES, model=scripted(script).model)


@pytest.mark.parametrize(
    "moves",
    [[delegate("billing", "Charge.", final=True)], [delegate("billing", "Charge."), CHARGED]],
    ids=["relayed", "repeated"],
)
def test_supervisor_gives_its_workers_type_though_another_fits(moves):
    desks = team({"triage": [transfer("billing")], "billing": [CHARGED, CHARGED], "supervisor": moves})
    assert desks.run_sync("go").output == desks.supervised().run_sync("go").output == Charge(5)


def test_supervisor_that_answers_itself_gives_a_workers_type_or_none():
    supervised = team({"supervisor": [finish("Here.", output={"place": "Oslo"}), "Hello."]}).supervised()
    assert [supervised.run_sync("go").output for _ in range(2)] == [Parcel("Oslo"), None]


@pytest.mark.parametrize(
    ("move", "output"),
    [
        (finish("Here.", output={"place": "Oslo"}), Parcel("Oslo")),
        ('{"amount": 5}', Refund(amount=5)),
        ("Hello.", None),  # as triage would
    ],
)
def test_single_agent_gives_the_type_of_any_agent(move, output):
    result = team({"agent": [move]}).single().run_sync("go")
    assert (result.status, result.output) == ("completed", output)


def test_single_agent_must_give_an_output_where_every_answering_agent_must():
    moves = ["Hello.", finish("Here.", output={"town": "Oslo"}), finish("Here.", output={"place": "Oslo"})]
    result = team({"agent": moves}, Agent("triage", can_finish=False)).single().run_sync("go")
    assert (result.output, refusals(result)) == (Parcel("Oslo"), ["sent_back", "sent_back"])


def test_single_agent_is_not_asked_for_a_mere_delegates_type():
    lead = scripted({"agent": ["Hello."]}).model
    single = Swarm([Agent("lead", delegates=["orders"]), DESKS[2]], {}, model=lead).single()
    assert (single.run_sync("go").answer, single.compiled.members["agent"].output) == ("Hello.", None)
