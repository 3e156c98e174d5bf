"""A write that a model composed without the result that it needs.

It asks for the look-up in the same reply, or not at all, and then invents the amount or acts on what it expects.
So the write is sent back, to be asked for again once the model has read the result.
"""

from swarm.core import prompts
from swarm.core.contract import facts
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import Branch, State
from swarm_contracts.compact import compact, unpacked
from swarm_contracts.facts import reading_of, share_a_subject
from swarm_contracts.sources import mentions
from swarm_contracts.values import as_number


def unseen(branch: Branch, write: ToolSlot) -> ToolSlot | None:
    """A look-up in the same reply whose result the model could not know when it composed the write."""
    if branch.is_codes(write.index) or len(branch.batch.slots) == 1:
        return None
    tools = branch.hold.seat.tools
    for slot in branch.batch.slots:
        if not isinstance(slot, ToolSlot) or slot.call.name not in tools or tools[slot.call.name].effect:
            continue
        if share_a_subject(slot.arguments, write.arguments) and _may_bring_news(branch, slot, write):
            return slot
    return None


def _may_bring_news(branch: Branch, slot: ToolSlot, write: ToolSlot) -> bool:
    """Reading again after the write, or reading the same as before, shows that the model knew the result."""
    if slot.result:
        return slot.is_news
    if slot.index < write.index:
        return True
    known = facts.latest(branch, slot.call.name, reading_of(slot.call.name, slot.arguments), slot.arguments)
    return known is None or not branch.hold.may_see(known.agent, known.private)


def guess(state: State, branch: Branch, write: ToolSlot) -> str | None:
    """What to tell a model that has looked nothing up, and gives a number that it was not shown.

    One that insists may have worked the number out. One that went to look for it, and got nothing, has not.
    The advice leaves the number out, or the model would have been shown it.
    """
    hold = branch.hold
    if (hold.wrote_early and not hold.looked_in_vain) or branch.is_codes(write.index) or hold.model.scripted:
        return None
    look_ups = hold.look_ups()
    if not look_ups or any(
        fact.observed and not fact.failed and fact.name in look_ups for fact in reversed(branch.facts)
    ):
        return None
    bounds = {as_number(bound) for rule in state.constraints for bound in (rule.min, rule.max, rule.total)}
    for name, sent in write.arguments.items():
        is_converted = isinstance(sent, str) and not state.roster.old.lets_text_pass_for_numbers
        value = write.values.get(name) if is_converted else sent
        if type(value) not in (int, float) or value in (0, 1):
            continue
        if as_number(value) in bounds or not _was_shown(state, branch, value):  # a limit is no amount
            return prompts.GUESSED.format(argument=name, tools=" or ".join(look_ups), tool=write.call.name)
    return None


def _was_shown(state: State, branch: Branch, number: object) -> bool:
    """A briefing has numbers of the runtime's own, such as the hops that are left. Only the contract's count."""
    roles = {message.role for message in branch.hold.request.messages if mentions(message.text, number)}
    if "tool" in roles:
        return True
    if "user" not in roles:
        return False
    if branch.team.roster.carry != "contract" or state.roster.old.lets_a_briefing_vouch_for_numbers:
        return True  # a transcript or a summary has no such numbers, and more than the contract
    given = state.contract(branch)
    texts = [said.text for said in given.messages] + [rule.text for rule in given.constraints]
    texts += (given.reason, given.task or "", *given.remaining, *given.done, *given.done_when)
    values = [given.payload, *(part for fact in given.facts for part in (fact.name, fact.scope, fact.value))]
    return any(mentions(text, number) for text in (*texts, *(compact(unpacked(value)) for value in values)))
