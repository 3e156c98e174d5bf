"""The requests of the model calls that the runtime makes for itself, with the holder's model: a summary, a wrap-up."""

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.briefing.partial_answer import compose, results
from swarm.core.contract import transcripts
from swarm.core.messages import Purpose
from swarm.core.state.state import Branch, State
from swarm_contracts.facts import may_see, source

WRAP_UP_INPUT = 1_500  # bytes
WRAP_UP_OUTPUT = 400


def request(state: State, branch: Branch, purpose: Purpose) -> tuple[str, str]:
    """The instructions and the one message."""
    messages = branch.team.messages
    if purpose == "summary":
        covered, summary = branch.summaries.get(transcripts.reader(branch), (0, ""))
        return prompts.SUMMARY, "\n".join([summary, *transcripts.visible(branch, branch.transcript[covered:])]).strip()
    asked = render.said_line(messages[-1], render.clip(messages[-1].text, WRAP_UP_INPUT // 4))
    lines = [asked, compose(branch), *_findings(branch)]
    return prompts.WRAP_UP, _within("\n".join(lines), WRAP_UP_INPUT)


def _findings(branch: Branch) -> list[str]:
    """Each call's latest result, newest first. Every agent will read the answer, so each must be free to see it."""
    seats = branch.team.roster.seats.items()
    shared = (
        fact for fact in results(branch) if all(may_see(name, seat.sees, fact.agent, False) for name, seat in seats)
    )
    latest = {source(fact): fact for fact in shared}
    return [_within(render.fact_line(fact), WRAP_UP_INPUT // 4) for fact in reversed(latest.values())]


def _within(text: str, size: int) -> str:
    """A cut is marked, so that part of a number is not taken for the whole."""
    if len(text.encode()) <= size:
        return text
    return render.clip(text, size - 3) + "..."
