"""The calls that end a holder's stay: transfer, finish and ask. Of several in one reply, the first allowed one wins."""

from swarm.core import prompts
from swarm.core.apply.control import HOP, REPEATED_HOP
from swarm.core.arguments import Finish, listed, transfer_key
from swarm.core.compose import compose
from swarm.core.events import Ended, Event, Transferred
from swarm.core.plan.answers import answer, answer_again, known_as, out_of
from swarm.core.plan.closing import conclude
from swarm.core.plan.turns import code
from swarm.core.state import Branch, Slot, State
from swarm_contracts import Status
from swarm_routing.returns import may_return


def next_event(state: State, branch: Branch, slots: list[Slot]) -> Event | None:
    slot = slots[0]
    if slot.busy:
        return None
    if slot.call.name == "transfer":
        return _transfer(state, branch, slot)
    return _finish(state, branch, slot)


def _transfer(state: State, branch: Branch, slot: Slot) -> Event | None:
    hold, wish = branch.hold, slot.typed
    if state.roster.supervised and branch.parent:
        return _hand_back(state, branch, slot)
    to = known_as(wish.to, hold.seat.peers)
    if to not in hold.seat.peers or not may_return(state.roster.returns, branch.visits.get(to, 0), to == branch.sender):
        refusal = prompts.NO_RETURN if to in hold.seat.peers else prompts.UNREACHABLE
        return answer(branch, slot, "refused", refusal.format(to=to[:100], peers=prompts.names(hold.peers)), to[:100])
    payload = wish.payload
    if to in hold.seat.gated:
        if slot.check is None:
            return code(state, branch, "route", slot.index)
        if slot.check.verdict == "retry":
            return answer(branch, slot, "refused", prompts.REFUSED.format(reason=slot.check.reason), to)
        payload = slot.check.value
    repeat = state.asked.get(transfer_key(branch.id, hold.agent, to, payload)) == state.established
    if limit := state.ledger.short_of(REPEATED_HOP if repeat else HOP):
        return out_of(state, branch, state.ledger, limit)
    owed = _other_requests(state, branch, slot, to) if len(hold.slots) > 1 else {}
    return Transferred(hold.agent, to, wish.reason, payload, repeat, owed, branch=branch.id)


def _other_requests(state: State, branch: Branch, taken: Slot, receiver: str | None) -> dict[str, str]:
    """What the reply's other transfers asked for, as work that is owed to their agents."""
    owed: dict[str, str] = {}
    for slot in branch.hold.slots:
        if slot is not taken and slot.call.name == "transfer" and slot.typed:
            to = known_as(slot.typed.to, tuple(state.roster.seats))
            if to != receiver and (to in state.roster.seats or slot.typed.reason):
                listed_work = [work for work in listed(slot.arguments.get("remaining")) if work in branch.remaining]
                own = [prompts.OWED.format(agent=to, work=slot.typed.reason or prompts.ITS_PART)]
                owed |= dict.fromkeys(own * bool(slot.typed.reason or not listed_work) + listed_work, to)
    return owed


def _hand_back(state: State, branch: Branch, slot: Slot) -> Ended:
    """Under a supervisor, an agent that wants to transfer returns with that suggestion."""
    to = known_as(slot.typed.to, tuple(state.roster.seats))[:100]
    return Ended(branch.hold.agent, Status.completed, slot.typed.reason, suggests=to, branch=branch.id)


def claim(branch: Branch, slot: Slot) -> Finish:
    """What a call of finish or ask says, in one form."""
    if slot.call.name == "ask":
        return Finish(slot.typed.question, status="waiting")
    wish: Finish = slot.typed
    relayed = branch.hold.answers
    if wish.relay and relayed:
        waiting = any(outcome.status is Status.waiting for outcome in relayed)
        text = "\n\n".join(outcome.answer for outcome in relayed)
        output = relayed[-1].output if wish.output is None else wish.output
        return Finish(text, output, "waiting" if waiting else wish.status, wish.gaps)
    return wish


def _finish(state: State, branch: Branch, slot: Slot) -> Event | None:
    hold, wish = branch.hold, claim(branch, slot)
    status, text, output = Status(wish.status), wish.answer, wish.output
    if status is Status.completed and not hold.seat.can_finish:
        return answer(branch, slot, "refused", prompts.MUST_TRANSFER.format(peers=prompts.names(hold.peers)))
    if not text.strip() and output is None:
        if status in (Status.completed, Status.waiting):
            return answer(branch, slot, "invalid", prompts.NO_ANSWER)
        text = compose(state, branch)
    if any(each.children or (each.result and not each.result.ok) for each in hold.slots):
        return answer_again(state, branch, slot, "sent_back", prompts.READ_RESULTS)
    if branch.parent is None and state.roster.checks_answer:
        if slot.check is None:
            return code(state, branch, "answer", slot.index)
        if slot.check.verdict == "retry":
            return answer_again(state, branch, slot, "sent_back", slot.check.reason, tuple(slot.check.value))
        output = slot.check.value
    gaps = (*listed(wish.gaps), *_other_requests(state, branch, slot, None))
    return conclude(state, branch, status, text, output, gaps)
