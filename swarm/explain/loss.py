"""Scoring every transfer of a set of runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from swarm.core import events as ev
from swarm.core import views
from swarm.core.contract import subjects
from swarm.core.state.state import Branch, State
from swarm.records.run import Trace
from swarm_budgets import Cap
from swarm_contracts import Constraint
from swarm_contracts.loss import FIELDS, Holdings, Tally, score
from swarm_contracts.shown import Shown

Stated = Mapping[str, tuple[Sequence[str | Constraint], Sequence[str]]]


@dataclass(frozen=True)
class TransferLoss:
    """One transfer or delegation, with a `Tally` for each field."""

    run_id: str
    sender: str
    to: str
    fields: dict[str, Tally]
    # The receiver's first message, or what a peer was sent. None for a Python agent, which gets the contract itself.
    shown: str | None


@dataclass(frozen=True)
class LossReport:
    transfers: Sequence[TransferLoss]

    @property
    def by_field(self) -> dict[str, Tally]:
        return {name: Tally.total(transfer.fields[name] for transfer in self.transfers) for name in FIELDS}

    @property
    def by_edge(self) -> dict[tuple[str, str], Tally]:
        edges: dict[tuple[str, str], list[Tally]] = {}
        for transfer in self.transfers:
            edges.setdefault((transfer.sender, transfer.to), []).extend(transfer.fields.values())
        return {edge: Tally.total(tallies) for edge, tallies in edges.items()}

    @property
    def total(self) -> Tally:
        return Tally.total(self.by_field.values())

    @property
    def worst(self) -> float:
        """The loss of the worst field. One lost constraint must not hide among a thousand values that arrived."""
        return max(tally.loss for tally in self.by_field.values())


def loss(traces: Trace | Iterable[Trace], stated: Stated | None = None) -> LossReport:
    """Score what each receiver was shown.

    `stated` maps a request to its rules, each a forbidden effect or a `Constraint`, and to values that it holds.
    """
    runs = [traces] if isinstance(traces, Trace) else traces
    return LossReport(
        [each for trace in runs for each in _transfers(trace, *(stated or {}).get(trace.start.said.text, ((), ())))]
    )


def _holdings(branch: Branch, known: dict[str, Holdings]) -> list[Holdings]:
    """A branch's facts begin with its parent's, which stay as they are while it lives."""
    own = known.setdefault(branch.id, Holdings(len(branch.parent.facts) if branch.parent else 0))
    own.catch_up(branch.facts)
    return [*(_holdings(branch.parent, known) if branch.parent else ()), own]


def _shown(state: State, branch: Branch, event: ev.Briefed | ev.RemoteStarted) -> str | None:
    if isinstance(event, ev.RemoteStarted):
        return views.letter_as_text(state, branch, event)
    if branch.hold.by_code:
        return None
    return branch.hold.request.messages[0].text


def _transfers(trace: Trace, forbids: Sequence[str | Constraint], values: Sequence[str]) -> Iterator[TransferLoss]:
    """Folding renders each request exactly as the run did, so the trace need not store them."""
    senders: dict[str, str] = {}
    holdings: dict[str, Holdings] = {}
    in_request = [value for value in values if value in trace.start.said.text]
    tools = [(name, card.effect) for name, card in subjects.tools(trace.start.roster)]
    for event, state in trace.folded():
        if isinstance(event, ev.Transferred):
            senders[event.branch] = event.sender
        elif isinstance(event, ev.Forked):
            senders[event.child] = event.sender
        elif isinstance(event, ev.Briefed | ev.RemoteStarted) and event.branch in senders:
            branch = state.live[event.branch]
            hold = branch.hold
            text = _shown(state, branch, event)
            held = state.contract(branch, whole=True)
            if hold.seat.remote:  # what is left is not its to spend: it has a grant, or a price
                held = replace(held, budget=Cap())
            fields = score(
                held,
                None if text is None else Shown(text),
                facts=_holdings(branch, holdings),
                visible=hold.may_see,
                recallable=hold.request.recall,
                forbids=() if views.intake_is_behind(state, branch) else forbids,  # it is read before any write
                values=in_request,
                tools=tools,
            )
            yield TransferLoss(trace.start.run_id, senders.pop(event.branch), event.agent, fields, text)
