"""A model that asks for a look-up and a write in one reply has composed the write without the result.

It then invents the amount, or acts on what it expects to find. So the write is sent back, to be asked for again once
the model has read the result.
"""

from swarm.core.contract import facts
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import Branch
from swarm_contracts.facts import reading_of, share_a_subject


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
