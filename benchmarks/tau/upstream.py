"""τ-bench's own `Env`, to check our scoring against. Its simulated user, which needs litellm, is left out."""

import importlib
import sys
from types import SimpleNamespace


def rewards(checkout, plays):
    """Whether it gives a reward of 1, for each task with the actions that were taken."""
    silent = SimpleNamespace(step=lambda content: "", get_total_cost=lambda: 0)
    with checkout.importing():
        sys.modules["tau_bench.envs.user"] = SimpleNamespace(load_user=lambda **options: silent, UserStrategy=str)
        base = importlib.import_module("tau_bench.envs.base")
        data = importlib.import_module("tau_bench.envs.retail.data")
    found = []
    for task, actions in plays:
        theirs = base.Task.model_validate(task, from_attributes=True)
        env = base.Env(data.load_data, list(checkout.tools.values()), [theirs], "", [], "", "", task_index=0)
        for action in actions:
            env.step(base.Action(name=action.name, kwargs=action.kwargs))
        found.append(env.calculate_reward().reward == 1)
    return found
