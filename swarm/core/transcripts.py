"""The transcript of a branch, which is only kept for carry policies other than the contract."""

from collections.abc import Sequence

from msgspec import json

from swarm.core import prompts
from swarm.core.arguments import BUILTINS
from swarm.core.batch import Slot
from swarm.core.messages import Reply
from swarm.core.state import Branch, Line
from swarm_contracts.compact import quoted, unpacked, word


def is_kept(branch: Branch) -> bool:
    return branch.team.roster.carry != "contract"


def visible(branch: Branch, lines: Sequence[Line]) -> list[str]:
    """The lines that the holder may see."""
    return [text for author, private, text in lines if branch.hold.may_see(author, private)]


def add(branch: Branch, text: str, *, author: str | None = None, private: bool = False) -> None:
    """A line without an author is for everyone."""
    if is_kept(branch):
        branch.transcript.append((author, private, text))


def add_reply(branch: Branch, reply: Reply) -> None:
    agent = branch.hold.agent
    if reply.text and reply.calls:  # an answer is transcribed when it is accepted
        add(branch, prompts.AGENT.format(agent=agent, text=quoted(reply.text)), author=agent)
    for call in reply.calls:
        if call.name in ("finish", "ask"):
            continue
        line = prompts.CALLED.format(agent=agent, tool=word(call.name), arguments=json.encode(call.arguments).decode())
        if call.name in BUILTINS:
            add(branch, line)
        else:
            add(branch, line, author=agent)


def add_result(branch: Branch, slot: Slot, text: str) -> None:
    hold = branch.hold
    card = hold.seat.tools.get(slot.call.name)
    if "\n" in text or isinstance(unpacked(text), str):  # JSON on one line needs no quotes
        text = quoted(text)
    line = prompts.RETURNED.format(tool=word(slot.call.name), text=text)
    add(branch, line, author=hold.agent, private=bool(card and card.private))
