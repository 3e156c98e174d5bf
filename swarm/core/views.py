"""What sessions, servers and reports may ask about a run, beyond reading its state. None of it changes anything."""

from swarm.core.briefing.render import fact_line, said_line
from swarm.core.contract.enforcing import counted
from swarm.core.contract.facts import unbounded
from swarm.core.contract.rule_lines import terms as rule_terms
from swarm.core.control.intake import is_behind as intake_is_behind
from swarm.core.control.joins import conflicts, in_dispute
from swarm.core.control.routers import texts_to_route
from swarm.core.events import ModelStarted
from swarm.core.messages import Message
from swarm.core.model import intake_requests, summaries
from swarm.core.model.model_calls import agent_in, preamble_key
from swarm.core.remote.letters import as_text as letter_as_text
from swarm.core.remote.reports import is_sound
from swarm.core.remote.serving import CALLER
from swarm.core.remote.serving import recorded as rules_recorded
from swarm.core.run.inherited import export as for_next_turn
from swarm.core.state.state import State
from swarm.core.writes.allowances import covering as allowances_covering
from swarm.core.writes.approvals import has_expired
from swarm.core.writes.awaiting import all_held_up, identity_of, last_expiry
from swarm.core.writes.identity import DEPS
from swarm.core.writes.writes import in_brief as write_in_brief

__all__ = [  # noqa: RUF022
    # What a model or a peer was shown.
    "fact_line", "letter_as_text", "messages_of", "preamble_key", "rule_terms", "said_line", "texts_to_route",
    # Whether the user's rules have been read.
    "intake_is_behind",
    # What waits for a person, and what a turn leaves.
    "all_held_up", "conflicts", "for_next_turn", "has_expired", "in_dispute", "last_expiry",
    # Whose a step or a write is.
    "DEPS", "agent_in", "allowances_covering", "write_in_brief",
    # For a run that is another's remote peer.
    "CALLER", "counted", "identity_of", "is_sound", "rules_recorded", "unbounded",
]  # fmt: skip


def messages_of(state: State, step: ModelStarted) -> tuple[Message, ...]:
    """Those of a model call that has just started."""
    branch = state.live[step.branch]
    if step.prompt and step.prompt.text:
        text = step.prompt.text
    elif step.purpose == "turn" or step.prompt:  # a function that speaks for a model is given these, and may add more
        return tuple(branch.hold.request.messages)
    elif step.inquiry:
        text = intake_requests.form(state, branch, step.inquiry).text
    elif step.purpose == "intake":  # up to format 2
        text = branch.team.messages[-1].text
    else:
        _, text = summaries.request(state, branch, step.purpose)
    return (Message("user", text),)
