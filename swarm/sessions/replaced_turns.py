"""A turn that takes the place of earlier ones, as when a user edits a message or asks for another answer.

Their words are taken back, and their deeds cannot be. So the new turn starts from the messages that came before them,
but keeps their rules, tool results, `ctx.state` and spending, and a call that they made is not made again.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from swarm.core import prompts, views
from swarm.core.events import Earlier, Event, Origin, RunStarted, ToolFinished, ToolStarted, Write
from swarm.core.loop import apply, begin
from swarm_contracts import Contract, Log, Said


def without(latest: Earlier, turns: Sequence[Sequence[Event]], said: Said) -> Earlier:
    """What `latest` is without the words of these turns, which are its last. `said` is the new message."""
    first = turns[0][0]
    assert isinstance(first, RunStarted)
    before = first.earlier or Earlier(latest.conversation, Contract(owner=first.roster.entry))
    is_again = first.said == said
    made = [list(_made(events)) for events in turns]
    calls = [each for turn in made for each in turn]
    origins = {write.key: before.origins[write.key] for write in before.taken_back}
    results = [fact for fact in latest.contract.facts if fact.number > before.fact_count and fact.observed]
    lines = [(fact.agent, fact.private, views.fact_line(fact)) for fact in results] if latest.transcript else []
    facts = Log([*before.contract.facts[:], *results])
    earlier = replace(
        latest,
        contract=replace(before.contract, facts=facts, version=latest.contract.version),
        thread=None,
        owed=before.owed,
        transcript=(*before.transcript, *lines),
        unguarded=before.unguarded,
        unread=before.unread,
        raised=before.raised,
        read=before.read,
        facts_before=before.facts_before,
        senders=before.senders,
        holder_failed=before.holder_failed,
        origins=origins | {write.key: origin for write, origin in calls} | latest.origins,
        taken_back=(*before.taken_back, *(write for write, _ in calls)),
        same_request=(*before.same_request, *(write.key for write, _ in made[0])) if is_again else (),
    )
    # The message that stated a rule cannot be the one that lifts it.
    return _with_rules(earlier, latest, since=len(before.contract.messages) + is_again)


def _with_rules(earlier: Earlier, latest: Earlier, since: int) -> Earlier:
    """A rule that those turns stated stays, and one of the user's that they lifted comes back."""
    rules = [replace(rule, since=min(rule.since, since)) for rule in latest.contract.constraints]
    standing = {rule.text for rule in rules}
    rules += [rule for rule in earlier.contract.constraints if rule.agent and rule.text not in standing]
    return replace(earlier, contract=replace(earlier.contract, constraints=tuple(rules)))


def _made(events: Sequence[Event]) -> Iterator[tuple[Write, Origin]]:
    """The writes of a run that stand, and its calls of tools that may write and do not say."""
    assert isinstance(events[0], RunStarted)
    state = begin(events[0])
    run_id = state.start.run_id
    for event in events[1:]:
        step = state.open.get(event.step) if isinstance(event, ToolFinished) and event.outcome == "ok" else None
        if isinstance(step, ToolStarted) and step.mode == "run":
            team = state.live[step.branch].team
            if state.roster.is_undeclared(team.roster.card(step.agent, step.tool)):
                key = f"{run_id}:{step.step}"
                call = (step.agent, step.tool, step.arguments)
                yield Write(key, key, *call, "confirmed", prompts.MADE_BEFORE, team.place), Origin(run_id)
        apply(state, event)
    for write in state.writes.values():
        if state.made(write) and write.stands():
            yield views.write_in_brief(write), replace(write.origin, keyed=False)  # so it is not handed on for ever
