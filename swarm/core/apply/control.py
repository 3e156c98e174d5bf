"""Folding in what changes the contract or its holder."""

from swarm.core import prompts, thread
from swarm.core.apply.knowledge import add_fact, assert_fact, owe, revise, visit
from swarm.core.arguments import transfer_key
from swarm.core.events import Briefed, Noted, Transferred, Warned
from swarm.core.messages import CallResult, Message
from swarm.core.state import Branch, State, take_control
from swarm_budgets import Spent

HOP = Spent(hops=1)
REPEATED_HOP = Spent(hops=1, repeats=1)


def briefed(state: State, branch: Branch, event: Briefed) -> None:
    hold = branch.hold
    hold.briefed, hold.rebrief, hold.peers, hold.warning = True, None, event.peers, None
    if not hold.by_code:
        thread.restart(state, branch)
        hold.carried = None


def warned(state: State, branch: Branch, event: Warned) -> None:
    hold = branch.hold
    hold.warned, hold.warning = hold.warned or hold.warning is None, None
    thread.append(hold, Message("user", event.text))


def noted(state: State, branch: Branch, event: Noted) -> None:
    hold = branch.hold
    if event.call is None:
        state.intake_notes = state.intake_notes[1:]
        if hold.briefed and (event.constraints or event.lifted):
            hold.rebrief = "control"
    else:
        slot = hold.slots[event.call]
        slot.unnoted, slot.notice = False, " ".join(event.problems)
        if event.unreadable:
            hold.unreadable, slot.problem, slot.notice = True, slot.problem or slot.notice, ""
    lifted = {text for text, _ in event.lifted}
    state.constraints = (*(c for c in state.constraints if c.agent is None or c.text not in lifted), *event.constraints)
    for fact in event.facts:
        add_fact(state, branch, fact)
    if event.done or event.remaining:
        mark_done(branch, event.done)
        branch.remaining += event.remaining
    state.established += bool(event.constraints or event.lifted or event.done)


def mark_done(branch: Branch, done: tuple[str, ...]) -> None:
    branch.remaining = tuple(work for work in branch.remaining if work not in done)
    branch.owed = {work: agent for work, agent in branch.owed.items() if work not in done}
    branch.done.extend(done)


def transferred(state: State, branch: Branch, event: Transferred) -> None:
    state.ledger.charge(REPEATED_HOP if event.repeat else HOP)
    state.asked[transfer_key(branch.id, event.sender, event.to, event.payload)] = state.established
    notices = []
    for slot in branch.hold.slots:  # the receiver learns what the sender would have been told
        if slot.result and slot.result.outcome in ("blocked", "denied", "invalid", "skipped"):
            notices.append(slot.result)
        elif slot.notice:
            notices.append(CallResult(slot.call, "ok", slot.notice))
    if branch.payload is not None and branch.payload != event.payload:
        assert_fact(
            state, branch, prompts.PAYLOAD_FOR.format(agent=event.sender), branch.payload, branch.sender or event.sender
        )
    branch.notices, branch.hold = tuple(notices), take_control(state.roster, event.to)
    branch.sender, branch.reason, branch.payload = event.sender, event.reason, event.payload
    branch.visits[event.to] = branch.visits.get(event.to, 0) + 1
    if event.owed:
        owe(branch, event.owed)
    visit(state, branch, event.to)
    revise(state, branch)
