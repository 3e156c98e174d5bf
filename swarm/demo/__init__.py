"""A support team over a small made-up shop. Each run gets a shop of its own.

It has to work with no key, so its agents are Python: `language` reads the customer's words, and `desks` does the jobs.
`stand_in` makes the same moves from only what a model is sent, which lets the modes be compared at no cost.
"""

from swarm.demo.support import WORKLOAD, model_team, python_team, stand_in_team

__all__ = ["WORKLOAD", "model_team", "python_team", "stand_in_team"]
