"""A worker in the test's own process."""

import asyncio
from contextlib import asynccontextmanager


@asynccontextmanager
async def working(cluster, team, **options):
    stop = asyncio.Event()
    task = asyncio.create_task(cluster.work(team, stop, drain=0, **options))
    try:
        yield
    finally:
        stop.set()
        await task
