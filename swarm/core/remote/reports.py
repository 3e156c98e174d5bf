"""Checking what a remote peer reports against its grant and the rules, and taking it into the run.

All of it is the peer's own word. A check finds a peer that admits to more than it was allowed, and not one that hides
what it did.
"""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.contract import enforcing, evidence, facts, transcripts, work
from swarm.core.events import AnyEvent, Origin, PeerThread, RemoteFinished, RemoteStarted, Write
from swarm.core.remote_wire import PeerWrite, Report, Rule
from swarm.core.roster import RemoteCard
from swarm.core.state.state import Branch, State, Visit
from swarm.core.writes import remote_admission, unmade, writes
from swarm.core.writes.writes import News
from swarm_budgets import NOTHING, Spent
from swarm_contracts import Constraint, Fact
from swarm_contracts import constraints as rules
from swarm_contracts.blocking import ToolUse, amount, breach, can_be_approved, covers, unsourced
from swarm_contracts.lifting import Lifting, lifted_by_user, may_lift
from swarm_contracts.values import as_number

_GRANTED = ("hops", "calls", "tokens", "spend", "repeats")
_MOST = Decimal(10) ** 15  # of anything; a larger number is no usage, and could overflow a sum
_MOST_TIMES = 10_000
_NEWS = {"confirmed": News.HAPPENED, "failed": News.DID_NOT_HAPPEN, "unknown": News.NO_ANSWER}


def flaw(state: State, branch: Branch, step: RemoteStarted, report: Report) -> str | None:
    """What makes a report of the right shape impossible to believe."""
    visit = branch.hold.visit
    assert visit
    if report.number != step.number:
        return "it answers another request"
    for name in _GRANTED:
        if not _is_an_amount(getattr(report.used, name)) or getattr(report.used, name) < getattr(visit.used, name):
            return f"its use of {name} is no amount, or less than it reported before"
    if not all(map(is_sound, report.rules)):
        return "one of its constraints cannot be read"
    if len({write.key for write in report.writes}) < len(report.writes):
        return "two of its writes have one key"
    prefix = remote_admission.prefix(branch, step.agent)
    if any(not write.effect and _is_new(state, prefix, write) for write in report.writes):
        return "one of its writes has no effect"
    if not all(question.tool or question.options for question in report.questions):
        return "it waits for a decision about nothing"
    return None


def is_sound(rule: Rule) -> bool:
    constraint = rule.constraint
    return all(map(_is_an_amount, rule.counted.values())) and bool(constraint.problem or not constraint.mistake())


def _is_an_amount(number: int | Decimal) -> bool:
    return Decimal(number).is_finite() and 0 <= number < _MOST


def checked(
    state: State, branch: Branch, step: RemoteStarted, report: Report, thread: PeerThread, events: Sequence[AnyEvent]
) -> RemoteFinished:
    """The event for a report that has no flaw. The run is never charged more than it granted."""
    visit = branch.hold.visit
    assert visit
    claimed = report.used - visit.used
    used = Spent()
    breaches = []
    for name in _GRANTED:
        claim = getattr(claimed, name)
        granted = getattr(step.grant, name)
        if granted is not None and claim > granted:
            breaches.append(f"{step.agent} reports {name}={claim}, and was granted {granted}.")
            claim = granted
        used = replace(used, **{name: claim})
    lifted = tuple(lift for lift in report.lifted if _may_lift(state, branch, *lift))
    for text, quote in report.lifted:
        if (text, quote) not in lifted and rules.worded(state.constraints, text):
            breaches.append(f"{step.agent} lifted {text[:200]!r}, which it may not. The rule stays.")
    report = replace(report, lifted=lifted)
    breaches += _broken_rules(state, branch, visit, report)
    prepaid = visit.unanswered.reserved if visit.unanswered else NOTHING
    return RemoteFinished(step.step, used - prepaid, report, tuple(events), thread, tuple(breaches), branch=step.branch)


def _may_lift(state: State, branch: Branch, text: str, quote: str) -> bool:
    """A peer can only take back what it recorded itself, and needs the user's later words for that."""
    if branch.team.call or any(rule.agent != branch.hold.agent for rule in rules.worded(state.constraints, text)):
        return False
    return may_lift(state.constraints, text, quote, state.team.messages) is Lifting.ALLOWED


def _has_no_source_there(branch: Branch, rule: Constraint) -> bool:
    """A peer need not show its own tools' results, so only it can judge a value that one of them may have given."""
    card = branch.hold.seat.remote
    named = {source.partition(".")[0].rpartition("/")[2] for source in rule.source}
    return card is not None and named.isdisjoint(tool.name for tool in card.tools)


def _broken_rules(state: State, branch: Branch, visit: Visit, report: Report) -> Iterator[str]:
    peer = branch.hold.agent
    prefix = remote_admission.prefix(branch, peer)
    made = [write for write in report.writes if write.state != "failed" and _is_new(state, prefix, write)]
    for rule in rules.in_force(lifted_by_user(visit.rules, [text for text, _ in report.lifted])):
        if rule.problem or rule.awaits_value:  # the peer may have corrected it, or found its value
            continue
        if rule.agent == peer and rule.by == "intake":  # its own reading, which the user may have told it to pass over
            continue
        before = list(counted(state, rule, prefix, visit).values())
        for write in made:
            use = ToolUse(write.tool, write.effect, write.values)
            found = breach(rule, use, before)
            if not found and _has_no_source_there(branch, rule):
                found = unsourced(rule, use, partial(evidence.origin_of, state, branch))
            if found and not (can_be_approved(found) and write.tool in visit.may_have_approved()):
                yield f"{peer} broke the constraint {rule.text!r} with {write.tool}."
            if covers(rule, write.tool, write.effect):
                before.append(amount(rule, use))


def _is_new(state: State, prefix: str, write: PeerWrite) -> bool:
    known = state.writes.get(prefix + write.key)
    return known is None or known.state == "failed"


def counted(state: State, rule: Constraint, prefix: str, visit: Visit) -> dict[str, Decimal]:
    """What counts towards a rule, apart from the doubt about this very visit."""
    return {key: each for key, each in enforcing.counted(state, rule).items() if not key.startswith(prefix + visit.id)}


# Applying.


def doubt(state: State, branch: Branch, card: RemoteCard, visit: Visit) -> None:
    """The peer may have made any write that it was allowed, and so used up every total that it was lent."""
    peer = branch.hold.agent
    prefix = remote_admission.prefix(branch, peer)
    key = prefix + visit.id
    if key in state.writes:
        return
    row = Write(key, prefix, peer, peer, {}, "submitted", team=branch.team.place)
    write = writes.enter(state, row, Origin(state.start.run_id))
    writes.learn(state, write, News.NO_ANSWER)
    writes.answer_for(branch.team, write, None)
    for rule in remote_admission.counting(state, card):
        tally = enforcing.tally(state, rule)
        if (total := as_number(rule.total)) is not None:  # in a redacted trace it may be a mask
            tally[key] = total
        for number in range(min(rule.times or 0, _MOST_TIMES)):
            tally[f"{key}{enforcing.PART}{number}"] = Decimal(0)


def _dispel_doubt(state: State, key: str) -> None:
    write = state.writes.pop(key, None)
    if write is None:
        return
    state.alike[write.identity].remove(write)
    state.confirmed.pop(key, None)
    for team in (state.team, *state.teams.values()):
        team.writes.get("", {}).pop(key, None)
    for tally in state.tallies.values():
        for counted_key in [each for each in tally if each.startswith(key)]:
            del tally[counted_key]


def take_in(state: State, branch: Branch, visit: Visit, event: RemoteFinished) -> None:
    """Writes and rules hold whatever else becomes of the report."""
    report = event.report
    assert report
    prefix = remote_admission.prefix(branch, branch.hold.agent)
    _dispel_doubt(state, prefix + visit.id)
    visit.used = report.used
    visit.position = report.position
    visit.approved |= {question.tool for question in report.questions if question.tool and question.elsewhere}
    for write in report.writes:
        _enter(state, branch, prefix, write)
    unmade.left_by_peer(state, branch, report.undone)
    _record_rules(state, branch, prefix, report)
    if event.breaches:
        return
    visit.unguarded = [_marked(state, branch, fact, report) for fact in report.facts if fact.id not in visit.facts]
    visit.facts |= {fact.id for fact in report.facts}
    if not branch.team.roster.guards_results:
        add_guarded(state, branch, visit, {})
    done = tuple(work.newly_done(branch, report.done))
    work.mark_done(branch, done)
    work.add(branch, work.newly_listed(branch, report.remaining, done))


def _enter(state: State, branch: Branch, prefix: str, reported: PeerWrite) -> None:
    """The row has the peer as its agent, so that no `confirm` or `undo` of this team's is ever taken for its own."""
    is_new = _is_new(state, prefix, reported)
    key = prefix + reported.key
    write = state.writes.get(key)
    if write is None:
        row = Write(key, prefix + reported.identity, branch.hold.agent, reported.tool, {}, "submitted")
        write = writes.enter(state, replace(row, team=branch.team.place), Origin(state.start.run_id))
    elif write.state == "failed":
        writes.learn(state, write, News.SENT)
    if is_new:
        write.arguments = reported.arguments
        write.use = ToolUse(reported.tool, reported.effect, reported.values)
        enforcing.count(state, write)
    if write.state in ("submitted", "unknown"):  # it cannot take back a write that it has confirmed
        writes.learn(state, write, _NEWS[reported.state])
        write.value = reported.value
        write.withheld = branch.team.roster.guards_results
        if reported.state == "confirmed":
            unmade.made_by_peer(state, reported)
    writes.answer_for(branch.team, write, reported.effect)


def _record_rules(state: State, branch: Branch, prefix: str, report: Report) -> None:
    if report.lifted:
        enforcing.set_rules(state, lifted_by_user(state.constraints, [text for text, _ in report.lifted]))
    for given in report.rules:
        rule = replace(given.constraint, agent=branch.hold.agent, since=len(state.team.messages))
        if rule.by == "code":  # that is no code of this team's author
            rule = replace(rule, by=None)
        if rules.holds_already(state.constraints, rule):
            continue
        enforcing.set_rules(state, rules.added(state.constraints, [rule]))
        state.established += 1
        if given.counted and rule.counts_writes:
            enforcing.tally(state, rule).update({prefix + key: each for key, each in given.counted.items()})


def _marked(state: State, branch: Branch, fact: Fact, report: Report) -> Fact:
    wrote = any(write.effect == fact.effect for write in report.writes)
    return replace(facts.from_afar(fact, branch.hold.agent, state.now), effect=fact.effect if wrote else None)


def add_guarded(state: State, branch: Branch, visit: Visit, withheld: Mapping[str, str]) -> None:
    """`withheld` has the guard's reasons, by the id that a fact had at the peer."""
    for fact in visit.unguarded:
        if fact.id in withheld:
            told = prompts.RESULT_WITHHELD.format(reason=withheld[fact.id])
            fact = replace(fact, value=told, scope=None, attachments=(), failed=fact.failed or not fact.effect)
        fact = replace(fact, id=f"f{state.fact_count + 1}")
        facts.add(state, branch, fact)
        if transcripts.is_kept(branch):
            transcripts.add(branch, render.fact_line(fact), author=fact.agent)
    visit.unguarded = []
