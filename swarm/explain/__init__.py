"""Reading traces: who had control and why, what looks wrong, and what each transfer lost."""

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
