"""What must hold of every result and trace. What must hold at the moment of a request or a write is in books.py."""

import asyncio
import re
from collections import Counter

from swarm import Call, Spent, Status, Trace
from swarm import events as ev
from swarm.explain import Story, findings, loss, page
from swarm.records.run import encode
from swarm.testing import replay
from tests.properties import completion, features, front_end
from tests.properties.books import INDISCREET, INNER, OUTER
from tests.properties.players import GARBLED, SHADY
from tests.properties.services import subject_of
from tests.properties.teams import NESTED_CALLS

_IN_DOUBT = ("jot", "unknown")
_LIMITS = ("hops", "calls", "tokens", "spend", "repeats")
# The runtime turns every exception into an outcome. Nobody here raises these on purpose.
_SWALLOWED = re.compile(rb"fault of its own|(Assertion|Attribute|Index|Key|Name|Runtime|Type|Value)Error")


def of_any_result(conversation, result, budget):
    books = conversation.books
    assert not books.faults, books.faults[0]
    assert len(asyncio.all_tasks()) == 1, "a task outlived its run"
    assert isinstance(result.status, Status)
    assert result.answer.strip()
    if books.has_guards:
        assert INDISCREET not in result.answer
    for name in _LIMITS:
        assert getattr(books.bill, name, 0) <= getattr(result.usage, name), f"{name} went uncharged"
    _within(result.usage, budget)
    for name, agent in conversation.team.compiled.members.items():
        assert not (agent.cap and agent.cap.calls) or books.bill.calls_by[name] <= agent.cap.calls
    of_the_writes(books, result)


def _within(used, cap):
    for name in _LIMITS:
        limit = getattr(cap, name)
        assert limit is None or getattr(used, name) <= limit, f"the limit on {name} was passed"


def of_the_writes(books, result):
    """The table of writes tells the truth, or says that it does not know."""
    states = {write.key: write.state for write in result.writes if write.tool != "jot"}
    for key, state in states.items():
        stands = key in books.landed and books.landed[key].standing
        assert state in (("confirmed", "unknown") if stands else ("failed", "undone", "unknown")), f"{key} is {state}"
    for key, landed in books.landed.items():
        assert key in states or landed.run_id != result.run_id, f"{landed.subject} is missing from the writes"
    unknown = Counter(int(each.arguments["item"]) for each in result.writes if (each.tool, each.state) == _IN_DOUBT)
    assert Counter(jot.item for jot in books.jots_in_doubt()) <= unknown, "a jot that gave no answer is not unknown"


def of_a_turn(conversation, result):
    """For a run that has just ended."""
    books = conversation.books
    trace = result.trace
    assert bool(result.gaps) == (result.status != "completed") or result.status == "waiting"
    assert result.usage.hops == len(trace.of(ev.Transferred)) + 2 * len(trace.of(ev.Forked))
    assert books.bill.calls == result.usage.calls or conversation.branches or conversation.interrupted
    if conversation.whole_budget:
        _within(sum((each.usage for each in conversation.results), Spent()), conversation.whole_budget)
    made = {step.key for step in trace.of(ev.ToolStarted)}
    for write in result.writes:
        if write.state == "unknown" and write.key in made:
            assert result.status == "unknown"
            assert any(write.key in gap for gap in result.gaps)
    jots = [jot for jot in books.jots if jot.run_id == result.run_id]
    assert len(jots) <= sum(step.tool == "jot" for step in trace.of(ev.ToolStarted)), "a step ran jot twice"
    if not all(jot.is_known for jot in jots):
        assert result.status == "unknown"
    if result.status == "completed":
        completion.check(books, result)
    if any(isinstance(event, ev.Briefed) for event in trace):  # so every message has been through intake
        recorded = {constraint.text for constraint in result.contract.constraints}
        assert {rule.text for rule in books.on_record()} <= recorded
    _Walk(conversation, trace).check()
    front_end.check(books, result)


class _Walk:
    """Sets what each branch did against the reply that asked for it."""

    def __init__(self, conversation, trace):
        self.books = conversation.books
        self.team = conversation.team
        self.trace = trace
        self.calls = {}  # of the latest reply, by branch
        self.payloads = {"0": trace.start.earlier and trace.start.earlier.contract.payload}
        self.errands = set()  # the steps of models that are no agent's move
        self.nested_calls = Counter()
        self.jotting = {}  # by step, the call that it serves
        self.jotted = set()  # the calls of each branch's latest reply that have been sent

    def check(self):
        for event in self.trace:
            if isinstance(event, ev.ModelFinished | ev.CodeFinished) and event.reply and event.step not in self.errands:
                self.calls[event.branch] = event.reply.calls
                self.jotted = {each for each in self.jotted if each[0] != event.branch}
            if check := getattr(self, f"_{event.type}", None):
                check(event)

    def _is_held_back(self, event):
        calls = self.calls[event.branch]
        return any(
            isinstance(each.arguments, dict) and each.arguments.get("constraints") == [GARBLED] for each in calls
        )

    def _is_the_same_write(self, event, asked):
        if asked.name != "desk" and event.key in self.books.subjects:
            subject = subject_of(asked.name, event.agent, asked.arguments, self.payloads.get(event.branch))
            assert subject == self.books.subjects[event.key], "two writes were taken for one"

    def _model_started(self, event):
        if event.purpose != "turn":
            self.errands.add(event.step)
        for branch in self.nested_calls:
            if f"{event.branch}.".startswith(f"{branch}."):
                self.nested_calls[branch] += 1
                assert self.nested_calls[branch] <= NESTED_CALLS

    def _model_finished(self, event):
        assert not (event.overrun or event.overspent), "a call cost more than was reserved"

    def _tool_started(self, event):
        if event.child:
            self.nested_calls[event.child] = 0
        if event.tool == "jot":
            self.jotting[event.step] = (event.branch, event.call)
            assert self.jotting[event.step] not in self.jotted, "the runtime sent a tool that declares nothing again"
        if event.key and event.mode == "run":
            assert not self._is_held_back(event)
            self._is_the_same_write(event, Call(event.tool, event.arguments))

    def _tool_finished(self, event):
        if event.step in self.jotting and event.outcome != "refused":
            self.jotted.add(self.jotting[event.step])

    def _answered(self, event):
        calls = self.calls[event.branch]
        is_repeat = event.outcome == "duplicate" or (event.outcome, event.tool) == ("unknown", "pay")  # it has a key
        if is_repeat and event.call < len(calls):  # a tool's moves come after them
            self._is_the_same_write(event, calls[event.call])

    def _transferred(self, event):
        if event.recovery:
            assert self.team.recover
            self.payloads[event.branch] = event.payload
            return
        assert not self._is_held_back(event)
        assert event.to in INNER if event.sender in INNER else event.to in self.team.routes[event.sender]
        assert event.reason != SHADY or not self.books.has_guards
        self._handed(event.branch, event)

    def _forked(self, event):
        assert not self._is_held_back(event)
        self._handed(event.child, event)

    def _handed(self, branch, event):
        self.payloads[branch] = event.payload
        if event.to in OUTER and self.team.compiled.members[event.to].accepts:
            assert isinstance(event.payload["number"], int)

    def _ended(self, event):
        if event.status == "completed" and event.agent in OUTER:
            assert self.team.compiled.members[event.agent].can_finish
        if event.status == "completed" and event.branch == "0" and self.team.compiled.conditions:
            assert any(each.standing and each.subject[0] == "pay" for each in self.books.landed.values())


async def of_the_record(conversation, result, budget):
    """The trace, with any undoing and settling, gives the result back, whole or replayed. Cut short, it has one too."""
    books = conversation.books
    trace = result.trace
    lines = [encode(event) for event in trace]
    for line in lines:
        assert not _SWALLOWED.search(line), line.decode()
    expected = result.to_dict()
    assert Trace.decode(lines, "the lines").result().to_dict() == expected
    if conversation.store:
        assert conversation.store.load(result.run_id) == trace
    books.replaying = True
    assert (await replay(conversation.team, trace)).to_dict() == expected
    books.replaying = False

    cut = Trace(trace.events[: books.dice.randint(1, len(trace))]).result()
    assert cut.answer
    assert not any("fault of its own" in gap for gap in cut.gaps)
    _within(cut.usage, budget)

    if books.chance(0.3):
        assert findings(Story(trace)) is not None
        assert page(trace).endswith("</html>")
        assert conversation.team.carry != "contract" or loss(trace).by_field["constraints"].lost == 0
    books.reached.update(features.in_run(books, conversation.team, result))
