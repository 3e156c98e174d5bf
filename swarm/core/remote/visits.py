"""A remote peer holds control. Each exchange with it is one step, whose reservation is the peer's grant.

    (the peer gets control) -> exchange -> its report becomes a call of `finish`, `ask` or `transfer`
                                ^    |
                                +----+  it waits for decisions, or the step was interrupted

An exchange that was interrupted is charged its whole grant, and is then sent again under the same id, which the peer
knows for the same run. Its report puts the charge right. reports.py checks and takes in what a report says.
"""

from hashlib import sha256

from msgspec.structs import replace

from swarm.core import calls, limits
from swarm.core.control import intake, recovery, replies, transfers
from swarm.core.events import (
    ApprovalAsked,
    CodeFinished,
    CodeStarted,
    Event,
    PeerThread,
    Pending,
    RemoteFinished,
    RemoteStarted,
)
from swarm.core.messages import Call
from swarm.core.remote import grants, reports
from swarm.core.remote_wire import Question, Report
from swarm.core.roster import RemoteCard
from swarm.core.state.batch import Decision
from swarm.core.state.state import Branch, Failure, State, Visit
from swarm.core.steps import spending, steps
from swarm.core.writes import approvals, remote_admission
from swarm_budgets import NOTHING, Cap, Spent
from swarm_budgets.money import ZERO
from swarm_contracts import Status


def plan(state: State, branch: Branch, card: RemoteCard) -> Event | None:
    hold = branch.hold
    visit = hold.visit
    is_to_be_sent = visit is None or (not visit.unanswered and (visit.rulings or visit.due))
    if is_to_be_sent and (inquiry := intake.before_peer(state, branch, hold.agent)):
        return intake.plan(state, branch, inquiry)
    if visit is None:
        if reason := _obstacle(state, branch, card):
            return recovery.give_up(branch, Failure(Status.failed, reason, of_holder=True))
        return _exchange(state, branch, card, _new_id(state), 1)
    if not card.contract:  # it would take the message for a new one, and act on it under no rules
        return recovery.give_up(branch, Failure(Status.failed, f"{hold.agent} no longer takes a contract."))
    if visit.unguarded:
        return steps.run_code(state, branch, "report")
    if visit.unanswered:  # the run's budget has paid for its grant already
        return replace(visit.unanswered, step=state.steps + 1, reserved=NOTHING, again=True, at=0.0, idle=0.0)
    if question := _unasked(visit):
        return ApprovalAsked(_pending(state, branch, question), branch=branch.id)
    if visit.rulings or visit.due:
        return _exchange(state, branch, card, visit.id, visit.number + 1)
    return None


def _obstacle(state: State, branch: Branch, card: RemoteCard) -> str | None:
    hold = branch.hold
    if hold.code_steps >= limits.PEER_VISITS:
        return f"{hold.agent} sent {hold.code_steps} replies in a row that could not be accepted."
    sent_back = [notice.text for notice in branch.notices if not notice.ok]
    if hold.code_steps and sent_back and card.can_write and not card.contract:
        return (
            f"{hold.agent} is not asked again, since it could repeat a write. Its reply was sent back: {sent_back[0]}"
        )
    if state.start.assignment and state.start.assignment.depth >= limits.PEER_DEPTH:
        return f"{hold.agent} was not called: remote calls may nest {limits.PEER_DEPTH} deep."
    return remote_admission.refusal(state, branch, hold.agent)


def _new_id(state: State) -> str:
    """Two programs may choose the same id for their runs, but hardly at the same moment."""
    start = state.start
    return sha256(f"{start.run_id}\0{start.at!r}\0{state.steps + 1}".encode()).hexdigest()[:32]


def _exchange(state: State, branch: Branch, card: RemoteCard, id_: str, number: int) -> Event | None:
    if remote_admission.keeps_peer_waiting(state, branch, card):
        return None
    step = RemoteStarted(state.steps + 1, branch.hold.agent, id_, Cap(), NOTHING, number, branch=branch.id)
    if not card.contract:
        cost = Spent(calls=1, spend=card.cost or ZERO)
        if short := spending.shortfall(branch, cost):
            return spending.out_of(state, branch, short)
        return replace(step, reserved=cost)
    short = spending.exhausted(branch)
    if short and state.open:  # a step in flight may give something back
        return None
    if short and isinstance(short.ledger, spending.Remainder):
        return spending.out_of(state, branch, short)
    step = replace(step, grant=grants.grant(state, branch))
    return replace(step, reserved=step.granted)


def _unasked(visit: Visit) -> Question | None:
    return next((question for question in visit.questions if question.id not in visit.asked), None)


def _pending(state: State, branch: Branch, question: Question) -> Pending:
    return Pending(
        id=approvals.next_id(state),
        agent=branch.hold.agent,
        tool=question.tool,
        arguments=question.arguments,
        options=question.options,
        expires_at=question.expires_at,
        constraints=question.constraints,
        derived=question.derived,
        team=branch.team.place,
        elsewhere=question.elsewhere,
    )


# Applying.


def started(state: State, branch: Branch, step: RemoteStarted) -> None:
    hold = branch.hold
    spending.charge(branch, step.reserved)
    if hold.visit is None:
        # The run's own branch keeps one conversation with each peer. Any other begins one for each visit.
        threads = state.threads if branch is state.root else {}
        hold.visit = Visit(step.id, threads.get(hold.agent, PeerThread()))
        hold.peers = transfers.peers_on_offer(branch)
    hold.visit.at_work = True
    if not step.again:
        hold.visit.rules = state.rules_for(branch)


def asked(visit: Visit, decision: Decision) -> None:
    question = _unasked(visit)
    assert question
    visit.asked[question.id] = decision


def resumed(state: State) -> None:
    """A decision may have been made at the peer's server meanwhile, or have expired."""
    state.forsaken = []
    for branch in state.live.values():
        if visit := branch.hold.visit:
            visit.due = visit.due or bool(visit.questions)


def halted(state: State, branch: Branch) -> None:
    """Nobody will make the decisions that its peer waits for."""
    visit = branch.hold.visit
    if visit is None or visit.given_up:
        return
    visit.given_up = True
    if visit.questions and not visit.at_work:
        state.forsaken.append(((*branch.team.place, branch.hold.agent), visit.id))


def finished(state: State, branch: Branch, step: RemoteStarted, event: RemoteFinished) -> None:
    hold = branch.hold
    visit = hold.visit
    assert visit
    spending.settle(branch, step.reserved, event.charged)
    for share in branch.shares:
        share.charge(event.charged)
    visit.at_work = False
    if event.declined:
        spending.heed(branch, event.declined)
    if event.report:
        _reported(state, branch, visit, step, event)
    elif event.declined and step.again:  # the peer may have the grant already, so a smaller one cannot be offered
        limit = event.declined.limit
        reason = f"Stopped at {event.declined.allowance.describe(limit)}."
        branch.fail(Status.partial, reason, stopped_by=limit)
    elif event.sent or step.again:
        _unanswered(state, branch, visit, step, event)
    else:
        if step.number == 1:
            hold.visit = None
        if not event.interrupted:
            halted(state, branch)
            branch.fail(Status.failed, f"{step.agent} was not reached: {event.error}", of_holder=True)


def _unanswered(state: State, branch: Branch, visit: Visit, step: RemoteStarted, event: RemoteFinished) -> None:
    card = branch.hold.seat.remote
    assert card
    if card.can_write:
        reports.doubt(state, branch, card, visit)
    if card.contract:
        visit.unanswered = visit.unanswered or step
    else:  # a plain agent would take the same message for a new task
        branch.hold.visit = None
    if event.interrupted and (card.contract or not card.can_write):
        visit.at_work = not branch.halt
    else:
        branch.fail(Status.failed, f"{step.agent} gave no report: {event.error}", of_holder=True)
        visit.given_up = True
        if branch is state.root:  # a run that was left there could hold up the next visit's writes
            state.threads.pop(step.agent, None)


def _reported(state: State, branch: Branch, visit: Visit, step: RemoteStarted, event: RemoteFinished) -> None:
    report = event.report
    assert report
    reports.take_in(state, branch, visit, event)
    if branch is state.root:
        state.threads[step.agent] = event.thread
    visit.number = step.number
    visit.unanswered = None
    visit.report = report
    visit.breaches = event.breaches
    if event.breaches:
        state.breaches[remote_admission.prefix(branch, step.agent)] = event.breaches
    if report.paused:
        visit.given_up = False
    visit.questions = () if event.breaches else report.questions
    still_open = {question.id for question in visit.questions if question.id not in visit.rulings}
    visit.approved = visit.may_have_approved()
    visit.asked = {id_: decision for id_, decision in visit.asked.items() if id_ in still_open}
    visit.due = False
    if not visit.unguarded:
        _conclude(branch, visit)


def guarded(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    """The result guard has seen the report's facts, and gives the reason for each that it withholds."""
    visit = branch.hold.visit
    assert visit
    reports.add_guarded(state, branch, visit, event.value)
    _conclude(branch, visit)


def _conclude(branch: Branch, visit: Visit) -> None:
    """Unless the peer waits, the visit is over. Its outcome passes the same checks as any agent's reply."""
    hold = branch.hold
    report = visit.report
    assert report
    if visit.questions:
        return
    hold.code_steps += 1
    if report.paused and not visit.breaches and hold.code_steps < limits.PEER_VISITS:
        visit.due = True
        return
    hold.visit = None
    calls.were_read(branch)
    if visit.breaches:
        branch.fail(Status.failed, visit.breaches[0])  # no other agent may carry on as if all is well
    elif report.status == "cancelled":
        if not visit.given_up:  # or else this run cancelled it, and a retry begins another visit
            branch.fail(Status.failed, f"{hold.agent} was cancelled at its server.", of_holder=True)
    elif report.stopped_by:
        reason = f"{hold.agent}: {next(iter(report.gaps), 'Stopped at a limit.')}"
        branch.fail(Status.partial, reason, stopped_by=report.stopped_by)
    else:
        replies.begin_batch(branch, [_move(report)])


def _move(report: Report) -> Call:
    if report.to:
        return Call("transfer", {"to": report.to, "reason": report.answer, "payload": report.payload})
    given = {"answer": report.answer, "output": report.output, "status": report.status}
    return Call("finish", given | {"gaps": list(report.gaps), "about": list(report.about)})
