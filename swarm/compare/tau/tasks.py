"""τ-bench's retail tasks as cases, scored as its `Env.calculate_reward` scores them."""

import re
from collections.abc import Iterator, Sequence

from swarm.compare.tau.checkout import Checkout, Task
from swarm.compare.tau.shop import HAND_OFF, Shop
from swarm.compare.workloads.cases import Case, Workload
from swarm.compare.workloads.reasons import Miss
from swarm.records.run import Result
from swarm_contracts import Constraint, Status


def retail_workload(checkout: Checkout, split: str = "dev") -> Workload:
    """A case for each task, with an id such as "dev-0". A model plays its user, and opens the conversation."""
    tasks = {f"{split}-{number}": task for number, task in enumerate(checkout.tasks(split))}

    def scorer(case: Case, result: Result, deps: Shop, turns: Sequence[Result]) -> Iterator[Miss]:
        answers = [turn.answer for turn in turns]
        if deps.handed_off:  # the task ended there, before that turn's answer
            answers.pop()
        return task_misses(checkout, tasks[case.id], deps, answers)

    cases = [
        Case(
            id=id_,
            user=task.instruction,
            ends_after=[HAND_OFF],
            status=list(Status),  # τ-bench has no such notion
            constraints=stated_rules(task),
        )
        for id_, task in tasks.items()
    ]
    return Workload(cases, scorer)


def task_misses(checkout: Checkout, task: Task, shop: Shop, answers: Sequence[str]) -> Iterator[Miss]:
    """The database must be as the task's own actions leave it, and each of its outputs must be in some answer."""
    right = Shop(checkout)
    for action in task.actions:
        right.perform(action.name, action.kwargs)
    yield from shop.differences_from(right)
    for output in task.outputs:
        if not any(output.lower() in answer.lower().replace(",", "") for answer in answers):
            yield Miss("answer", f"no answer holds {output!r}", output)


def stated_rules(task: Task) -> list[Constraint]:
    """A rule for each tool whose right calls all use one payment method, if the user's instructions name that method.

    The database keeps the method of every such write, so one that breaks its rule fails the task in any case.
    """
    methods: dict[str, set[str]] = {}
    for action in task.actions:
        if method := action.kwargs.get("payment_method_id"):
            methods.setdefault(action.name, set()).add(method)
    rules = []
    for tool, (method, *others) in methods.items():
        if not others and _is_named(method, task.instruction):
            rules.append(Constraint(f"Use {method}", on=tool, argument="payment_method_id", only=[method]))
    return rules


def _is_named(method: str, instruction: str) -> bool:
    """By its id, such as gift_card_77, or by its kind in words."""
    kind = method.rpartition("_")[0].replace("_", " ?")
    return method in instruction or re.search(rf"\b{kind}\b", instruction, re.IGNORECASE) is not None
