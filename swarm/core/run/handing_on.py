"""What a turn leaves for the next."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from swarm.core import limits
from swarm.core.contract import enforcing, facts
from swarm.core.events import Awaited, Earlier, Sender, Thread
from swarm.core.state.state import Screening, State, Trail, WriteEntry
from swarm.core.writes import writes
from swarm_contracts import Contract, Log


def for_next_turn(state: State, elsewhere: Mapping[str, WriteEntry], awaited: Sequence[Awaited]) -> Earlier:
    """What the turn after this one starts from.

    `elsewhere` has inherited writes as the runs that made them do, and `awaited` the calls that are held up by now.
    """
    root = state.root
    before = state.start.earlier
    unknown = []
    settled = []
    for write in state.writes.values():
        news = elsewhere.get(write.key, write)
        if news.state == "unknown":
            unknown.append(write)
        elif news.state != "undone" and (news.settled_late or write.state == "unknown"):
            settled.append(news)
    tallies = [enforcing.counted(state, rule) for rule in state.constraints]
    left_over = state.team.screening or Screening()
    request_holds = not settled and tuple(awaited) == state.awaited
    earlier = Earlier(
        conversation=state.start.conversation or (before and before.conversation) or state.start.run_id,
        contract=_contract(state),
        used=state.used_by_others + state.used(),
        thread=_request_to_keep(state) if request_holds else None,
        owed=root.owed,
        unknown=tuple(write.public() for write in unknown),
        transcript=tuple(root.transcript),
        settled=tuple(write.public() for write in settled),
        origins={write.key: write.origin for write in (*unknown, *settled)},
        unguarded=tuple(left_over.unguarded),
        unread=tuple(left_over.unread),
        raised=tuple(left_over.raised),
        read=state.team.read[0],
        facts_before=tuple(state.team.facts_before),
        keyed=writes.lasting(state),
        senders=_senders(root.came_from),
        threads=state.threads,
        lent=state.lent,
        given_afresh=state.given_afresh,
        holder_failed=bool(root.halt and root.halt.holder_failed),
        tallies={position: tally for position, tally in enumerate(tallies) if tally},
        state=state.user_state.values,
        fact_count=state.fact_count,
        awaited=tuple(awaited),
    )
    if state.caught_up and state.caught_up.standing.last_at_work != state.start.run_id:
        return _where_the_user_is(state, earlier, state.caught_up.earlier)
    return earlier


def _contract(state: State) -> Contract:
    """While a join waits for a person, its branches' writes have happened all the same, and the next turn must know."""
    contract = state.contract(state.root, whole=True)
    if state.closed:
        return contract
    written = {fact.id: fact for fact in facts.unjoined(state) if fact.effect}
    return replace(contract, facts=Log([*contract.facts[:], *written.values()]))


def _where_the_user_is(state: State, earlier: Earlier, later: Earlier) -> Earlier:
    """A run that ends after later turns leaves control with the agent that the user last spoke to."""
    done = set(state.root.done)
    still_open = (work for work in later.contract.remaining if work not in done)
    contract = replace(
        earlier.contract,
        owner=later.contract.owner,
        payload=later.contract.payload,
        version=state.versions,
        remaining=tuple(dict.fromkeys((*still_open, *earlier.contract.remaining))),
    )
    return replace(
        earlier,
        contract=contract,
        thread=None,
        owed={work: agent for work, agent in (later.owed | earlier.owed).items() if work in contract.remaining},
        senders=later.senders,
        threads=earlier.threads | later.threads,
        holder_failed=later.holder_failed,
        unguarded=later.unguarded,
        unread=later.unread,
        raised=later.raised,
    )


def _senders(trail: Trail | None) -> tuple[Sender, ...]:
    senders: list[Sender] = []
    while trail and len(senders) < limits.SENDERS:
        senders.append(Sender(trail.agent, trail.payload))
        trail = trail.before
    return tuple(senders)


def _request_to_keep(state: State) -> Thread | None:
    """The holder's request, if it is whole and still true, so that it can go on growing at the end."""
    hold = state.root.hold
    request = hold.request
    outdated = state.root.halt or hold.choice or hold.must_brief or state.undoing is not None
    if outdated or not request.messages or request.messages[-1].calls:
        return None
    return Thread(
        messages=tuple(request.messages),
        digest=hold.seat.digest,
        instructions=hold.instructions,
        peers=hold.peers,
        recall=request.recall,
        size=request.size,
        extra=request.extra,
        saved=None if hold.hidden else request.saved,  # the count was of a request without those tools
    )
