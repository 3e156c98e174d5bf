"""A caller's runs as A2A tasks.

A task is a run, and a context is its conversation. A run that ends in a question leaves its task open, and the reply is
another run of the same task, whose key is the task's id, a dot and more. So a task has no record of its own.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from a2a.helpers import new_data_part
from a2a.types import Artifact, ListTasksRequest, ListTasksResponse, Message, Part, Role, Task, TaskState, TaskStatus
from a2a.utils.errors import InvalidParamsError
from a2a.utils.task import ListTasksCursor, decode_list_tasks_cursor, encode_list_tasks_cursor
from msgspec import json

from swarm.core.events import Ended, Pending
from swarm.core.state.state import State
from swarm.engine.perform.remote import a2a_data
from swarm.serve.a2a.messages import HOW_TO_DECIDE
from swarm.serve.callers import Caller
from swarm.serve.feed import Feed
from swarm.serve.refusal import not_found
from swarm.serve.runs import Run, Runs
from swarm.stores import StoredRun

ANSWER = "answer"  # the id of a task's one artifact
LISTED_CONVERSATIONS = 1_000
_PAGE = 50
_REPLY = re.compile(r"(.+)\.[0-9a-f]{24}")
_STATES = {
    "queued": TaskState.TASK_STATE_SUBMITTED,
    "running": TaskState.TASK_STATE_WORKING,
    "interrupted": TaskState.TASK_STATE_WORKING,
    "waiting": TaskState.TASK_STATE_INPUT_REQUIRED,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "rejected": TaskState.TASK_STATE_REJECTED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}
OPEN = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING, TaskState.TASK_STATE_INPUT_REQUIRED)


def state_named(state: str) -> TaskState:
    """A2A has no state for a run that did part of its work, and a client must not take it for completed."""
    return _STATES.get(state, TaskState.TASK_STATE_FAILED)


@dataclass(frozen=True)
class Turns:
    """The runs of one task, oldest first."""

    id: str
    context: str
    rows: Sequence[StoredRun]
    feed: Feed | None = None  # if its one run was begun by the request in hand, so that no store need be asked

    @property
    def latest(self) -> StoredRun:
        return self.rows[-1]

    @property
    def state(self) -> TaskState:
        return state_named(self.latest.state)

    @property
    def position(self) -> tuple[bool, int, str]:
        """In a listing."""
        return True, int(self.latest.updated * 1000) * 1_000_000, self.id


class Tasks:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def find(self, caller: Caller, task_id: str) -> Turns:
        if not task_id.isprintable():
            raise not_found()
        first = await self._runs.stored(self._runs.names.prefix_of(caller) + task_id).start()
        if first and first.conversation:
            for turns in await self._in_conversation(first.conversation):
                if turns.id == task_id:
                    return turns
        raise not_found()

    async def of(self, caller: Caller, task_id: str, run: Run) -> Turns:
        """`find`, for a request that has begun or joined this run of the task."""
        names = self._runs.names
        feed = run.feed
        start = feed.start if feed else None
        if not (feed and start and start.conversation and names.key(run.id) == task_id and not run.since):
            return await self.find(caller, task_id)
        if feed.is_closed and not feed.at_rest:  # another process has gone on with it
            return await self.find(caller, task_id)
        row = StoredRun(run.id, start.roster.name, start.said.text, "running", start.at)
        return Turns(task_id, names.key(start.conversation), [row], feed)

    async def _in_conversation(self, conversation: str) -> list[Turns]:
        names = self._runs.names
        by_task: dict[str, list[StoredRun]] = {}
        for row in await self._runs.stored_turns(conversation):
            key = names.key(row.run_id)
            reply = _REPLY.fullmatch(key)
            if reply and reply[1] in by_task:  # a front end's key may look like a reply's, but follows no task
                by_task[reply[1]].append(row)
            else:
                by_task[key] = [row]
        return [Turns(task_id, names.key(conversation), rows) for task_id, rows in by_task.items()]

    def latest_run(self, turns: Turns) -> Run:
        return self._runs.stored(turns.latest.run_id)

    async def listed(self, caller: Caller, asked: ListTasksRequest) -> ListTasksResponse:
        names = self._runs.names
        if asked.context_id:
            conversations = [names.stored(caller, asked.context_id)]
        else:
            newest = await self._runs.team.conversations(names.prefix_of(caller), LISTED_CONVERSATIONS)
            conversations = [each.id for each in newest]
        found = [turns for each in conversations for turns in await self._in_conversation(each)]
        since = asked.status_timestamp_after.ToNanoseconds()
        found = [each for each in found if asked.status in (0, each.state) and each.position[1] >= since]
        found.sort(key=lambda each: each.position, reverse=True)
        size = asked.page_size or _PAGE
        response = ListTasksResponse(page_size=size, total_size=len(found))
        if asked.page_token:
            cursor = decode_list_tasks_cursor(asked.page_token)
            if cursor is None:
                raise InvalidParamsError("That page token is not one of this server's.")
            found = [each for each in found if each.position < cursor.sort_key()]
        response.tasks.extend([await self.shown(caller, each) for each in found[:size]])
        if len(found) > size:
            _, nanoseconds, task_id = found[size - 1].position
            response.next_page_token = encode_list_tasks_cursor(ListTasksCursor(nanoseconds, task_id))
        return response

    async def shown(self, caller: Caller, turns: Turns) -> Task:
        """The task as it stands. It has the answer and the output, and nothing else of the run."""
        task = Task(id=turns.id, context_id=turns.context, status=TaskStatus(state=TaskState.TASK_STATE_SUBMITTED))
        task.status.timestamp.FromMilliseconds(int(turns.latest.updated * 1000))
        for row in turns.rows:
            key = self._runs.names.key(row.run_id)
            state = turns.feed.at_rest if turns.feed else await self._runs.stored(row.run_id).state()
            if state or turns.feed:
                task.history.append(_message(turns, key, Role.ROLE_USER, state.start.said.text if state else row.text))
            if state is None:
                continue
            if state.ended and not state.ended.paused:
                task.history.append(_message(turns, f"{key}.answer", Role.ROLE_AGENT, state.ended.answer))
            if row is turns.latest:
                await self._describe(caller, turns, state, task)
        return task

    async def _describe(self, caller: Caller, turns: Turns, state: State, task: Task) -> None:
        ended = state.ended
        task.status.state = state_named(ended.status.value if ended else "running")
        task.status.timestamp.FromMilliseconds(int(state.now * 1000))
        if ended is None:
            return
        task.metadata.update({"status": ended.status.value})
        if task.status.state == TaskState.TASK_STATE_COMPLETED:
            task.artifacts.append(artifact(ended))
            return
        message = _message(turns, f"{turns.id}.{ended.at!r}", Role.ROLE_AGENT, ended.answer)
        if ended.paused:
            pending = [await self._pending(caller, each) for each in state.pending()]
            message.parts.append(new_data_part({"pending": pending}))
            if ids := [str(each["id"]) for each in pending if each["mayDecide"]]:
                message.parts[0].text += f" {HOW_TO_DECIDE} Yours to decide: {', '.join(ids)}."
        task.status.message.CopyFrom(message)

    async def _pending(self, caller: Caller, pending: Pending) -> dict[str, object]:
        """A2A's numbers are floats, and an amount that is approved must be exact. So objects go as JSON text."""
        may_decide = await self._runs.may_approve(caller, pending)
        shown: dict[str, object] = {"id": pending.id, "mayDecide": may_decide}
        for name, value in self._runs.disclosure.of_pending(pending, may_approve=may_decide).items():
            if name in ("agent", "tool", "constraints"):
                shown[name] = value
            elif value is not None:
                shown[name] = json.encode(value).decode()
        return shown


def artifact(ended: Ended) -> Artifact:
    parts = [Part(text=ended.answer)]
    if ended.output is not None:
        parts.append(a2a_data.part_with(ended.output))
    return Artifact(artifact_id=ANSWER, name=ANSWER, parts=parts)


def _message(turns: Turns, id_: str, role: Role, text: str) -> Message:
    return Message(message_id=id_, task_id=turns.id, context_id=turns.context, role=role, parts=[Part(text=text)])
