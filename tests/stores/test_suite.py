import pytest

from swarm import stores

pytest.register_assert_rewrite("swarm.store_suite")
from swarm.store_suite import SharedStoreSuite  # noqa: E402


class TestOurStores(SharedStoreSuite):
    @pytest.fixture
    def open_store(self, store):
        return lambda: stores.open_store(store)
