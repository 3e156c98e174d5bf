"""Accepting an answer or a question for the user, or sending it back."""

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.briefing.partial_answer import compose
from swarm.core.calls import answer, answer_again, can_be_reminded
from swarm.core.contract import consent
from swarm.core.control import outcomes, recovery, transfers
from swarm.core.events import Event
from swarm.core.state.batch import AnswerSlot
from swarm.core.state.builtin_calls import Finish, listed
from swarm.core.state.state import Branch, State
from swarm.core.steps import steps
from swarm_contracts import Status


def plan(state: State, branch: Branch, slot: AnswerSlot) -> Event | None:
    hold = branch.hold
    wish = claim(branch, slot)
    status = Status(wish.status)
    text = wish.answer
    output = wish.output
    if status is Status.completed and not hold.seat.can_finish:
        return answer(branch, slot, "refused", prompts.MUST_TRANSFER.format(peers=prompts.names(hold.peers)))
    if not text.strip() and output is None:
        if status in (Status.completed, Status.waiting):
            return answer(branch, slot, "invalid", prompts.NO_ANSWER)
        text = compose(branch)
    if _was_written_too_early(branch):
        return answer_again(state, branch, slot, "sent_back", prompts.READ_RESULTS)
    closes_work = not slot.is_plain or state.roster.old.closes_work_by_plain_text
    if not closes_work and _should_remind(branch):
        told = prompts.WORK_IS_OPEN.format(remaining=" ".join(render.open_work(branch)))
        return answer(branch, slot, "reminded", told)
    if status is Status.failed and (back := recovery.hand_back(branch, " ".join((text, *listed(wish.gaps))))):
        return replace(back, owed=transfers.not_taken(branch, slot, back.to))
    if hold.seat.typed or (branch.parent is None and branch.team.roster.checks_answer):
        if slot.check is None:
            return steps.run_code(state, branch, "answer", slot.index)
        if slot.check.verdict != "ok":
            return answer_again(state, branch, slot, "sent_back", slot.check.reason, gaps=tuple(slot.check.value))
        output = slot.check.value
    gaps = (*listed(wish.gaps), *transfers.not_taken(branch, slot, None))
    ended = outcomes.conclude(state, branch, status, text, output=output, gaps=gaps, closes_work=closes_work)
    if wish.about and (hold.by_code or slot.wish.relay or branch.is_codes(slot.index)):  # a model could ask anything
        ended = replace(ended, about=tuple(listed(wish.about)))
    if branch is state.root:
        return consent.asking(state, ended)
    return ended


def _should_remind(branch: Branch) -> bool:
    """Once, so that a good run is not partial for want of a formality."""
    hold = branch.hold
    if hold.reminded or hold.by_code or hold.model.fixed or all(work in branch.owed for work in branch.remaining):
        return False
    return can_be_reminded(branch)


def _was_written_too_early(branch: Branch) -> bool:
    """The answer stands beside a call that failed or a delegation, so it cannot know their results."""
    batch = branch.batch
    if batch.fan and any(slot.forks for slot in batch.fan.slots):
        return True
    return any(slot.result and not slot.result.ok for slot in batch.slots)


def claim(branch: Branch, slot: AnswerSlot) -> Finish:
    """What the call says, with the delegates' answers filled in if it relays them."""
    wish = slot.wish
    relayed = branch.hold.returned
    if not (wish.relay and relayed):
        return wish
    status = wish.status
    if any(outcome.status is Status.waiting for outcome in relayed):
        status = "waiting"
    output = relayed[-1].output if wish.output is None else wish.output
    about = [text for outcome in relayed for text in outcome.about]
    return Finish("\n\n".join(outcome.answer for outcome in relayed), output, status, wish.gaps, about=about)
