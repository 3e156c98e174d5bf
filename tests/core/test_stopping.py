"""A run that is stopped at an awkward moment still tells the truth."""

import pytest

from swarm import Agent, Trace, call
from swarm.events import ToolFinished
from tests.kit import recorder, scripted

pytestmark = pytest.mark.usefixtures("no_backoff")


def test_earlier_turns_unknown_write_is_in_doubt_from_the_first_try_to_read_it_back():
    def look_up():
        raise OSError("the records are down")

    pay, _ = recorder("pay", "money", OSError("lost"), confirm=look_up)
    team = scripted([call("pay"), "Perhaps.", call("pay"), "Perhaps."], [Agent("a", tools=[pay])])
    trace = team.run_sync("Pay again.", after=team.run_sync("Pay.")).trace
    stopped = Trace(trace[: trace.index(trace.of(ToolFinished)[0]) + 1]).result()
    assert stopped.status == "unknown"
    assert stopped.writes[0].key in stopped.gaps[-1]
