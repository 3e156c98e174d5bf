"""Handing control to a peer."""

from msgspec.structs import replace

from swarm.core import calls, prompts
from swarm.core.calls import answer
from swarm.core.contract import facts, transcripts, work
from swarm.core.control import intake, outcomes, recovery
from swarm.core.events import Ended, Event, Sender, Transferred
from swarm.core.state.batch import Batch, Slot, TransferSlot
from swarm.core.state.builtin_calls import known_as, listed, transfer_key
from swarm.core.state.state import Branch, State
from swarm.core.steps import spending, steps
from swarm.core.writes import remote_admission, unmade
from swarm_budgets import Spent
from swarm_contracts import Status
from swarm_routing.returns import may_return

_HOP = Spent(hops=1)
_REPEATED_HOP = Spent(hops=1, repeats=1)


def plan(state: State, branch: Branch, batch: Batch, slot: TransferSlot) -> Event | None:
    hold = branch.hold
    if batch.unreadable:  # the receiver would act without that rule
        return answer(branch, slot, "skipped", prompts.HELD_BACK)
    if branch.team.roster.supervised and branch.parent:
        return _suggest(branch, slot)
    if branch.team.exits and slot.wish.to in exits(branch):
        return _leave(state, branch, slot)
    to = slot.wish.to
    if to not in hold.seat.peers or branch.failures or branch.team.roster.returns != "any":
        to = receiver(branch, slot)
        if why_not := _why_not(branch, to):
            return answer(branch, slot, "refused", why_not, to=to[:100])
    is_remote = branch.team.roster.seats[to].remote
    if is_remote and (inquiry := intake.before_peer(state, branch, to)):
        return intake.plan(state, branch, inquiry)
    if is_remote and (reason := remote_admission.refusal(state, branch, to)):
        return answer(branch, slot, "refused", prompts.REFUSED.format(reason=reason), to=to)
    payload = slot.wish.payload
    if to in hold.seat.gated:
        if slot.check is None:
            return steps.run_code(state, branch, "route", slot.index)
        if slot.check.verdict != "ok":
            return answer(branch, slot, "refused", prompts.REFUSED.format(reason=slot.check.reason), to=to)
        payload = slot.check.value
    repeat = branch.team.asked.get(transfer_key(branch.id, hold.agent, to, payload)) == state.established
    if short := spending.shortfall(branch, _REPEATED_HOP if repeat else _HOP):
        return spending.out_of(state, branch, short)
    owed = not_taken(branch, slot, to) if len(batch.slots) > 1 else {}
    remark = slot.remark if slot.remark and not state.roster.old.drops_remarks else ""
    return Transferred(hold.agent, to, slot.wish.reason, payload, repeat, owed, remark=remark, branch=branch.id)


def _why_not(branch: Branch, to: str) -> str | None:
    hold = branch.hold
    if to == hold.agent and to not in hold.seat.peers:
        return prompts.ALREADY_HOLDS.format(agent=to, tools=prompts.names(hold.seat.tools))
    if to not in hold.seat.peers or not _may_go_to(branch, to):
        refusal = prompts.NO_RETURN if to in hold.seat.peers else prompts.UNREACHABLE
        return refusal.format(to=to[:100], peers=prompts.names(hold.peers))
    return prompts.KEEPS_FAILING.format(to=to) if recovery.is_given_up_on(branch, to) else None


def receiver(branch: Branch, slot: TransferSlot) -> str:
    return known_as(slot.wish.to, branch.hold.seat.peers)


def peers_on_offer(branch: Branch) -> tuple[str, ...]:
    peers = branch.hold.seat.peers
    if branch.team.roster.returns != "any" or branch.failures:
        peers = tuple(peer for peer in peers if _may_go_to(branch, peer) and not recovery.is_given_up_on(branch, peer))
    return peers + exits(branch) if branch.team.exits else peers


def exits(branch: Branch) -> tuple[str, ...]:
    """In a run with an assignment, whoever may answer may hand control to these agents of the caller instead."""
    seat = branch.hold.seat
    if not branch.team.exits or branch.parent or not seat.can_finish:
        return ()
    return tuple(name for name in branch.team.exits if name not in seat.peers)


def _leave(state: State, branch: Branch, slot: TransferSlot) -> Ended:
    """The caller charges the hop. No output guard has read the reason, so a team that has one gives none."""
    wish = slot.wish
    reason = wish.reason
    if branch.team.roster.guards_output or not reason.strip():
        reason = prompts.HANDED_ON
    ended = outcomes.conclude(state, branch, Status.completed, reason)
    return replace(ended, suggests=wish.to, payload=wish.payload, done=())


def _may_go_to(branch: Branch, peer: str) -> bool:
    if branch.team.roster.returns == "any" or peer in branch.failures:  # a visit that failed bars no other try
        return True
    return may_return(branch.team.roster.returns, branch.visits.get(peer, 0), peer == branch.sender)


def not_taken(branch: Branch, taken: Slot, receiver: str | None) -> dict[str, str]:
    """What the reply's other transfers asked for, as work that is owed to their agents."""
    seats = branch.team.roster.seats
    owed: dict[str, str] = {}
    for slot in branch.batch.slots:
        if slot is taken or not isinstance(slot, TransferSlot):
            continue
        to = known_as(slot.wish.to, tuple(seats))
        if to == receiver or not (to in seats or slot.wish.reason):
            continue
        listed_work = [item for item in listed(slot.arguments.get("remaining")) if item in branch.remaining]
        if slot.wish.reason or not listed_work:
            owed[prompts.OWED.format(agent=to, work=slot.wish.reason or prompts.ITS_PART)] = to
        owed |= dict.fromkeys(listed_work, to)
    return owed


def _suggest(branch: Branch, slot: TransferSlot) -> Ended:
    """Under a supervisor, an agent that wants to transfer returns with that suggestion."""
    to = known_as(slot.wish.to, tuple(branch.team.roster.seats))[:100]
    return Ended(branch.hold.agent, Status.completed, slot.wish.reason, suggests=to, branch=branch.id)


# Applying.


def transferred(state: State, branch: Branch, event: Transferred) -> None:
    spending.charge(branch, _REPEATED_HOP if event.repeat else _HOP)
    branch.team.asked[transfer_key(branch.id, event.sender, event.to, event.payload)] = state.established
    if event.recovery:
        _handed_back(branch, event)
        unmade.handed_back(state, branch, event.sender)
    else:
        unmade.taken_up(state, branch)
        calls.pass_on(branch)
        if branch.team.roster.recover:
            branch.came_from.append(Sender(event.sender, branch.payload))
    if event.remark:
        established = state.established
        facts.infer(state, branch, prompts.REMARK_OF.format(agent=event.sender), event.remark, event.sender)
        state.established = established  # agents that circle do not say the same each time
    if branch.payload is not None and branch.payload != event.payload:
        name = prompts.PAYLOAD_FOR.format(agent=event.sender)
        facts.infer(state, branch, name, branch.payload, branch.sender or event.sender)
    branch.hold = branch.team.give_control(event.to)
    branch.sender = event.sender
    branch.reason = event.reason
    branch.payload = event.payload
    branch.visits[event.to] = branch.visits.get(event.to, 0) + 1
    if event.owed:
        work.owe(branch, event.owed)
    work.hand_to(branch, event.to)
    new_version(state, branch)


def _handed_back(branch: Branch, event: Transferred) -> None:
    branch.get_over_failure()
    branch.failures[event.sender] = branch.failures.get(event.sender, 0) + 1
    del branch.came_from[-1:]
    calls.pass_back(branch)
    transcripts.add(branch, prompts.handed_over(event.sender, event.reason))


def new_version(state: State, branch: Branch) -> None:
    """The contract changes hands."""
    state.versions += 1
    branch.builds_on = branch.version
    branch.version = state.versions
