"""A2A 1.0 and 0.3 over JSON-RPC. The official SDK reads and writes both, and this says what each method does."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import RequestHandler
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from swarm.core.remote_wire import EXTENSION, Letter
from swarm.engine.perform.remote import a2a_data
from swarm.serve import a2a_errors
from swarm.serve.a2a import card, messages
from swarm.serve.a2a import updates as a2a_updates
from swarm.serve.a2a.tasks import OPEN, Tasks, Turns
from swarm.serve.a2a.updates import Update
from swarm.serve.a2a.visits import Visits, letter_in
from swarm.serve.callers import Caller
from swarm.serve.gate import caller_of, replaying
from swarm.serve.refusal import Refusal, as_refusal
from swarm.serve.runs import Run, Runs
from swarm.serve.sse import encoded, event_stream

_OUR_CONTEXT = "served-"  # begins the ids that we make, so that one which we have lost is not taken for a new one
_HEADER = "A2A-Extensions"
_LATER = "swarm.refusal"  # in a request's scope


def routes(runs: Runs) -> list[BaseRoute]:
    grace = runs.settings.limits.stream_seconds
    dispatcher = JsonRpcDispatcher(_Handler(runs), _Contexts(), enable_v0_3_compat=True)

    async def call(request: Request) -> Response:
        if unreadable := a2a_errors.unless_json(await request.body()):
            return unreadable
        mended = Request(request.scope, replaying(a2a_data.mended(await request.body()), request.receive))
        response = a2a_errors.without_parsers_text(await dispatcher.handle_requests(mended))
        response = _unsealed(response, grace, only_objects=request.headers.get("a2a-version", "0.3").startswith("0"))
        refusal = request.scope.get(_LATER)
        if isinstance(refusal, Refusal):  # JSON-RPC has no error that says "not begun, try again", and HTTP has
            raise refusal
        if EXTENSION in request.headers.get(_HEADER, ""):
            response.headers[_HEADER] = EXTENSION
        return response

    return [Route(card.PATH, card.Card(runs).respond), Route("/", call, methods=["POST"])]


def _unsealed(response: Response, grace: float, *, only_objects: bool) -> Response:
    async def events(sealed: AsyncIterable[Any]) -> AsyncIterator[bytes]:
        async for event in sealed:
            yield encoded(a2a_data.unsealed(event["data"], only_objects=only_objects), event.get("event"))

    if isinstance(response, EventSourceResponse):
        return event_stream(events(response.body_iterator), grace)
    content = a2a_data.unsealed(bytes(response.body).decode(), only_objects=only_objects)
    return Response(content, response.status_code, media_type=response.media_type)


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        return ServerCallContext(state={"headers": dict(request.headers), "scope": request.scope})


@contextmanager
def _serving(context: ServerCallContext) -> Iterator[Caller]:
    """The SDK would send a client the text of any exception."""
    try:
        yield caller_of(context.state["scope"])
    except errors.A2AError:
        raise
    except Exception as error:
        refusal = as_refusal(error)
        if refusal.status in (429, 503):
            context.state["scope"][_LATER] = refusal
        raise a2a_errors.of_refusal(refusal) from None


class _Handler(RequestHandler):
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._tasks = Tasks(runs)
        self._visits = Visits(runs)

    # Messages.

    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        with _serving(context) as caller:
            if letter := _checked(params, context):
                updates = [each async for each in self._visits.updates(caller, params.message, letter)]
                task = updates[0]
                assert isinstance(task, types.Task)
                task.status.CopyFrom(updates[-1].status)
                return task
            turns, run = await self._receive(caller, params.message)
            if params.configuration.return_immediately:
                return apply_history_length(await self._as_it_began(caller, turns), params.configuration)
            async for _ in run.events(run.since):
                pass
            task = await self._tasks.shown(caller, await self._tasks.of(caller, turns.id, run))
            return apply_history_length(task, params.configuration)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update]:
        with _serving(context) as caller:
            updates: AsyncIterator[Update]
            if letter := _checked(params, context):
                updates = self._visits.updates(caller, params.message, letter)
            else:
                turns, run = await self._receive(caller, params.message)
                yield apply_history_length(await self._as_it_began(caller, turns), params.configuration)
                updates = a2a_updates.until_it_rests(self._tasks, caller, turns, run)
            async for update in updates:
                yield update

    async def _as_it_began(self, caller: Caller, turns: Turns) -> types.Task:
        """A quick run may have ended by now. The client is still shown its states in their order."""
        task = await self._tasks.shown(caller, turns)
        history = list(task.history)
        if history and history[-1].role == types.Role.ROLE_AGENT:
            history.pop()
        status = types.TaskStatus(state=types.TaskState.TASK_STATE_SUBMITTED)
        status.timestamp.GetCurrentTime()
        return types.Task(id=task.id, context_id=task.context_id, status=status, history=history)

    async def _receive(self, caller: Caller, message: types.Message) -> tuple[Turns, Run]:
        """Begin a task, or go on with one. The same message again only joins the run that it began."""
        if not message.task_id:
            said = messages.words(message)
            context = message.context_id or _OUR_CONTEXT + said.key
            continues = message.context_id.startswith(_OUR_CONTEXT)
            run = await self._runs.start(
                caller,
                said.text,
                conversation=context,
                key=said.key,
                attachments=said.attachments,
                continues=continues,
                turns=await self._runs.turns(caller, context),
            )
            return await self._tasks.of(caller, said.key, run), run
        turns = await self._tasks.find(caller, message.task_id)
        if message.context_id and message.context_id != turns.context:
            raise errors.InvalidParamsError("That task belongs to another context.")
        run = await self._go_on(caller, turns, message)
        return await self._tasks.find(caller, turns.id), run

    async def _go_on(self, caller: Caller, turns: Turns, message: types.Message) -> Run:
        run = self._tasks.latest_run(turns)
        state = await run.state()
        decisions = messages.decisions(message)
        is_paused = bool(state and state.ended and state.ended.paused)
        if state and decisions and (is_paused or decisions.keys() <= state.decided.keys()):
            return await self._runs.decide(caller, run, decisions)
        if is_paused:
            raise errors.InvalidParamsError(
                f"The task waits for a decision. {messages.HOW_TO_DECIDE} For a new message, leave taskId out."
            )
        said = messages.words(message)
        key = f"{turns.id}.{said.key}"
        is_repeated = any(self._runs.names.key(row.run_id) == key for row in turns.rows)
        if not is_repeated and turns.state != types.TaskState.TASK_STATE_INPUT_REQUIRED:
            raise errors.UnsupportedOperationError("The task asks for nothing. For a new message, leave taskId out.")
        return await self._runs.start(
            caller, said.text, conversation=turns.context, key=key, attachments=said.attachments
        )

    # Tasks.

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        with _serving(context) as caller:
            validate_proto_required_fields(params)
            validate_history_length(params)
            turns = await self._tasks.find(caller, params.id)
            if turns.state == types.TaskState.TASK_STATE_INPUT_REQUIRED:
                run = self._tasks.latest_run(turns)
                run.lapse(await run.expiry())
            return apply_history_length(await self._tasks.shown(caller, turns), params)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        with _serving(context) as caller:
            validate_history_length(params)
            if params.HasField("page_size"):
                validate_page_size(params.page_size)
            response = await self._tasks.listed(caller, params)
            for task in response.tasks:
                task.CopyFrom(apply_history_length(task, params))
            return response

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with _serving(context) as caller:
            validate_proto_required_fields(params)
            turns = await self._tasks.find(caller, params.id)
            if turns.state not in OPEN:
                raise errors.TaskNotCancelableError("The task has ended.")
            await self._runs.cancel(caller, turns.latest.run_id, withdraw=True)
            return await self._tasks.shown(caller, await self._tasks.find(caller, params.id))

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update]:
        with _serving(context) as caller:
            validate_proto_required_fields(params)
            turns = await self._tasks.find(caller, params.id)
            if turns.state not in OPEN:
                raise errors.UnsupportedOperationError("The task has ended. Read it with GetTask.")
            async for update in a2a_updates.until_it_ends(self._tasks, caller, turns):
                yield update

    # What the card does not offer.

    async def _no_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _no_push
    on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = _no_push
    on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("This agent has no extended card.")


def _checked(params: types.SendMessageRequest, context: ServerCallContext) -> Letter | None:
    """The message's letter, if it has one."""
    validate_proto_required_fields(params)
    validate_history_length(params.configuration)
    if params.configuration.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError
    if params.message.role != types.Role.ROLE_USER:
        raise errors.InvalidParamsError("A message to the team has the role ROLE_USER.")
    letter = letter_in(params.message)
    if letter and "origin" in context.state["headers"]:
        raise errors.UnsupportedOperationError("A contract is not taken from a browser.")
    return letter
