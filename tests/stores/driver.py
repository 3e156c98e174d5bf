"""python -m tests.stores.driver FOLDER [EVENTS]: drive the run "r", and die by SIGKILL at that many events."""

import os
import signal
import sys

from swarm import Budget, RunBusy, StoreError
from swarm.stores.sqlite import SqliteStore
from tests.refund_team import team

BUDGET = Budget(hops=2, calls=8, tokens=18_000, spend="0.02")


class Doomed(SqliteStore):
    def append(self, lease, position, events, summary):
        room = int(sys.argv[2]) - position
        super().append(lease, position, events[:room], summary)
        if len(events) >= room:
            os.kill(os.getpid(), signal.SIGKILL)


def run(folder, store=SqliteStore):
    return team.replace(store=store(f"{folder}/runs.db")).run_sync(
        "Refund.", budget=BUDGET, context=str(folder), run_id="r"
    )


if __name__ == "__main__":
    try:
        print(run(sys.argv[1], Doomed if sys.argv[2:] else SqliteStore).status)
    except (RunBusy, StoreError) as error:
        print(type(error).__name__, error)
