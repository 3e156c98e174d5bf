import os

import pytest

from swarm.temporal import Cluster


@pytest.fixture
def connect(temporal_address):
    queue = os.urandom(8).hex()
    return lambda **options: Cluster.connect(temporal_address, task_queue=queue, **options)
