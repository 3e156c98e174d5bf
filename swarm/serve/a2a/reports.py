"""What a calling team is told of its visit. Nothing leaves that is not picked out here by name.

It is never told a private tool's result, what a model was sent or replied, `context`, `ctx.state`, or the text of an
exception. A team with an output guard, or one that keeps facts from its own agents, tells less: no facts, arguments or
reasons, but for the tools that the application reveals.
"""

from collections.abc import Collection, Iterator
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from swarm.core import events as ev
from swarm.core import limits, prompts, views
from swarm.core.loop import Journal
from swarm.core.remote_wire import (
    HeldCall,
    Limit,
    Outcome,
    PeerWrite,
    Question,
    Report,
    Rule,
    Terms,
    Undone,
    WriteOutcome,
)
from swarm.core.state.state import State, WriteEntry
from swarm.records.run import encode
from swarm.serve.disclosure import Disclosure
from swarm_contracts import Fact
from swarm_contracts.blocking import covers

_WRITE_STATES: dict[ev.WriteState, WriteOutcome] = {
    "submitted": "unknown",
    "confirmed": "confirmed",
    "failed": "failed",
    "unknown": "unknown",
    "undone": "failed",
}


def is_the_callers_own(state: State, pending: ev.Pending) -> bool:
    """Whether nothing but the caller's own rules asks for this approval. It could have left those out."""
    asking = [rule for rule in state.constraints if rule.text in pending.constraints and rule.unless_approved]
    if not (pending.tool and asking) or any(rule.agent is None and rule not in state.lent for rule in asking):
        return False
    for branch in state.live.values():
        visit = branch.hold.visit
        for question in visit.questions if visit else ():
            if visit and question.id in visit.asked and visit.asked[question.id].pending == pending:
                return question.yours
    return not state.roster.within(pending.team).card(pending.agent, pending.tool).approval


class Reporter:
    """For a run that has ended or paused."""

    def __init__(self, journal: Journal, disclosure: Disclosure) -> None:
        self._events = journal.events
        self._state = journal.state
        self._disclosure = disclosure
        self._errors = sorted(set(filter(None, map(_error_in, journal.events))), key=len, reverse=True)
        root = journal.state.root
        self._facts = [fact for fact in root.facts[root.inherited :] if self._shows(fact)]

    def parcel(self, terms: Terms, elsewhere: Collection[str]) -> str:
        """The report and the events as JSON. What would pass the caller's limit is left out, the largest first."""
        report = self._report(terms, elsewhere)
        events = list(self._outline(terms.seen))
        text = encode({"report": report, "events": events})
        if len(text) > limits.PEER_REPORT_BYTES:
            events = [replace(each, value=None) if isinstance(each, ev.ToolFinished) else each for each in events]
            report = replace(report, writes=tuple(replace(write, value=None) for write in report.writes))
            bare = replace(report, facts=())
            if len(encode((bare, events))) > limits.PEER_REPORT_BYTES // 2:
                events = []
            room = limits.PEER_REPORT_BYTES - len(encode({"report": bare, "events": events})) - len('"facts":[],')
            text = encode({"report": replace(report, facts=_fitting(report.facts, room)), "events": events})
        return text.decode()

    def _report(self, terms: Terms, elsewhere: Collection[str]) -> Report:
        state = self._state
        ended = state.ended
        assert ended
        status = ended.beneath or ended.status
        doubts = state.named_doubts.values()  # the caller names these itself, from the writes
        noted = (event for event in self._events[terms.seen :] if isinstance(event, ev.Noted))
        lifted = tuple(lift for event in noted for lift in event.lifted)
        recorded = views.rules_recorded(state, [text for text, _ in lifted])
        tells_work = not self._disclosure.is_guarded
        gaps = [gap for gap in ended.gaps if gap not in doubts and not ended.paused]
        if not tells_work:  # agents wrote those, and no guard has read them
            gaps = [gap for gap in gaps[: 1 if state.root.halt else None] if gap not in state.root.remaining]
        done = [work for work in state.root.done if work not in ended.done]  # what an answer claims, the caller judges
        return Report(
            number=terms.number,
            status=cast(Outcome, "partial" if status == "unknown" else status.value),
            answer=ended.answer.replace(ended.caveat, ""),
            output=ended.output,
            gaps=tuple(map(self._cleaned, gaps)),
            about=ended.about,
            stopped_by=cast(Limit | None, ended.stopped_by),
            to=ended.suggests,
            payload=ended.payload if tells_work else None,
            undone=tuple(Undone(gap=each.gap, effect=each.kind) for each in state.unmade if ended.suggests),
            paused=ended.paused,
            questions=tuple(self._question(each, each.id in elsewhere) for each in state.pending()),
            held=tuple(map(self._held, views.all_held_up(state))),
            used=state.used(),
            facts=tuple(replace(fact, value=prompts.FAILED_AT_PEER) if fact.failed else fact for fact in self._facts),
            rules=tuple(Rule(constraint=rule, counted=views.counted(state, rule)) for rule in recorded),
            lifted=lifted,
            writes=tuple(self._write(write) for write in state.writes.values() if _is_reported(state, write)),
            remaining=tuple(map(self._cleaned, state.root.remaining)) if tells_work else (),
            done=tuple(map(self._cleaned, done)) if tells_work else (),
            position=len(self._events),
        )

    def _shows(self, fact: Fact) -> bool:
        if fact.private or fact.agent == views.CALLER:
            return False
        return not self._disclosure.is_guarded or (fact.observed and self._disclosure.reveals(fact.name))

    def _arguments(self, tool: str | None, arguments: dict[str, Any]) -> dict[str, Any]:
        disclosure = self._disclosure
        shows = tool and disclosure.shows_call(tool) and (disclosure.reveals(tool) or not disclosure.is_guarded)
        return arguments if shows else {}

    def _cleaned(self, text: str) -> str:
        for error in self._errors:
            text = text.replace(error, prompts.WITHHELD)
        return text

    def _prose(self, text: str) -> str:
        return "" if self._disclosure.is_guarded else self._cleaned(text)

    def _question(self, pending: ev.Pending, elsewhere: bool) -> Question:
        """Whoever decides must see what they decide on."""
        question = Question(id=pending.id, tool=pending.tool, expires_at=pending.expires_at, elsewhere=elsewhere)
        if elsewhere:
            arguments = self._arguments(pending.tool, pending.arguments)
            return replace(question, arguments=arguments, options={agent: {} for agent in pending.options})
        return replace(
            question,
            arguments=pending.arguments,
            options=pending.options,
            constraints=pending.constraints,
            derived=pending.derived,
            yours=is_the_callers_own(self._state, pending),
        )

    def _held(self, call: ev.Awaited) -> HeldCall:
        return HeldCall(
            tool=call.tool,
            identity=views.identity_of(call),
            arguments=self._arguments(call.tool, call.arguments),
            expires_at=call.expires_at,
            contextual=call.context is not None,
        )

    def _write(self, write: WriteEntry) -> PeerWrite:
        """The caller counts a write towards its own rules, so it is always told the values that those name."""
        use = write.use
        effect = use.effect if use else self._state.roster.within(write.team).card(write.agent, write.tool).effect
        named = {rule.argument or "" for rule in self._state.constraints if covers(rule, write.tool, effect)}
        named |= {argument.partition(".")[0] for argument in named}
        shown = any(fact.effect and fact.scope == write.arguments and fact.value == write.value for fact in self._facts)
        return PeerWrite(
            key=write.key,
            identity=write.identity,
            tool=write.tool,
            state=_WRITE_STATES[write.state],
            effect=effect or write.tool,  # a tool that declares nothing, and gave no answer
            arguments=self._arguments(write.tool, write.arguments),
            values={name: value for name, value in use.values.items() if name in named} if use else {},
            value=write.value if shown and write.state == "confirmed" else None,
        )

    def _outline(self, since: int) -> Iterator[ev.Event]:
        values = {fact.source: fact.value for fact in self._facts if not fact.failed}
        for event in self._events[since:]:
            if outlined := self._of_step(event, values) or self._of_decision(event):
                yield replace(outlined, at=event.at)

    def _of_step(self, event: ev.Event, values: dict[int | None, Any]) -> ev.Event | None:
        branch = event.branch
        match event:
            case ev.ModelStarted():
                return replace(event, prompt=None)
            case ev.ModelFinished():
                return ev.ModelFinished(event.step, event.charged, error=_failed(event.error), branch=branch)
            case ev.ToolStarted():
                return replace(event, arguments=self._arguments(event.tool, event.arguments))
            case ev.ToolFinished():
                error = event.error if event.outcome == "blocked" else _failed(event.error)
                value = values.get(event.step, prompts.WITHHELD) if event.outcome == "ok" else None
                return ev.ToolFinished(event.step, event.outcome, value, error, event.charged, branch=branch)
            case ev.RemoteStarted():
                return event
            case ev.RemoteFinished():
                further = () if self._disclosure.is_guarded else event.events
                finished = ev.RemoteFinished(event.step, event.charged, events=further, branch=branch)
                return replace(finished, breaches=event.breaches, error=_failed(event.error))
        return None

    def _of_decision(self, event: ev.Event) -> ev.Event | None:
        branch = event.branch
        match event:
            case ev.Transferred():
                moved = ev.Transferred(event.sender, event.to, self._prose(event.reason), branch=branch)
                return replace(moved, repeat=event.repeat, recovery=event.recovery)
            case ev.Forked():
                return replace(event, task=self._prose(event.task), payload=None)
            case ev.Noted() if event.constraints or event.lifted:
                return ev.Noted(event.agent, constraints=event.constraints, lifted=event.lifted, branch=branch)
            case ev.Answered() if event.outcome != "ok":
                text = self._prose(event.text) if event.outcome in ("blocked", "denied") or event.to else ""
                return ev.Answered(event.agent, event.call, event.tool, event.outcome, text, event.to, branch=branch)
            case ev.Halted():
                return replace(event, reason=self._cleaned(event.reason))
            case ev.Ended():
                return ev.Ended(
                    event.agent, event.status, stopped_by=event.stopped_by, paused=event.paused, branch=branch
                )
        return None


def _is_reported(state: State, write: WriteEntry) -> bool:
    return not write.calls_a_team and (state.made(write) or write.doubted)


def _failed(error: str | None) -> str | None:
    return error and prompts.FAILED_AT_PEER


def _error_in(event: ev.Event) -> str | None:
    """Text that may be an exception's, or a guard's reason. It turns up again inside reasons and gaps."""
    if isinstance(event, ev.ModelFinished | ev.ToolFinished | ev.RemoteFinished):
        return event.error
    if isinstance(event, ev.CodeFinished) and event.verdict in ("error", "reject"):
        return event.reason
    if isinstance(event, ev.Halted) and event.status == "failed" and event.cut == "all":
        return event.reason
    return None


def _fitting(facts: tuple[Fact, ...], room: int) -> tuple[Fact, ...]:
    sizes = {fact.id: len(msgspec.json.encode(fact)) + 1 for fact in facts}
    kept = set()
    for id_ in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[id_]
        if room >= 0:
            kept.add(id_)
    return tuple(fact for fact in facts if fact.id in kept)
