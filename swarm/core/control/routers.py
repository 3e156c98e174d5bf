"""The move of an agent that is a router. The engine only puts these texts to it, in order, until it is sure."""

from swarm.core import prompts
from swarm.core.messages import Call
from swarm.core.state.state import Branch


def texts_to_route(branch: Branch) -> list[str]:
    """The task, the next piece of work, or the user's latest words; then those with the words that left it unsure."""
    messages = branch.team.messages
    latest = messages[-1].text
    first = latest
    if branch.task:
        first = branch.task
    elif branch.sender and branch.remaining:
        first = branch.remaining[0]
    if len(messages) >= 3 and messages[-2].agent == branch.hold.agent:
        return [first, f"{messages[-3].text} {latest}"]
    return [first]


def open_peers(branch: Branch, peers: tuple[str, ...]) -> list[str]:
    """Those that have not refused it since it got control, or sent the request back."""
    tried = [result.call.arguments for result in branch.hold.results]
    refused = [arguments.get("to") for arguments in tried if isinstance(arguments, dict)]
    if _was_sent_back(branch):
        refused.append(branch.sender)
    return [peer for peer in peers if peer not in refused]


def _was_sent_back(branch: Branch) -> bool:
    """It has the same text to route as before, and would pick the same peer until the budget ended.

    A peer that failed has not turned the request down, and may be tried again.
    """
    has_routed_it = branch.visits.get(branch.hold.agent, 0) > 1 and not branch.remaining
    return has_routed_it and branch.sender not in branch.failures


def when_unsure(branch: Branch, peers: list[str]) -> Call | None:
    """Ask the user, unless the agent has a model to leave the choice to."""
    if branch.hold.seat.models:
        return None
    question = branch.team.roster.says("which")
    if peers:
        question = " ".join((question, branch.team.roster.says("which_of", peers=prompts.names(peers)))).strip()
    return Call("ask", {"question": question})
