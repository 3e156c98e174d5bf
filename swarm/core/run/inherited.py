"""What one turn leaves for the next. A field that should last is added to `Earlier`, `export` and `adopt`."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from swarm.core import limits, prompts
from swarm.core.briefing import render
from swarm.core.contract import enforcing, facts, transcripts
from swarm.core.events import Awaited, Earlier, Origin, Thread, Write
from swarm.core.state.state import Screening, State, WriteEntry
from swarm.core.writes import awaiting, unmade, writes
from swarm_contracts import Contract, Fact, Log


def export(state: State, elsewhere: Mapping[str, WriteEntry], awaited: Sequence[Awaited]) -> Earlier:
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
    request_holds = not settled and awaiting.are_the_same(awaited, state.awaited)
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
        undone=unmade.left_open(state),
        keyed=writes.lasting(state),
        senders=tuple(reversed(root.came_from[-limits.SENDERS :])),
        threads=state.threads,
        lent=state.lent,
        given_afresh=state.given_afresh,
        holder_failed=bool(root.halt and root.halt.holder_failed),
        tallies={position: tally for position, tally in enumerate(tallies) if tally},
        state=state.user_state.values,
        fact_count=state.fact_count,
        awaited=tuple(awaited),
        spoiled=dict(state.spoiled),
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
        budget_told=None if hold.warned_of_budget else request.budget_told,
    )


# Applying.


def adopt(state: State, earlier: Earlier, known: Sequence[Fact]) -> None:
    """For a new turn, and for one that catches up with later turns. Of their facts, it takes those `known`."""
    messages = earlier.contract.messages
    team = state.team
    root = state.root
    team.messages = list(messages)
    team.facts_before = list(earlier.facts_before) or [0] * len(messages)  # format 1 kept no order
    team.read = (earlier.read, 0)
    root.transcript = list(earlier.transcript)
    root.older = known
    root.facts = list(known)
    root.latest = {}
    count = earlier.fact_count or max((fact.number for fact in known), default=0)
    state.fact_count = max(state.fact_count, count)
    enforcing.take_over(state, earlier.contract.constraints, earlier.tallies)
    state.lent = earlier.lent
    state.given_afresh = earlier.given_afresh
    state.user_state.values = earlier.state
    state.awaited = earlier.awaited
    state.spoiled |= {name: max(at, state.spoiled.get(name, at)) for name, at in earlier.spoiled.items()}
    state.used_by_others = earlier.used - state.used()
    _adopt_writes(state, earlier)


def _adopt_writes(state: State, earlier: Earlier) -> None:
    """Those that have a key, and those whose outcome is unknown, or was until a person settled it."""
    # Format 1 did not say where a write was made, so this run has to answer for it.
    nowhere = Origin(state.start.run_id, state.root.payload, read={})
    for write in (*earlier.unknown, *earlier.settled):
        if write.key not in state.writes:
            writes.enter(state, write, earlier.origins.get(write.key, nowhere))
    writes.remember(state, earlier.keyed)
    for write in earlier.settled:
        _tell_of(state, write)


def _tell_of(state: State, settled: Write) -> None:
    """The agents last heard that this write was unknown."""
    card = state.roster.within(settled.team).card(settled.agent, settled.tool)
    happened = settled.state == "confirmed"
    state.writes[settled.key].value = prompts.WAS_CONFIRMED if happened else prompts.NOT_WRITTEN
    fact = Fact(
        id=f"f{state.fact_count + 1}",
        name=settled.tool,
        value=state.writes[settled.key].value,
        kind="observed",
        agent=settled.team[0] if settled.team else settled.agent,
        at=state.now,
        scope={} if settled.team else settled.arguments,  # a nested team's calls are its own affair
        effect=card.effect,
        failed=not happened,
        private=card.private,
    )
    facts.add(state, state.root, fact)
    transcripts.add(state.root, render.fact_line(fact), author=fact.agent, private=fact.private)
