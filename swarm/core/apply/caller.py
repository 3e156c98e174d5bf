"""Events that come from the caller: starting, resuming, deciding, settling and undoing."""

from msgspec.structs import replace

from swarm.core import prompts, render, reserve, thread
from swarm.core.apply.knowledge import add_fact, tell
from swarm.core.events import ROOT, Decided, Earlier, Resumed, RunStarted, UndoAsked, WriteSettled
from swarm.core.messages import Message
from swarm.core.state import Branch, State, take_control
from swarm_budgets import LIMITS, NOTHING, Cap, Ledger
from swarm_contracts import Constraint


def begin(event: RunStarted) -> State:
    """The state of a run that has just started."""
    roster, earlier = event.roster, event.earlier
    goes_on = earlier is not None and not roster.restart and earlier.contract.owner in roster.seats
    agent = earlier.contract.owner if earlier and goes_on else roster.entry
    root = Branch(ROOT, take_control(roster, agent), visits={agent: 1})
    state = State(event, roster, Ledger(_budget(event)), root, event.at, {ROOT: root}, path=[agent])
    state.caps = {name: Ledger(seat.cap) for name, seat in roster.seats.items() if seat.cap}
    state.opening = ("input",) * roster.checks_input + ("intake",) * bool(roster.intake or roster.intake_code)
    if earlier:
        _take_over(state, earlier)
    state.constraints = tuple(c for c in state.constraints if c.text not in event.lifted)
    _constrain(state, event.constraints)
    state.messages.append(event.said)
    if roster.carry != "contract":
        tell(state, root, None, render.said_line(event.said))
    if earlier and goes_on:
        _go_on(state, earlier)
    if roster.wrap_up and not state.ledger.short_of(aside := reserve.wrap_up_reservation(state)):
        state.aside = aside
        state.ledger.charge(aside)
    return state


def _budget(event: RunStarted) -> Cap:
    """The turn's budget, lowered to what its conversation has left."""
    whole = event.conversation_budget
    if whole is None:
        return event.budget
    used = event.earlier.used if event.earlier else NOTHING
    limits = {}
    for name in LIMITS:
        own, total = getattr(event.budget, name), getattr(whole, name)
        left = None if total is None else max(0, total - getattr(used, name))
        limits[name] = min((limit for limit in (own, left) if limit is not None), default=None)
    return Cap(**limits)


def _take_over(state: State, earlier: Earlier) -> None:
    contract, root = earlier.contract, state.root
    state.messages, state.constraints = list(contract.messages), contract.constraints
    for fact in contract.facts:
        add_fact(state, root, fact)
    root.inherited = len(root.facts)
    root.remaining, root.owed, root.payload = contract.remaining, dict(earlier.owed), contract.payload
    root.builds_on, root.version, state.versions = contract.version, contract.version + 1, contract.version + 1
    root.transcript = list(earlier.transcript)
    for write in earlier.unknown:
        state.writes[write.key], state.write_keys[write.identity] = write, write.key


def _go_on(state: State, earlier: Earlier) -> None:
    """Let the holder's request grow by the new message, unless something in its prefix has changed."""
    kept, hold, said = earlier.thread, state.root.hold, state.start.said
    if (
        kept is None
        or hold.by_code
        or (kept.digest, kept.peers) != (hold.seat.digest, hold.seat.peers)
        or state.constraints != earlier.contract.constraints
        or len(said.text.encode()) > render.largest(state)
    ):
        return
    hold.thread, hold.size, hold.extra, hold.saved = list(kept.messages), kept.size, kept.extra, kept.saved
    hold.briefed, hold.peers, hold.recall, hold.instructions = True, kept.peers, kept.recall, kept.instructions
    left = prompts.amounts(state.ledger) if state.roster.carry == "contract" else ""
    text = render.said_line(said) + ("\n" + prompts.LEFT.format(amounts=left) if left else "")
    thread.append(hold, Message("user", text, attachments=said.attachments))


def _constrain(state: State, constraints: tuple[Constraint, ...]) -> None:
    for constraint in constraints:
        if constraint not in state.constraints:
            state.constraints += (constraint,)
            tell(state, state.root, None, render.constraint_line(constraint))


def resumed(state: State, event: Resumed) -> None:
    state.lost = list(state.open)
    if state.ended and state.ended.paused:
        state.ended = None
    _constrain(state, event.constraints)
    if event.roster:
        state.roster, state.recent, state.lines = event.roster, None, {}
    for branch in state.live.values():
        hold = branch.hold
        for slot in hold.slots:
            slot.refreshed = ()
        seat = state.roster.seats.get(hold.agent, hold.seat)
        if seat != hold.seat:
            hold.by_code = seat.code and (hold.by_code or not seat.models)
            hold.seat, hold.choice, hold.instructions, hold.instructed = seat, 0, None, False
            hold.rebrief = "control"
        elif event.constraints:
            hold.rebrief = "control"


def decided(state: State, event: Decided) -> None:
    state.decided[event.id], state.last_ruling = event.answer, event.at
    for approval in state.approvals.values():
        if approval.pending.id == event.id:
            approval.decision = event
    for branch in state.live.values():
        fan = branch.hold.fan
        if fan and fan.asked and fan.asked.id == event.id:
            chosen = str(event.answer)
            fan.winners = dict.fromkeys(fan.asked.options.get(chosen, ()), chosen)


def write_settled(state: State, event: WriteSettled) -> None:
    state.writes[event.key] = replace(state.writes[event.key], state="confirmed" if event.happened else "failed")
    state.doubted.discard(event.key)
    state.last_ruling = event.at
    if event.happened and event.key not in state.confirmed:
        state.confirmed.append(event.key)
    if state.closed:
        state.ended = None


def undo_asked(state: State, event: UndoAsked) -> None:
    state.undoing, state.ended = {}, None
