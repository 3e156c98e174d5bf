"""One run, told as AG-UI events and kept as AG-UI messages.

Every id comes from the run's recorded events. So a run reads the same whether it is watched as it happens, followed
from another replica, or read back a day later.
"""

import base64
from collections.abc import Iterator
from typing import Any

from ag_ui import core as ui

from swarm.core import events as ev
from swarm.core.loop import apply, begin
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import State
from swarm.explain.changes import as_json
from swarm.serve.agui.keys import message_id
from swarm.serve.attendance import is_unattended
from swarm.serve.disclosure import Disclosure
from swarm.serve.feed import is_recorded
from swarm_budgets import Cap, Spent
from swarm_contracts import Said

Told = Iterator[ui.BaseEvent]


class Turn:
    """Give `see` each event of the run, from its first."""

    def __init__(self, key: str, disclosure: Disclosure) -> None:
        self.key = key
        self.state: State | None = None
        self.position = 0  # recorded events seen
        self.messages: dict[str, ui.Message] = {}
        self.has_retracted = False  # text that was sent is void, and only a snapshot can take it back
        self.calls_asked: dict[str, str] = {}  # the id of each approval's tool call
        self.own: set[str] = set()  # the decisions that are this caller's, each added before its event is seen
        self._disclosure = disclosure
        self._ending: list[str] = []  # the messages that only say that it stopped, which a retry takes back
        self._calls: dict[ToolSlot, str] = {}  # those without a result yet
        self._writing: int | None = None  # the step of the model that is speaking to the user
        self._text_id = ""  # of the latest such step
        self._pieces: list[str] = []
        self._has_rested = False

    def see(self, event: ev.Event) -> Told:
        if isinstance(event, ev.RunStarted):
            self.state = begin(event)
            self.position = 1
            asked = _user_message(message_id(self.key), event.said)
            self.messages[asked.id] = asked
            return
        state = self.state
        assert state
        if isinstance(event, ev.TextDelta):
            if event.step == self._writing:  # others are a delegate's, or an answer that `Ended` will bring
                yield from self._write(event.agent, event.text)
        elif isinstance(event, ev.Progress):
            yield from self._progress(state, event)
        elif is_recorded(event):
            self.position += 1
            if isinstance(event, ev.Retried):
                self._reopen()
            yield from self._call(state, event)
            apply(state, event)
            yield from self._results(state)
            if event.branch == ev.ROOT:
                yield from self._speech(state, event)

    def _reopen(self) -> None:
        for id_ in self._ending:
            if self.messages.pop(id_, None):
                self.has_retracted = True
        self._ending = []

    # Text.

    def _speech(self, state: State, event: ev.Event) -> Told:
        if isinstance(event, ev.ModelStarted) and event.purpose == "turn" and not state.roster.guards_output:
            self._writing = event.step
            self._text_id = f"{self.key}:{self.position}"
        elif isinstance(event, ev.ModelFinished) and event.step == self._writing:
            whole = event.reply.text if event.reply and event.reply.stop != "length" else ""  # it may be reasoning
            yield from self._finish_text(state.root.hold.agent, whole)
        elif isinstance(event, ev.Answered) and event.tool == "finish":  # the answer was not accepted
            self._retract()
        elif isinstance(event, ev.Transferred):
            self._text_id = ""
        elif isinstance(event, ev.Ended) and not self._needs_no_words(state, event):
            yield from self._answer(event)

    def _needs_no_words(self, state: State, ended: ev.Ended) -> bool:
        """A page offers its buttons only while the call that waits is the last thing said."""
        if ended.paused:
            return all(each.id in self.own and each.id in self.calls_asked for each in state.pending())
        return is_unattended(state)

    def _write(self, agent: str, text: str) -> Told:
        if text and not self._pieces:
            self.messages[self._text_id] = ui.AssistantMessage(id=self._text_id, name=agent, content="")
            yield ui.TextMessageStartEvent(message_id=self._text_id, role="assistant", name=agent)
        if text:
            self._pieces.append(text)
            yield ui.TextMessageContentEvent(message_id=self._text_id, delta=text)

    def _finish_text(self, agent: str, whole: str) -> Told:
        sent = "".join(self._pieces)
        if whole.startswith(sent):
            yield from self._write(agent, whole[len(sent) :])
        if self._pieces:
            yield ui.TextMessageEndEvent(message_id=self._text_id)
            self.messages[self._text_id].content = whole
        if not whole.startswith(sent):
            self.has_retracted = True
        if not whole:
            self._retract()
        self._writing = None
        self._pieces = []

    def _retract(self) -> None:
        if self.messages.pop(self._text_id, None):
            self.has_retracted = True

    def _answer(self, ended: ev.Ended) -> Told:
        latest = self.messages.get(self._text_id)
        said = str(latest.content).strip() if latest else ""
        rest = ended.answer.strip().removeprefix(said).strip()
        last = list(self.messages.values())[-1]
        if last.content == rest and last.role == "assistant" and self._has_rested:  # it has nothing new to say
            return
        self._has_rested = True
        self._text_id = f"{self.key}:{self.position}"
        if not ended.paused:
            self._ending.append(self._text_id)
        yield from self._finish_text(ended.agent, rest)
        self._text_id = ""

    # Tools.

    def _call(self, state: State, event: ev.Event) -> Told:
        """A call is announced when it starts, waits for approval or is turned down, whichever comes first."""
        if not isinstance(event, (ev.ToolStarted, ev.ApprovalAsked, ev.Answered)) or event.call is None:
            return
        branch = state.live[event.branch]
        if branch.team.call or branch.hold.batch is None:  # a nested team does not speak to the user
            return
        slot = branch.batch.slots[event.call]
        if not (isinstance(slot, ToolSlot) and self._disclosure.shows_call(slot.call.name)):
            return
        is_own = isinstance(event, ev.ApprovalAsked) and event.pending.id in self.own  # nobody approves unseen
        if slot not in self._calls:
            # A guard may have turned it down for what its arguments hold.
            is_shown = is_own or (self._disclosure.reveals(slot.call.name) and not isinstance(event, ev.Answered))
            yield from self._announce(slot, branch.hold.agent, as_json(slot.arguments if is_shown else {}))
        if isinstance(event, ev.ApprovalAsked):
            self.calls_asked[event.pending.id] = self._calls[slot]

    def _announce(self, slot: ToolSlot, agent: str, arguments: str) -> Told:
        id_ = f"{self.key}:{self.position}:call"
        self._calls[slot] = id_
        call = ui.ToolCall(id=id_, function=ui.FunctionCall(name=slot.call.name, arguments=arguments))
        self.messages[id_] = ui.AssistantMessage(id=id_, name=agent, tool_calls=[call])
        yield ui.ToolCallStartEvent(tool_call_id=id_, tool_call_name=slot.call.name, parent_message_id=id_)
        yield ui.ToolCallArgsEvent(tool_call_id=id_, delta=arguments)
        yield ui.ToolCallEndEvent(tool_call_id=id_)

    def _results(self, state: State) -> Told:
        """A slot has its result only after retries, read-backs and the guard on results."""
        for slot, call_id in list(self._calls.items()):
            if slot.result is None and not state.closed:
                continue
            shown: dict[str, Any] = {"outcome": slot.result.outcome if slot.result else "stopped"}
            if slot.result is None and slot.write and state.writes[slot.write].state == "unknown":
                shown["outcome"] = "unknown"
            if slot.result and slot.result.ok and self._disclosure.reveals(slot.call.name):
                shown["value"] = slot.result.value
            del self._calls[slot]
            id_ = f"{call_id}:result"
            if shown["outcome"] == "stopped":
                self._ending += [call_id, id_]
            self.messages[id_] = ui.ToolMessage(id=id_, tool_call_id=call_id, content=as_json(shown))
            yield ui.ToolCallResultEvent(message_id=id_, tool_call_id=call_id, content=as_json(shown), role="tool")

    def _progress(self, state: State, event: ev.Progress) -> Told:
        step = state.open.get(event.step)
        if step is None or state.live[step.branch].team.call:
            return
        if not isinstance(step, ev.ToolStarted) or self._disclosure.shows_call(step.tool):
            yield ui.CustomEvent(name="progress", value={"agent": event.agent, "text": event.text})

    def overview(self) -> dict[str, Any]:
        """The AG-UI state: who holds control, how the budget stands, and what it may see of `ctx.state`."""
        state = self.state
        assert state
        used, left = state.used_and_left()
        delegates = [each for each in state.live.values() if each.parent and not each.team.call]
        values = state.user_state.values
        shown = {"state": {key: values[key] for key in self._disclosure.keys if key in values}}
        return {
            **(shown if self._disclosure.keys else {}),
            "status": state.ended.status.value if state.ended else "running",
            "holder": state.root.hold.agent,
            "path": list(state.team.path),
            "delegates": [branch.hold.agent for branch in delegates],
            "budget": {"used": _amounts(used), "left": _amounts(left)},
        }


def _amounts(amounts: Spent | Cap) -> dict[str, Any]:
    """Without the seconds, which would make every event a change."""
    spend = None if amounts.spend is None else str(amounts.spend)
    return {"hops": amounts.hops, "calls": amounts.calls, "tokens": amounts.tokens, "spend": spend}


def _user_message(id_: str, said: Said) -> ui.UserMessage:
    if not said.attachments:
        return ui.UserMessage(id=id_, content=said.text)
    parts: list[ui.ContentPart] = [ui.TextPart(text=said.text)]
    for file in said.attachments:
        source = ui.DataSource(value=base64.b64encode(file.data).decode(), mime_type=file.media_type)
        kind = ui.ImagePart if file.media_type.startswith("image/") else ui.DocumentPart
        parts.append(kind(source=source, metadata={"filename": file.name}) if file.name else kind(source=source))
    return ui.UserMessage(id=id_, content=parts)
