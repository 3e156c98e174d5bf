"""The transcript of a branch, which is only kept for carry policies other than the contract."""

from collections.abc import Sequence

from msgspec import json

from swarm.core import prompts
from swarm.core.messages import Reply
from swarm.core.state.batch import Slot
from swarm.core.state.builtin_calls import BUILTINS
from swarm.core.state.state import Branch, TranscriptLine
from swarm_contracts.compact import BREAKS, quoted, unpacked, word


def is_kept(branch: Branch) -> bool:
    return branch.team.roster.carry != "contract"


def visible(branch: Branch, lines: Sequence[TranscriptLine]) -> list[str]:
    """The lines that the holder may see."""
    return [text for author, private, text in lines if branch.hold.may_see(author, private)]


def add(branch: Branch, text: str, *, author: str | None = None, private: bool = False) -> None:
    """A line without an author is for everyone."""
    if is_kept(branch):
        branch.transcript.append((author, private, text))


def reader(branch: Branch) -> str | None:
    """Whom a summary is for. Where facts are withheld, one agent's summary may hold what another must not see."""
    return branch.hold.agent if branch.team.roster.withholds else None


def add_reply(branch: Branch, reply: Reply) -> None:
    hold = branch.hold
    agent = hold.agent
    withholds = branch.team.roster.withholds
    if reply.text and reply.calls:  # an answer is transcribed when it is accepted
        add(branch, prompts.AGENT.format(agent=agent, text=quoted(reply.text)), author=agent)
    for call in reply.calls:
        arguments = call.arguments
        if call.name in ("finish", "ask"):
            continue
        if call.name not in BUILTINS:
            private = branch.team.roster.card(agent, call.name).private
            add(branch, _called(agent, call.name, arguments), author=agent, private=private)
        elif not withholds:
            add(branch, _called(agent, call.name, arguments))
        elif call.name == "recall" or not isinstance(arguments, dict):
            add(branch, _called(agent, call.name, arguments), author=agent, private=True)
        else:  # rules and reasons are for everyone, and facts for those who see this agent
            add(branch, _called(agent, call.name, {name: item for name, item in arguments.items() if name != "facts"}))
            if "facts" in arguments:
                add(branch, _called(agent, "note", {"facts": arguments["facts"]}), author=agent)


def _called(agent: str, tool: str, arguments: object) -> str:
    return prompts.CALLED.format(
        agent=agent, tool=word(tool), arguments=json.encode(arguments).decode().translate(BREAKS)
    )


def add_result(branch: Branch, slot: Slot, text: str) -> None:
    hold = branch.hold
    roster = branch.team.roster
    if "\n" in text or "\r" in text or isinstance(unpacked(text), str):  # JSON on one line needs no quotes
        text = quoted(text)
    # What the runtime answers itself, as to a recall or a join, may quote facts that only this holder may see.
    private = roster.card(hold.agent, slot.call.name).private or (roster.withholds and not slot.fact)
    line = prompts.RETURNED.format(tool=word(slot.call.name), text=text.translate(BREAKS))
    add(branch, line, author=hold.agent, private=private)
