"""The other end: a run that is a remote peer of somebody else's run.

It is a turn of an ordinary conversation, which keeps its own facts, holder and unknown writes. But the messages, the
work and the rules are the caller's, and replace those of the turn before. A grant lasts for one exchange: a run that
has paused or was interrupted goes on only when the caller sends new terms.
"""

from collections.abc import Collection

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.contract import enforcing, facts, rule_lines, transcripts, work
from swarm.core.control import screening
from swarm.core.events import Origin, Resumed, Write
from swarm.core.model import wrap_up
from swarm.core.remote_wire import Assignment, PeerWrite, Terms
from swarm.core.state.state import State
from swarm.core.writes import awaiting, writes
from swarm.core.writes.writes import News
from swarm_budgets import Cap
from swarm_budgets.limits import LIMITS, lowest
from swarm_contracts import Constraint, Fact
from swarm_contracts import constraints as rules
from swarm_contracts.sources import USER

CALLER = "the caller"  # the agent of all that came with an assignment


def recorded(state: State, lifted: Collection[str]) -> list[Constraint]:
    """The rules that this run has added. The caller lifts by words, so those that share a lifted one's go again."""
    lent = [replace(rule, since=0) for rule in state.lent if rule.text not in lifted]
    return [rule for rule in state.constraints if rule.agent and replace(rule, since=0) not in lent]


# Applying.


def assigned(state: State, given: Assignment) -> None:
    """The run has begun as any turn does. Put the caller's contract in the place of its own."""
    team = state.team
    root = state.root
    earlier = state.start.earlier
    state.own_budget = state.ledger.cap
    wrap_up.release(state, team)  # the caller words a partial answer itself
    team.wrap_up = None
    agent = root.hold.agent
    if not (given.continues and earlier):
        agent = team.roster.entry
        root.payload = given.payload
        root.came_from = []
    root.hold = team.give_control(agent)
    root.visits = {agent: 1}
    team.path = [agent]
    team.exits = given.exits
    root.sender = given.sender or (CALLER if given.reason or given.task else None)
    root.reason = given.reason
    root.task = given.task
    work.begin_with(root, given.remaining, {})
    root.done = list(given.done)
    _take_messages(state, given)
    _take_facts(state, given)
    _renew(state, given.terms)
    if transcripts.is_kept(root):
        _transcribe(state)


def _take_messages(state: State, given: Assignment) -> None:
    """Each of the user's messages passes this team's input guard and intake, unless it has in an earlier turn."""
    team = state.team
    left_over = team.screening.unguarded + team.screening.unread if team.screening else []
    passed = {said.text for n, said in enumerate(team.messages[:-1]) if said.agent is None and n not in left_over}
    holder = state.root.hold.agent
    read = {said.text for said in team.messages[: team.read[0]]}
    held = {said.text: said.held for said in team.messages}
    before = [replace(said, attachments=(), held=held.get(said.text, ())) for said in given.messages[:-1]]
    team.messages = [replace(said, agent=holder) if said.agent == given.name else said for said in before]
    new = [n for n, said in enumerate(team.messages) if said.agent is None and said.text not in passed]
    unread = (n for n, said in enumerate(team.messages) if said.agent is None and said.text not in read)
    team.read = (next(unread, len(team.messages)), 0)
    team.messages.append(state.start.said)
    screening.begin(team, new, new)


def _take_facts(state: State, given: Assignment) -> None:
    root = state.root
    root.facts = [fact for fact in root.facts if fact.agent != CALLER]
    root.older = root.facts[:]
    for fact in given.facts[: given.older]:
        _add(state, given, fact)
    state.team.facts_before = [0] * (len(state.team.messages) - 1) + [state.fact_count]
    for fact in given.facts[given.older :]:
        _add(state, given, fact)
    root.inherited = len(root.facts)


def _add(state: State, given: Assignment, fact: Fact) -> None:
    if fact.agent == given.name and state.start.earlier:  # the conversation has the original
        return
    marked = facts.from_afar(fact, CALLER, state.now)
    if fact.observed:  # "the caller/get_order" would need quotes
        marked = replace(marked, name=prompts.AT_PEER.format(peer="caller", tool=fact.name))
    facts.add(state, state.root, replace(marked, id=f"f{state.fact_count + 1}"))


def _transcribe(state: State) -> None:
    root = state.root
    root.transcript = []
    for said in state.team.messages:
        transcripts.add(root, render.said_line(said))
    for fact in root.facts:
        transcripts.add(root, render.fact_line(fact), author=fact.agent, private=fact.private)
    for rule in state.constraints:
        transcripts.add(root, rule_lines.line(rule))


def resumed(state: State, event: Resumed) -> None:
    """After a crash, the caller may have given the run up long ago. So it does nothing more until it is asked to."""
    if event.terms:
        _renew(state, event.terms)
    else:
        state.lapsed = True


def _renew(state: State, terms: Terms) -> None:
    """Begin an exchange."""
    state.exchange = terms.number
    state.lapsed = False
    used = state.used()
    granted = {name: getattr(terms.grant, name) for name in LIMITS}
    if terms.grant.spend is None:
        granted["spend"] = terms.priced_spend
        state.ledger.spend_is_default |= state.own_budget.spend is None
    else:
        state.ledger.spend_is_default = False
    in_all = {name: getattr(used, name) + limit for name, limit in granted.items() if limit is not None}
    state.ledger.cap = lowest([state.own_budget, Cap(**in_all)])
    for write in terms.writes:
        _know_of(state, write)
    awaiting.told(state, terms.held, CALLER)
    _take_rules(state, terms)


def _take_rules(state: State, terms: Terms) -> None:
    """The application's own rules stay. Those that agents recorded went to the caller, and come back if they hold."""
    own = tuple(rule for rule in state.constraints if rule.agent is None and rule not in state.lent)
    own = rules.added(own, state.start.constraints)
    lent = {}
    for given in terms.rules:
        rule = given.constraint
        lent[replace(rule, agent=rule.agent and CALLER, source=_also_the_callers(rule))] = given.counted
    enforcing.set_rules(state, (*own, *(rule for rule in lent if rule not in own)))
    state.lent = tuple(rule for rule in lent if rule not in own)
    for rule, counted in lent.items():
        if not rule.counts_writes:
            continue
        tally = enforcing.tally(state, rule)
        if rule not in own:  # a caller cannot start the application's count again
            tally.clear()
        tally.update(counted | tally)


def _also_the_callers(rule: Constraint) -> tuple[str, ...]:
    """The caller's rule may name the caller's tools, whose results have other names here."""
    theirs = (prompts.AT_PEER.format(peer="caller", tool=source) for source in rule.source if source != USER)
    return (*rule.source, *theirs)


def _know_of(state: State, given: PeerWrite) -> None:
    """A write from another visit. Its row names no agent, so nothing here is ever run on the caller's word."""
    write = state.writes.get(given.key)
    if write is None and given.state != "failed":  # a failed one would take its amount off this team's own totals
        row = Write(given.key, given.identity, "", given.tool, given.arguments, given.state, prompts.MADE_BEFORE)
        writes.enter(state, row, Origin("", state.root.payload, state.root.task))
    elif write and write.state == "unknown" and given.state != "unknown" and not state.made(write):  # since settled
        writes.learn(state, write, News.HAPPENED if given.state == "confirmed" else News.DID_NOT_HAPPEN)
        write.value = prompts.WAS_CONFIRMED
