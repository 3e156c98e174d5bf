"""The requests of the model calls that the runtime makes for itself, with the holder's model: a summary, a wrap-up."""

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.briefing.partial_answer import compose
from swarm.core.contract import transcripts
from swarm.core.messages import Purpose
from swarm.core.state.state import Branch, State

WRAP_UP_INPUT = 1_500  # bytes
WRAP_UP_OUTPUT = 400


def request(state: State, branch: Branch, purpose: Purpose) -> tuple[str, str]:
    """The instructions and the one message."""
    messages = branch.team.messages
    if purpose == "summary":
        covered, summary = branch.summaries.get(transcripts.reader(branch), (0, ""))
        return prompts.SUMMARY, "\n".join([summary, *transcripts.visible(branch, branch.transcript[covered:])]).strip()
    asked = render.said_line(messages[-1], render.clip(messages[-1].text, WRAP_UP_INPUT // 4))
    return prompts.WRAP_UP, render.clip(f"{asked}\n{compose(state, branch)}", WRAP_UP_INPUT)
