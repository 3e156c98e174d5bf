"""The reachable-peer graph, return policies and routers.

Nothing here raises for a bad team: checks return their findings, and the team reports them when it is built.
"""

from swarm_routing.embeddings import EmbeddingRouter
from swarm_routing.graph import Gate, Graph, Routes, chain, did_you_mean, ring, star
from swarm_routing.held_out import Savings, savings
from swarm_routing.returns import may_return
from swarm_routing.routers import Choice, Router, RuleRouter

__all__ = [
    "Choice", "EmbeddingRouter", "Gate", "Graph", "Router", "Routes", "RuleRouter", "Savings",
    "chain", "did_you_mean", "may_return", "ring", "savings", "star",
]  # fmt: skip
