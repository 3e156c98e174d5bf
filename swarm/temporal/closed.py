"""Reading the events of an execution that has closed.

No worker keeps such a workflow in memory, so each query for a page would replay all its history. Replaying it here,
once, costs what it holds.
"""

from typing import Any

from temporalio import workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.worker import (
    ExecuteWorkflowInput,
    Interceptor,
    Replayer,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from swarm.temporal.workflow import RunWorkflow


async def lines_of(client: Client, handle: WorkflowHandle[Any, Any]) -> list[bytes]:
    """Its encoded events, as its pages would give them."""
    replayed: list[RunWorkflow] = []

    class Noting(WorkflowInboundInterceptor):
        async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
            replayed.append(workflow.instance())
            return await super().execute_workflow(input)

    class Intercepting(Interceptor):
        def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[Noting]:
            return Noting

    replayer = Replayer(
        workflows=[RunWorkflow],
        namespace=client.namespace,
        data_converter=client.data_converter,
        interceptors=[Intercepting()],
        runtime=client.service_client.config.runtime,
        build_id="reading",  # or else it would hash every loaded module
    )
    await replayer.replay_workflow(await handle.fetch_history())
    return replayed[-1].lines
