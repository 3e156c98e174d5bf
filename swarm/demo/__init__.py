"""A support team over a small made-up shop. Each run gets a shop of its own."""

from swarm.demo.support import WORKLOAD, model_team, python_team, stand_in_team

__all__ = ["WORKLOAD", "model_team", "python_team", "stand_in_team"]
