"""A call of a plain A2A agent. Its message is sent once, since the same message again would begin another task."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from a2a.types import (
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageConfiguration,
    SendMessageRequest,
    Task,
    TaskState,
    TaskStatus,
)
from msgspec.structs import replace

from swarm.core import limits
from swarm.core.events import PeerThread, RemoteFinished, RemoteStarted
from swarm.core.remote import letters
from swarm.core.remote_wire import Outcome
from swarm.core.roster import RemoteCard
from swarm.core.state.state import Branch
from swarm.core.steps import steps
from swarm.core.writes import remote_admission
from swarm.definitions.remote import Remote
from swarm.engine.perform.environment import Environment
from swarm.engine.perform.remote.a2a_answers import Answer
from swarm.engine.perform.remote.a2a_link import Link, Trouble, cancel, opened

T = TypeVar("T")

_OUTCOMES: dict[int, Outcome] = {
    TaskState.TASK_STATE_COMPLETED: "completed",
    TaskState.TASK_STATE_INPUT_REQUIRED: "waiting",
    TaskState.TASK_STATE_REJECTED: "rejected",
    TaskState.TASK_STATE_FAILED: "failed",
    TaskState.TASK_STATE_AUTH_REQUIRED: "failed",
    TaskState.TASK_STATE_CANCELED: "cancelled",
}
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
_LONGEST_ID = 1_000


class PlainExchange:
    def __init__(self, run: Environment, branch: Branch, step: RemoteStarted, remote: Remote, card: RemoteCard) -> None:
        self._run = run
        self._step = step
        self._remote = remote
        self._card = card
        self._thread = letters.thread(branch)
        self._parts = [Part(text=text) for text in letters.words(run.state, branch) if text]
        for file in letters.request(run.state, branch).attachments:
            self._parts.append(Part(raw=file.data, media_type=file.media_type, filename=file.name))
        self._task = ""
        self._refusal = remote_admission.refusal(run.state, branch, step.agent)  # a rule may be newer than the step

    async def outcome(self) -> RemoteFinished:
        if self._refusal:
            return steps.unreported(self._step, self._refusal, sent=False)
        try:
            async with opened(self._remote, self._card, limits.PEER_REPLY_BYTES, {}) as link:
                task = await self._begun(link)
                self._task = task.id
                return self._reported(link, await self._at_rest(link, task))
        except Trouble as trouble:
            return steps.unreported(self._step, str(trouble), sent=trouble.sent or bool(self._task))

    async def _begun(self, link: Link) -> Task:
        message = Message(role=Role.ROLE_USER, message_id=self._step.id, parts=self._parts)
        message.context_id = self._thread.context
        message.task_id = self._thread.task
        try:
            return await self._sent(link, message)
        except Trouble as trouble:
            if trouble.sent or trouble.passing or not self._thread.task:
                raise
        message.task_id = ""  # it has forgotten the task that asked the question
        return await self._sent(link, message)

    async def _sent(self, link: Link, message: Message) -> Task:
        request = SendMessageRequest(message=message, configuration=SendMessageConfiguration(return_immediately=True))
        self._run.sent.add(self._step.step)
        response = await self._asked(link, lambda: link.rpc.send_message(request))
        if response.HasField("task"):
            return response.task
        if not response.HasField("message"):
            raise Trouble("its reply holds neither a task nor a message that can be read", sent=True, passing=False)
        status = TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=response.message)
        return Task(context_id=response.message.context_id, status=status)

    async def _at_rest(self, link: Link, task: Task) -> Task:
        pause = _FIRST_PAUSE_SECONDS
        heard = time.monotonic()
        request = GetTaskRequest(id=task.id, history_length=0)
        while task.status.state not in _OUTCOMES:
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            try:
                task = await self._asked(link, lambda: link.rpc.get_task(request))
                heard = time.monotonic()
            except Trouble as trouble:
                if not trouble.passing or time.monotonic() - heard > self._remote.timeout:
                    raise
        return task

    async def _asked(self, link: Link, ask: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(self._remote.timeout):
                return await ask()
        except TimeoutError:
            raise Trouble(f"it was silent for {self._remote.timeout:g} s", sent=True, passing=False) from None
        except Exception as error:
            raise link.trouble(error) from None

    def _reported(self, link: Link, task: Task) -> RemoteFinished:
        status = _OUTCOMES[task.status.state]
        step = self._step
        try:
            report = replace(Answer(task, link.scrubbed).report(status), used=step.reserved)
        except ValueError as error:
            raise Trouble(f"its reply cannot be used: {error}", sent=True, passing=False) from None
        thread = PeerThread(task.context_id[:_LONGEST_ID], task.id[:_LONGEST_ID] if status == "waiting" else "")
        return RemoteFinished(step.step, step.reserved, report, thread=thread, branch=step.branch)

    async def cancel(self) -> None:
        while not self._task:
            await asyncio.sleep(_FIRST_PAUSE_SECONDS)
        await cancel(self._remote, self._card, self._task)
