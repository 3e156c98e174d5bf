from concurrent.futures import Future

import pytest

from swarm.calling import threads

pytest.register_assert_rewrite("tests.properties.checks")


@pytest.fixture
def no_threads(monkeypatch):
    """The store is called in place, so that a seed gives the same run on every machine."""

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
