"""Reading traces: who had control and why, what looks wrong, and what each transfer lost.

A trace holds no prompt and no contract, only events. So `story` folds it once more, and notes at each event what the
run's own state then was. All else reads that `Story`. `changes`, `exchanges` and `contract_text` put it into plain
words, which the terminal prints as they are, and `parts` and `hops` set as HTML, for a page or the console.
"""

from swarm.explain import parts
from swarm.explain.exchanges import Exchange
from swarm.explain.findings import Finding, findings
from swarm.explain.loss import LossReport, TransferLoss, loss
from swarm.explain.overview import overview
from swarm.explain.story import Stay, Story
from swarm.explain.viewer import page

__all__ = [
    "Exchange",
    "Finding",
    "LossReport",
    "Stay",
    "Story",
    "TransferLoss",
    "findings",
    "loss",
    "overview",
    "page",
    "parts",
]
