"""A task as a stream of A2A updates."""

from collections.abc import AsyncIterator, Iterator

from a2a.types import Artifact, Part, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent

from swarm.core import events as ev
from swarm.engine.polling import Polls
from swarm.serve.a2a.tasks import ANSWER, OPEN, Tasks, Turns
from swarm.serve.callers import Caller
from swarm.serve.refusal import shutting_down
from swarm.serve.runs import Run

Update = Task | TaskStatusUpdateEvent | TaskArtifactUpdateEvent


async def until_it_rests(tasks: Tasks, caller: Caller, turns: Turns, run: Run) -> AsyncIterator[Update]:
    """The answer as it is written, and then the status in which the run ends or waits."""
    yield await _working(turns, run)
    speaking = 0  # the model call whose text may be the answer
    shown_step = 0  # the call whose text the client has
    async for event in run.events(run.since):
        if isinstance(event, ev.ModelStarted) and event.branch == ev.ROOT:
            speaking = event.step
        elif isinstance(event, ev.TextDelta) and event.step == speaking:
            goes_on = shown_step == event.step  # or else it replaces what an earlier call wrote
            shown_step = event.step
            piece = Artifact(artifact_id=ANSWER, name=ANSWER, parts=[Part(text=event.text)])
            yield TaskArtifactUpdateEvent(task_id=turns.id, context_id=turns.context, artifact=piece, append=goes_on)
    for update in _outcome(await tasks.shown(caller, await tasks.of(caller, turns.id, run))):
        yield update


async def _working(turns: Turns, run: Run) -> TaskStatusUpdateEvent:
    """Its time is the run's own, so that every stream is sent the same. A turn that is still queued has none."""
    status = TaskStatus(state=TaskState.TASK_STATE_WORKING)
    at_hand = run.feed.so_far() if run.feed and not run.since else ()  # if this request has begun it
    for event in at_hand or await run.trace() or ():
        if isinstance(event, ev.RunStarted | ev.Resumed):
            status.timestamp.FromMilliseconds(int(event.at * 1000))
    return TaskStatusUpdateEvent(task_id=turns.id, context_id=turns.context, status=status)


def _outcome(task: Task) -> Iterator[Update]:
    """The whole answer in place of its pieces, since some clients keep only a last chunk; and the status."""
    for whole in task.artifacts:
        yield TaskArtifactUpdateEvent(task_id=task.id, context_id=task.context_id, artifact=whole, last_chunk=True)
    yield TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=task.status, metadata=task.metadata)


async def until_it_ends(tasks: Tasks, caller: Caller, turns: Turns) -> AsyncIterator[Update]:
    """For a subscriber, whose stream stays open while the task waits for a reply or a decision.

    A2A has all subscribers sent the same events. Which pieces of text one could see depends on when and at which
    replica it looks, so each gets the answer whole.
    """
    task = await tasks.shown(caller, turns)
    yield task
    while task.status.state in OPEN:
        if task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
            turns = await _moved(tasks, caller, turns, task.status)
        run = tasks.latest_run(turns)
        yield await _working(turns, run)
        async for _ in run.events():
            pass
        turns = await tasks.find(caller, turns.id)
        task = await tasks.shown(caller, turns)
        for update in _outcome(task):
            yield update


async def _moved(tasks: Tasks, caller: Caller, turns: Turns, waiting: TaskStatus) -> Turns:
    run = tasks.latest_run(turns)
    expiry = await run.expiry()
    async for _ in Polls(unless=lambda: run.driver.is_closing):
        now = await tasks.find(caller, turns.id)
        if now.state != waiting.state or int(now.latest.updated * 1000) > waiting.timestamp.ToMilliseconds():
            return now
        run.lapse(expiry)
    raise shutting_down()
