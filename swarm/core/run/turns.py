"""A run as one turn of a conversation: what it takes over, how it is taken up again, and how it ends."""

from swarm.core import calls, prompts
from swarm.core.briefing import render, requests
from swarm.core.contract import constraints, enforcing, facts, transcripts, work
from swarm.core.control import outcomes, screening
from swarm.core.events import ROOT, Earlier, Ended, Resumed, RunStarted, Sender, Thread
from swarm.core.formats import began
from swarm.core.model import wrap_up
from swarm.core.remote import serving
from swarm.core.roster import Roster
from swarm.core.run import inherited
from swarm.core.state.state import Branch, GrowingRequest, State, TeamState
from swarm.core.state.user_state import UserState
from swarm.core.steps import spending
from swarm.core.writes import approvals, remote_admission, unmade
from swarm_budgets import Cap, Ledger
from swarm_budgets.limits import lowest
from swarm_contracts import Said
from swarm_contracts.lifting import lifted_by_caller


def begin(event: RunStarted) -> State:
    """The state of a run that has just started."""
    roster = event.roster
    earlier = event.earlier
    agent = roster.entry
    stays = earlier is not None and not roster.restart and earlier.contract.owner in roster.seats
    if earlier and remote_admission.left_in_doubt(earlier):
        stays = False
    senders: list[Sender] = []
    if earlier and stays:
        agent = earlier.contract.owner
        senders = list(reversed(earlier.senders))
    if earlier and earlier.holder_failed and roster.recover:
        stays = False
        agent = senders[-1].agent if senders and senders[-1].agent in roster.seats else roster.entry
    ledger = Ledger(event.budget, spend_is_default=event.spend_is_default)
    team = new_team(roster, (ledger,), ROOT, agent)
    root = team.root
    state = State(
        event, team, root, roster, ledger, event.at, {ROOT: root}, UserState(event.state), began(event.format)
    )
    state.draw_on(event.allowances, event.allowances_at)
    if earlier:
        _follow(state, earlier)
        enforcing.set_rules(state, lifted_by_caller(state.constraints, event.lifted))
    if event.conversation_budget:
        keep_within_conversation(state)
    root.came_from = senders
    if senders and not stays:
        root.payload = senders.pop().payload
    elif earlier and earlier.holder_failed and roster.recover:
        root.payload = None
    constraints.record_the_teams(state)
    if earlier:
        unmade.inherit(state, earlier.undone)
    if event.constraints or event.afresh:
        constraints.record_callers(state, event.constraints, afresh=event.afresh)
    receive(state, team, event.said, earlier)
    if event.assignment:
        serving.assigned(state, event.assignment)
    elif earlier and earlier.thread and stays:
        _go_on_with(state, earlier, earlier.thread)
    return state


def new_team(roster: Roster, ledgers: tuple[Ledger, ...], branch: str, agent: str) -> TeamState:
    team = TeamState(roster, ledgers, path=[agent])
    team.caps = {name: Ledger(seat.cap) for name, seat in roster.seats.items() if seat.cap}
    team.root = Branch(branch, team, team.give_control(agent), visits={agent: 1})
    return team


def receive(state: State, team: TeamState, said: Said, earlier: Earlier | None = None) -> None:
    """Give a team the message that it is to work on."""
    _say(state, team, said)
    if earlier:
        screening.begin(team, earlier.unguarded, earlier.unread, earlier.raised)
    else:
        screening.begin(team, (), ())
    if team.roster.wrap_up:
        wrap_up.set_aside(state, team)


def keep_within_conversation(state: State) -> None:
    """Lower the run's limits. Where the conversation has one in dollars, that is no default."""
    ledger = state.ledger
    ledger.cap = budget_within(state, ledger.cap)
    if (whole := state.standing().conversation_budget) and whole.spend is not None:
        ledger.spend_is_default = False


def budget_within(state: State, budget: Cap) -> Cap:
    """The turn's budget, lowered to what its conversation has left."""
    limits = state.standing().conversation_budget
    if limits is None:
        return budget
    return lowest([budget, Ledger.after(state.used_by_others, limits).left()])


def _follow(state: State, earlier: Earlier) -> None:
    """A new turn also goes on with the work and the place of the last."""
    contract = earlier.contract
    root = state.root
    work.begin_with(root, contract.remaining, earlier.owed)
    root.payload = contract.payload
    root.builds_on = contract.version
    root.version = state.versions = contract.version + 1
    state.threads = dict(earlier.threads)
    root.inherited = len(contract.facts)
    inherited.adopt(state, earlier, facts.marked(state.roster, contract.facts[:]))
    state.user_state.values = earlier.state | state.start.state


def _go_on_with(state: State, earlier: Earlier, kept: Thread) -> None:
    """Let the holder's request grow by the new message, unless something in its prefix has changed."""
    hold = state.root.hold
    said = state.start.said
    if (
        hold.by_code
        or (kept.digest, kept.peers) != (hold.seat.digest, hold.seat.peers)
        or state.constraints != earlier.contract.constraints
        or len(render.said_line(said).encode()) > render.largest(state.team)
    ):
        return
    hold.take(GrowingRequest(list(kept.messages), kept.recall, kept.size, kept.extra, kept.saved), kept.peers)
    hold.request.budget_told = kept.budget_told
    hold.instructions = kept.instructions
    requests.add_turn(state, said)


def resumed(state: State, event: Resumed) -> None:
    state.lost = list(state.open)
    state.overtaken = event.overtaken
    state.followed |= event.followed
    if state.ended and state.ended.paused:
        state.ended = None
    constraints.record_callers(state, event.constraints, afresh=event.afresh)
    if event.roster:
        state.lines = {}
        for team in (state.team, *state.calling.values()):
            if (roster := event.roster.within(team.place)).seats:
                team.roster = roster
        state.roster = state.team.roster
        for branch in state.live.values():
            branch.chronicles = {}
        constraints.record_the_teams(state)
    for branch in state.live.values():
        hold = branch.hold
        spending.forget_shortages(branch)
        for slot in hold.batch.tools if hold.batch else ():
            slot.refreshed = ()  # time has passed
            if not (slot.busy or slot.write) and branch.team.roster.card(hold.agent, slot.call.name).volatile:
                slot.check = slot.checked = None
        approvals.time_has_passed(branch)
        hold.take_seat(branch.team.roster.seats.get(hold.agent, hold.seat))


def ended(state: State, event: Ended) -> None:
    work.mark_done(state.root, event.done)
    state.ended = event
    if event.paused:
        state.lapsed = state.start.assignment is not None
        return
    if state.closed is None:
        _close(state, event)
    state.closed = event
    state.named_doubts |= event.doubts or outcomes.doubts(state.doubted())  # earlier releases recorded only the gaps


def _close(state: State, event: Ended) -> None:
    """Leave the conversation ready for its next turn."""
    root = state.root
    team = state.team
    wrap_up.release(state, team)
    if root.hold.batch and root.batch.endings and not root.halt:
        ending, *others = root.batch.endings
        if any(slot.call.id for slot in root.batch.slots):  # a provider wants a result for every call in the request
            calls.resolve(root, ending, "ok", prompts.PASSED_ON)
            for slot in others:
                calls.resolve(root, slot, "ok", prompts.NOT_RUN)
    if state.held:  # its own request does not show what the runtime has asked the user
        root.hold.outdate()
    if team.refused_input:  # the message is left out, so the answer to it is too
        return
    _say(state, team, Said(event.answer, event.agent, about=event.about, held=event.held))


def _say(state: State, team: TeamState, said: Said) -> None:
    team.messages.append(said)
    team.facts_before.append(state.fact_count)
    if transcripts.is_kept(team.root):
        transcripts.add(team.root, render.said_line(said))
