"""An agent of each framework in one chain, for tests that kill its process. Its world is the folder in $WORLD."""

import os
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from swarm import RunBusy, Swarm, call, chain, transfer
from tests.adapters.frameworks import FRAMEWORKS, adopted, speaker, turn
from tests.kit import wait_for
from tests.servers.provider import NO_RULES, is_a_reading


def find_order(agent: str) -> str:
    """Look the order up. The first process to do so for this agent dies."""
    died = Path(os.environ["WORLD"], f"died in {agent}")
    if not died.exists():
        died.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "found"


def pay(agent: str) -> str:
    """Pay."""
    with Path(os.environ["WORLD"], "ledger").open("a") as ledger:
        ledger.write(f"{agent}\n")
    return "paid"


def reply(body):
    """Each agent pays, then looks, and then hands on."""
    if is_a_reading(body):
        return NO_RULES
    agent = speaker(body)
    following = FRAMEWORKS[FRAMEWORKS.index(agent) + 1 :]
    moves = [
        call("pay", agent=agent),
        call("find_order", agent=agent),
        transfer(following[0], "Next") if following else "Done.",
    ]
    return turn(moves[sum(message["role"] == "tool" for message in body["messages"])])


def team():
    options = {"effects": {"pay": "payment"}, "read_only": ["find_order"]}
    agents = [adopted(each, os.environ["PROVIDER"], [find_order, pay], each, **options) for each in FRAMEWORKS]
    return Swarm(agents, chain(*FRAMEWORKS), name="chain")


def run(members):
    with suppress(RunBusy):  # until the lease of the process that died has run out
        return members.run_sync("Pay.", run_id="r")


if __name__ == "__main__":
    print(wait_for(partial(run, team().replace(store=sys.argv[1]))).status)
