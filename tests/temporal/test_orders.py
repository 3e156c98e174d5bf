"""Histories hold orders, and a client may be of another release than its workers."""

import json

import pytest

from swarm import Cap
from swarm.core.events import ModelFinished
from swarm.core.run.commands import CancelRun, ResumeRun, RetryRun, UndoRun
from swarm.temporal.planner import Order
from swarm_budgets import Spent

FINISHED = {"type": "model_finished", "branch": "0", "step": 3, "charged": {"calls": 1}}


@pytest.mark.parametrize(
    ("fields", "command"),
    [
        ({}, ResumeRun()),
        ({"decisions": {"a1": True}, "by": "Dana"}, ResumeRun(decisions={"a1": True}, by="Dana")),
        ({"cancel": True, "followed": True}, CancelRun(followed=True)),
        ({"undo": True}, UndoRun()),
        ({"retry": True, "keeps": ["hops"]}, RetryRun(keeps=("hops",))),
        ({"completed": FINISHED}, ModelFinished(3, Spent(calls=1), branch="0")),
    ],
)
def test_an_order_is_read_and_written_as_in_earlier_releases(fields, command):
    assert Order.read(json.dumps({"command": fields}).encode()) == Order(command)
    written = json.loads(Order(command).encoded())["command"]
    assert {name: value for name, value in written.items() if value} == fields


def test_a_retry_keeps_its_budget_in_dollars():
    order = Order(RetryRun(budget=Cap(spend="0.05")))
    assert Order.read(order.encoded()) == order
