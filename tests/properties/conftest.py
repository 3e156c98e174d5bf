from concurrent.futures import Future

import pytest

from swarm.calling import threads
from swarm.engine.perform import services

pytest.register_assert_rewrite("tests.properties.checks", "tests.properties.completion", "tests.properties.front_end")


@pytest.fixture
def same_every_time(monkeypatch, no_backoff):
    """The store is called in place and nothing sleeps, so that a seed gives the same run on every machine."""

    def start(fn, taken):
        future = Future()
        try:
            future.set_result(fn())
        except Exception as error:
            future.set_exception(error)
        if taken:
            taken.give_back()
        return future

    monkeypatch.setattr(threads, "start", start)
    monkeypatch.setattr(services, "_WAIT_SECONDS", 0)
