"""An exchange with a peer that takes a contract. The same message again is the same run, so it is safe to resend."""

import asyncio
import time
from contextlib import aclosing, suppress

import msgspec
from a2a.types import Message, Part, Role, SendMessageRequest, StreamResponse, TaskState, TaskStatus

from swarm.core import limits, prompts
from swarm.core.events import AnyEvent, PeerThread, RemoteFinished, RemoteStarted
from swarm.core.remote import letters, reports
from swarm.core.remote_wire import EXTENSION, Letter, Report
from swarm.core.roster import RemoteCard
from swarm.core.state.state import Branch
from swarm.core.steps import steps
from swarm.definitions.remote import Remote
from swarm.engine.perform.environment import Environment
from swarm.engine.perform.remote.a2a_link import Link, Trouble, cancel, opened
from swarm.records.run import decode_event, encode
from swarm_budgets import SwarmError
from swarm_contracts.compact import too_deep

_HEADERS = {"A2A-Extensions": EXTENSION}
_AT_WORK = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 1.0
_UNSENT_ATTEMPTS = 4  # while nothing has arrived, another agent may do better than waiting
_DEEPEST = 2 * limits.RESULT_DEPTH


class Parcel(msgspec.Struct, omit_defaults=True):
    """The extension's value in the peer's last status."""

    report: Report
    events: list[msgspec.Raw] = []


class ContractExchange:
    def __init__(self, run: Environment, branch: Branch, step: RemoteStarted, remote: Remote, card: RemoteCard) -> None:
        self._run = run
        self._branch = branch
        self._step = step
        self._remote = remote
        self._card = card
        self._letter = letters.letter(run.state, branch, step, _exits(run, branch))
        self._context = letters.thread(branch).context or step.id
        self._may_have_begun = step.again
        self._give_up = 0.0

    async def outcome(self) -> RemoteFinished:
        self._give_up = time.monotonic() + self._remote.timeout
        attempts = 0
        while True:
            attempts += 1
            try:
                return await self._attempt()
            except Trouble as error:
                trouble = error
            self._may_have_begun = self._may_have_begun or trouble.sent
            if not self._may_have_begun:
                self._run.sent.discard(self._step.step)
            pause = min(_FIRST_PAUSE_SECONDS * 2 ** min(attempts - 1, 8), _LONGEST_PAUSE_SECONDS)
            is_worth_it = trouble.passing and (self._may_have_begun or attempts < _UNSENT_ATTEMPTS)
            if not is_worth_it or time.monotonic() + pause > self._give_up:
                break
            await asyncio.sleep(pause)
        if self._may_have_begun:  # it may be at work still, for a run that no longer listens
            with suppress(TimeoutError):
                await asyncio.wait_for(cancel(self._remote, self._card, self._step.id), _LONGEST_PAUSE_SECONDS)
        return steps.unreported(self._step, str(trouble), sent=self._may_have_begun)

    async def _attempt(self) -> RemoteFinished:
        request = self._request()
        try:
            async with (
                asyncio.timeout(self._give_up - time.monotonic()) as silence,
                opened(self._remote, self._card, limits.PEER_REPLY_BYTES, _HEADERS) as link,
            ):
                self._run.sent.add(self._step.step)
                try:
                    return await self._listen(link, request, silence)
                except Exception as error:
                    raise link.trouble(error) from None
        except TimeoutError:
            sent = self._step.step in self._run.sent
            raise Trouble(f"it was silent for {self._remote.timeout:g} s", sent=sent, passing=False) from None

    def _request(self) -> SendMessageRequest:
        step = self._step
        letter: Letter = msgspec.structs.replace(self._letter, again=self._may_have_begun)
        message = Message(
            role=Role.ROLE_USER,
            message_id=step.id,
            context_id=self._context,
            # An agent that has lost the extension since its card was read must find nothing to act on.
            parts=[Part(text=prompts.NEEDS_THE_EXTENSION.format(extension=EXTENSION))],
            extensions=[EXTENSION],
            metadata={EXTENSION: encode(letter).decode()},
        )
        if step.number > 1:
            message.message_id = f"{step.id}.{step.number}"
            message.task_id = step.id
            message.ClearField("context_id")
        return SendMessageRequest(message=message)

    async def _listen(self, link: Link, request: SendMessageRequest, silence: asyncio.Timeout) -> RemoteFinished:
        async with aclosing(link.rpc.send_message_streaming(request)) as responses:
            async for response in responses:
                self._may_have_begun = True
                status = _status(response)
                if status and status.state not in _AT_WORK:
                    return self._reported(link, status)
                if status:
                    self._give_up = time.monotonic() + self._remote.timeout
                    silence.reschedule(asyncio.get_running_loop().time() + self._remote.timeout)
        raise Trouble("its stream ended before its report", sent=True, passing=True)

    def _reported(self, link: Link, status: TaskStatus) -> RemoteFinished:
        metadata = status.message.metadata.fields
        if EXTENSION not in metadata:
            said = " ".join(part.text for part in status.message.parts)
            raise _unbelievable(f"it did not acknowledge the contract. {said}".strip())
        report, events = _unpacked(link.scrubbed(metadata[EXTENSION].string_value))
        if flaw := reports.flaw(self._run.state, self._branch, self._step, report):
            raise _unbelievable(f"its report cannot be true: {flaw}")
        thread = PeerThread(self._context)
        return reports.checked(self._run.state, self._branch, self._step, report, thread, events)

    async def cancel(self) -> None:
        while not await cancel(self._remote, self._card, self._step.id):  # the request may not have arrived yet
            await asyncio.sleep(_FIRST_PAUSE_SECONDS)


def _exits(run: Environment, branch: Branch) -> dict[str, str]:
    """Under a supervisor, handing control to one of these is a suggestion."""
    team = run.team_of(branch)
    peers = team.routed_to(branch.hold.agent) if team.is_supervised else branch.hold.peers
    described = dict.fromkeys(peers, "") | {
        name: branch.team.exits[name] for name in peers if name in branch.team.exits
    }
    if "description" in team.settings.show:
        described |= {name: team.members[name].description for name in peers if name in team.members}
    return described


def _status(response: StreamResponse) -> TaskStatus | None:
    if response.HasField("task"):
        return response.task.status
    if response.HasField("status_update"):
        return response.status_update.status
    if response.HasField("message"):
        return TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=response.message)
    return None


def _unpacked(text: str) -> tuple[Report, list[AnyEvent]]:
    data = text.encode()
    if len(data) > limits.PEER_REPORT_BYTES:
        raise _unbelievable(f"its report has {len(data):,} bytes, and the limit is {limits.PEER_REPORT_BYTES:,}")
    try:
        if too_deep(msgspec.json.decode(data), _DEEPEST):
            raise _unbelievable(f"its report nests more than {_DEEPEST} levels")
        parcel = msgspec.json.decode(data, type=Parcel)
    except (msgspec.DecodeError, RecursionError, SwarmError) as error:
        raise _unbelievable(f"its report cannot be read: {error}") from None
    events = []
    for raw in parcel.events:
        with suppress(msgspec.DecodeError, SwarmError):  # a later release may have kinds that this one lacks
            events.append(decode_event(raw))
    return parcel.report, events


def _unbelievable(why: str) -> Trouble:
    return Trouble(why, sent=True, passing=False)
