"""The most that a model call can cost, and whether the run can afford it."""

from itertools import takewhile

from swarm.core import prompts, render
from swarm.core.compose import compose
from swarm.core.events import ModelStarted
from swarm.core.messages import Purpose
from swarm.core.roster import ModelCard
from swarm.core.state import Branch, Hold, State
from swarm.core.thread import FRAME, text_size
from swarm_budgets import Ledger, Spent
from swarm_budgets.money import ZERO

WRAP_UP_INPUT = 1_500  # bytes
WRAP_UP_OUTPUT = 400


def byte_bound(hold: Hold) -> int:
    """A bound on the request's input tokens that rests on nothing but its size."""
    instructions = text_size(hold.instructions) if hold.instructions else 0
    return hold.seat.size + instructions + hold.size + hold.extra + hold.seat.models[hold.choice].hidden


def prefix_key(hold: Hold) -> tuple[object, ...]:
    """Equal for requests with the same model, instructions and tools."""
    return hold.agent, hold.choice, hold.peers, hold.recall, hold.instructions


def input_bound(state: State, hold: Hold, *, tight: bool = False) -> int:
    """The byte bound, less what the provider's own count of a prefix has shown to be too much."""
    bound = byte_bound(hold)
    if hold.saved is not None:
        return bound - hold.saved
    if tight and (known := state.prefixes.get(prefix_key(hold))):
        saved, before = known
        pairs = zip(before.split("\n"), hold.thread[0].text.split("\n"), strict=False)
        shared = "\n".join(old for old, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        # At worst, all that was saved on the earlier briefing was saved on the lines that are gone.
        saved -= text_size(before) - text_size(shared) + FRAME
        if saved > 0:
            return bound - saved
    return bound + state.excess.get(hold.seat.models[hold.choice].name, (0, 0))[0]


def reservation(card: ModelCard, input_tokens: int, output_tokens: int) -> Spent:
    spend = ZERO
    if card.price is not None:
        per_input, per_output = card.price.dearest(input_tokens)
        spend = per_input * input_tokens + per_output * output_tokens
    return Spent(0, 1, input_tokens + output_tokens, spend)


def fit(
    state: State, branch: Branch, card: ModelCard, bound: int, purpose: Purpose
) -> ModelStarted | tuple[Ledger, str]:
    """The call with the largest output cap that the budget allows, or the account and limit that it would pass."""
    hold, ledgers = branch.hold, state.ledgers(branch.hold.agent)
    cap = WRAP_UP_OUTPUT if purpose == "wrap_up" else card.max_output
    ways = 1 if branch.parent is None else sum(not (b.busy or b.running) for b in state.live.values()) or 1
    floor = min(card.min_output, cap)
    for ledger in ledgers:
        cap = ledger.affordable_output(cap, bound, card.price, ways)
    cap = max(cap, floor)
    ignored = state.excess[card.name][1] if card.name in state.excess else 0  # a server that ignores the cap
    reserved = reservation(card, bound, max(cap, ignored))
    for ledger in ledgers:
        if limit := ledger.short_of(reserved):
            return ledger, limit
    choice = 0 if purpose == "intake" else hold.choice
    return ModelStarted(state.steps + 1, hold.agent, card.name, bound, cap, reserved, purpose, choice, branch=branch.id)


def card_for(state: State, hold: Hold, purpose: Purpose) -> ModelCard:
    if purpose == "intake" and state.roster.intake:
        return state.roster.intake
    return hold.seat.models[hold.choice]


def aside_request(state: State, branch: Branch, purpose: Purpose) -> tuple[str, str]:
    """The instructions and the one message of a call that is not an agent's turn."""
    if purpose == "intake":
        return prompts.INTAKE, "\n".join(map(render.said_line, state.messages[-2:]))
    if purpose == "summary":
        covered, summary = branch.summary
        return prompts.SUMMARY, "\n".join([summary, *render.transcript(branch, branch.transcript[covered:])]).strip()
    asked = render.said_line(state.messages[-1], render.clip(state.messages[-1].text, WRAP_UP_INPUT // 4))
    return prompts.WRAP_UP, render.clip(f"{asked}\n{compose(state, branch)}", WRAP_UP_INPUT)


def aside_bound(state: State, branch: Branch, purpose: Purpose) -> int:
    card = card_for(state, branch.hold, purpose)
    size = sum(len(text.encode()) + FRAME for text in aside_request(state, branch, purpose))
    tools = state.roster.intake_size if purpose == "intake" else 0
    return size + tools + card.hidden + state.excess.get(card.name, (0, 0))[0]


def wrap_up_reservation(state: State) -> Spent:
    """Enough for a wrap-up call to whichever model ends up holding control."""
    size = WRAP_UP_INPUT + len(prompts.WRAP_UP) + 2 * FRAME
    cards = (card for seat in state.roster.seats.values() for card in seat.models)
    each = [reservation(card, size + card.hidden, WRAP_UP_OUTPUT) for card in cards] or [Spent()]
    return Spent(0, each[0].calls, max(r.tokens for r in each), max(r.spend for r in each))
