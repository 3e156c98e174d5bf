"""The requests of the model calls that the runtime makes for itself: intake, a summary, a wrap-up."""

from swarm.core import constraints, limits, prompts, render, transcripts
from swarm.core.compose import compose
from swarm.core.messages import Purpose
from swarm.core.state import Branch, State
from swarm_contracts.facts import may_see

WRAP_UP_INPUT = 1_500  # bytes
WRAP_UP_OUTPUT = 400
_INTAKE_FACTS = 8_000  # bytes


def request(state: State, branch: Branch, purpose: Purpose) -> tuple[str, str]:
    """The instructions and the one message."""
    messages = branch.team.messages
    if purpose == "intake":
        return prompts.INTAKE, _for_intake(state, branch)
    if purpose == "summary":
        covered, summary = branch.summaries.get(transcripts.reader(branch), (0, ""))
        return prompts.SUMMARY, "\n".join([summary, *transcripts.visible(branch, branch.transcript[covered:])]).strip()
    asked = render.said_line(messages[-1], render.clip(messages[-1].text, WRAP_UP_INPUT // 4))
    return prompts.WRAP_UP, render.clip(f"{asked}\n{compose(state, branch)}", WRAP_UP_INPUT)


def _for_intake(state: State, branch: Branch) -> str:
    """The latest results, in which "my gift card" has an id; the rules in force; and the messages to read."""
    team = branch.team
    assert team.screening
    results: list[str] = []
    left = _INTAKE_FACTS
    # A rule is shown to every agent, so intake is shown only what every agent may see.
    for fact in reversed(branch.facts[-limits.SHOWN_FACTS :]):
        if fact.failed or not all(
            may_see(name, seat.sees, fact.agent, fact.private) for name, seat in team.roster.seats.items()
        ):
            continue
        line = render.fact_line(fact)
        if len(line.encode()) <= left:
            results.append(line)
            left -= len(line.encode())
    first = max(0, team.screening.unread[0] - 1)  # with the question that it may answer
    return "\n".join((*reversed(results), *constraints.lines(state), *map(render.said_line, team.messages[first:])))
