"""Task queues: their names on the server, and whether a worker serves them."""

import asyncio
import time
from collections.abc import Awaitable, Iterable
from datetime import timedelta
from typing import TypeVar

import anyio
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError

from swarm.temporal import wire
from swarm_budgets import SwarmError

T = TypeVar("T")
_SUFFIX = f".v{wire.VERSION}"
_POLL_SECONDS = 75  # a live worker polls at least this often


def on_server(queue: str) -> str:
    """The server's name for a queue that a user named.

    Temporal hands a task to any worker on its queue, and one that does not know the task fails it, which would lose
    the step. So each version of the workflow has queues of its own, and old and new workers can run side by side.
    """
    return queue + _SUFFIX


class Lookout:
    """Looks for workers, for up to `patience` seconds. It takes the server's names of queues."""

    def __init__(self, client: Client, patience: float) -> None:
        self.client = client
        self.patience = patience
        self._seen: dict[str, float] = {}

    async def watch(self, call: Awaitable[T], queues: Iterable[str], more: str = "") -> T:
        """Updates and queries hang while no worker is there, so look for one meanwhile."""
        task = asyncio.ensure_future(call)
        try:
            while not (await asyncio.wait([task], timeout=self.patience))[0]:
                await self.need(queues, more)
            return task.result()
        finally:
            task.cancel()

    async def need(self, queues: Iterable[str], more: str = "") -> None:
        """Raise unless each queue has a worker. `more` ends the message."""
        for queue in dict.fromkeys(queues):
            give_up = anyio.current_time() + self.patience
            while not await self.has_worker(queue):
                if anyio.current_time() > give_up:
                    name = queue.removesuffix(_SUFFIX)
                    if await self.has_worker(name):
                        more = f" Those that polled it lately are of an earlier release.{more}"
                    command = f"swarm worker TEAM --temporal ADDRESS --queue {name}"
                    raise SwarmError(f"No worker serves the task queue {name!r}. Start one: {command}.{more}")
                await anyio.sleep(0.25)

    async def has_worker(self, queue: str) -> bool:
        if time.time() - self._seen.get(queue, 0) < _POLL_SECONDS:
            return True
        for kind in (TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY, TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW):
            request = DescribeTaskQueueRequest(
                namespace=self.client.namespace, task_queue=TaskQueue(name=queue), task_queue_type=kind
            )
            try:
                described = await self.client.workflow_service.describe_task_queue(
                    request, retry=True, timeout=timedelta(seconds=15)
                )
            except RPCError as error:
                raise SwarmError(f"Temporal refused to describe the task queue {queue!r}: {error.message}") from None
            polls = [poller.last_access_time.seconds for poller in described.pollers]
            self._seen[queue] = max([self._seen.get(queue, 0), *polls])
        return time.time() - self._seen[queue] < _POLL_SECONDS
