"""Whether a remote peer may be called, and who must wait while it is at work."""

from swarm.core import prompts
from swarm.core.contract import subjects
from swarm.core.events import Earlier
from swarm.core.roster import RemoteCard
from swarm.core.state.state import Branch, State, WriteEntry
from swarm_contracts import Constraint
from swarm_contracts.blocking import ban, covers


def prefix(branch: Branch, peer: str) -> str:
    """What the keys of a peer's writes begin with in this run, so that none can pass for another's."""
    return "/".join((*branch.team.place, peer, ""))


def silence(state: State, branch: Branch, peer: str) -> WriteEntry | None:
    """The row that stands for whatever the peer did in a visit that it never reported on."""
    for write in state.alike.get(prefix(branch, peer), ()):
        if write.state == "unknown":
            return write
    return None


def left_in_doubt(earlier: Earlier) -> bool:
    """Whether the last turn ended with control at a peer that fell silent, where it cannot stay."""
    return any(write.identity == f"{earlier.contract.owner}/" for write in earlier.unknown)


def refusal(state: State, branch: Branch, peer: str) -> str | None:
    """Why an agent must not be given control, if it is remote."""
    seat = branch.team.roster.seats[peer]
    card = seat.remote
    if card is None:
        return None
    if card.problem:
        return prompts.PEER_UNREAD.format(peer=peer, problem=card.problem)
    if silence(state, branch, peer):
        return prompts.PEER_IN_DOUBT.format(peer=peer)
    if prefix(branch, peer) in state.breaches:
        return prompts.PEER_IN_BREACH.format(peer=peer)
    if (card.open or card.effects) and (vetoes := state.vetoes_for(branch)) and not _is_reviewer(branch, peer):
        return prompts.PEER_UNDER_VETO.format(peer=peer, veto=vetoes[0])
    for allowance in state.allowances:
        if allowance.on and could_break(state, card, Constraint(allowance.name, on=allowance.on, times=0)):
            return prompts.PEER_PAST_ALLOWANCE.format(peer=peer, name=allowance.name)
    if card.contract:
        return None
    for rule in state.rules_for(branch):
        if could_break(state, card, rule):
            return prompts.PEER_COULD_BREAK.format(peer=peer, constraint=rule.text)
    caps = [ledger.cap for ledger in branch.team.ledgers if ledger.needs_prices]
    caps += [allowance.cap for allowance in state.allowances if not allowance.on]
    if card.cost is None and any(cap and cap.spend is not None for cap in (*caps, seat.cap)):
        return prompts.PEER_UNPRICED.format(peer=peer)
    return None


def _is_reviewer(branch: Branch, peer: str) -> bool:
    """Only a reviewer ends its veto, so it can always be asked."""
    return any(seat.join.reviewer == peer for seat in branch.team.roster.seats.values())


def could_break(state: State, card: RemoteCard, rule: Constraint) -> bool:
    """Whether code enforces the rule, and it is about something that the peer can do."""
    if not (rule.is_enforced or rule.problem or rule.awaits_value):
        return False
    if card.open:
        return True
    if any(ban(rule, tool.name, tool.effect) or covers(rule, tool.name, tool.effect) for tool in card.tools):
        return True
    if card.contract:
        return False
    # A plain agent's tools are not known, so one of them may be the tool that the rule names.
    named = (rule.on, *rule.forbids)
    return any(name in named and tool.effect in card.effects for name, tool in subjects.tools(state.roster))


def counting(state: State, card: RemoteCard) -> list[Constraint]:
    """The rules with a `total` or `times` of which the peer may use all that is left."""
    return [rule for rule in state.constraints if rule.counts_writes and could_break(state, card, rule)]


def _at_work(state: State) -> list[tuple[Branch, RemoteCard]]:
    holds = ((branch, branch.hold) for branch in state.live.values())
    return [
        (branch, hold.seat.remote) for branch, hold in holds if hold.visit and hold.visit.at_work and hold.seat.remote
    ]


def keeps_write_waiting(state: State, tool: str, effect: str) -> bool:
    """What is left of a total is lent to one peer at a time, and no write here may draw on it meanwhile."""
    if not state.tallies:
        return False
    return any(covers(rule, tool, effect) for _, card in _at_work(state) for rule in counting(state, card))


def keeps_peer_waiting(state: State, branch: Branch, card: RemoteCard) -> bool:
    """For the same reason, and because two visits side by side would each make a write that both ask for."""
    own = counting(state, card)
    for other, other_card in _at_work(state):
        if card.can_write and other.hold.agent == branch.hold.agent:
            return True
        if any(rule in own for rule in counting(state, other_card)):
            return True
    return False
