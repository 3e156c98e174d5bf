"""What a played case comes to: its `Trial`."""

import inspect
import time
from collections.abc import Callable, Sequence
from typing import Any

from swarm.calling.user_call import call_user
from swarm.compare.play.faults import Fault
from swarm.compare.play.playing import Played
from swarm.compare.trials import Key, Trial
from swarm.compare.workloads.cases import Case
from swarm.compare.workloads.reasons import Miss, step_errors
from swarm.core import views
from swarm.core.contract import subjects
from swarm.errors import describe
from swarm.explain.loss import loss
from swarm.records.run import Result
from swarm_budgets import NOTHING, SwarmError
from swarm_contracts import Constraint
from swarm_contracts.implying import is_recorded

Scorer = Callable[..., Any]


async def judge(key: Key, case: Case, played: Played, scorer: Scorer | None, fault: Fault, *, alone: bool) -> Trial:
    if played.opening:
        return _never_begun(key, played, alone=alone)
    turns = played.turns
    last = turns[-1]
    traces = [turn.trace for turn in turns]
    misses = list(case.misses(*turns, one_agent=key.mode.startswith("single")))
    if played.cut_short:  # which says more than the last turn's status does
        misses = [played.cut_short, *(miss for miss in misses if miss.kind != "status")]
    if key.fault and last.status == "failed" and not misses:  # a case that may fail has not recovered by failing
        misses.append(Miss("status", "ended failed", "failed", last.run_id))
    if scorer:
        misses += await _scored(scorer, case, played)
    recorded = sum(_was_recorded(stated, turns) for stated in case.constraints)
    return Trial(
        key=key,
        run_id=last.run_id,
        status=last.status.value,
        failures=tuple(miss.text for miss in misses),
        violations=len(case.violations(*turns)),
        loss=loss(traces, case.stated()).total.loss,
        path=_path(turns),
        usage=sum((turn.usage for turn in turns), NOTHING),
        misses=tuple(misses),
        errors=step_errors(traces, fault.agent if fault.struck else None),
        stopped_by=last.stopped_by,
        gaps=tuple(last.gaps),
        alone=alone,
        fault_missed=key.fault is not None and not fault.struck,
        earlier=tuple(turn.run_id for turn in turns[:-1]),
        user=played.user,
        rules_stated=recorded if _is_yet_to_be_read(last) else len(case.constraints),
        rules_recorded=recorded,
        at=time.time(),
    )


def _never_begun(key: Key, played: Played, *, alone: bool) -> Trial:
    """The team has no run to show, so the trial points to the simulated user's, whose trace says what went wrong."""
    assert played.opening and played.cut_short
    return Trial(
        key=key,
        run_id=played.opening.run_id,
        status="failed",
        failures=(played.cut_short.text,),
        violations=0,
        loss=0.0,
        path=tuple(played.opening.path),
        misses=(played.cut_short,),
        errors=step_errors([played.opening.trace], None),
        alone=alone,
        fault_missed=key.fault is not None,
        user=played.user,
        at=time.time(),
    )


def _path(turns: Sequence[Result]) -> tuple[str, ...]:
    """An agent that keeps control from one turn to the next stands once."""
    path: list[str] = []
    for turn in turns:
        if path and path[-1] == turn.path[0]:
            path.pop()
        path += turn.path
    return tuple(path)


def _is_yet_to_be_read(last: Result) -> bool:
    """Then a rule that the contract lacks has not been missed."""
    return views.intake_is_behind(last._state, last._state.root)


def _was_recorded(stated: str | Constraint, turns: Sequence[Result]) -> bool:
    """At the end of any turn, since the user may lift it later."""
    if isinstance(stated, str):
        return any(stated in turn.contract.forbidden for turn in turns)
    tools = [(name, card.effect) for name, card in subjects.tools(turns[0].trace.start.roster)]
    return any(is_recorded(stated, turn.contract.constraints, tools) for turn in turns)


async def _scored(scorer: Scorer, case: Case, played: Played) -> list[Miss]:
    if played.deps is None and reads_deps(scorer):
        return [Miss("scorer", "the deps were not built, so there is nothing to score")]
    offered = {"deps": played.deps, "turns": tuple(played.turns)}
    wanted = {name: offered[name] for name in _further_parameters(scorer) if name in offered}
    try:
        verdict = await call_user(scorer, case, played.turns[-1], **wanted)
        if inspect.isasyncgen(verdict):
            return _as_misses([each async for each in verdict])
        if inspect.isgenerator(verdict):
            return _as_misses(list(verdict))
        if isinstance(verdict, Miss):
            return [verdict]
        if isinstance(verdict, list | tuple) and any(isinstance(each, Miss) for each in verdict):
            return _as_misses(verdict)
        if verdict:
            return []
    except Exception as error:
        raise SwarmError(f"The scorer raised {describe(error)} on case {case.id}.") from error
    return [Miss("scorer", "the scorer said no")]


def reads_deps(scorer: Scorer | None) -> bool:
    return scorer is not None and "deps" in _further_parameters(scorer)


def _further_parameters(scorer: Scorer) -> list[str]:
    """Those after the case and the result. One that has a default keeps it."""
    try:
        parameters = list(inspect.signature(scorer).parameters.values())
    except (TypeError, ValueError):  # written in C
        return []
    return [parameter.name for parameter in parameters[2:] if parameter.default is parameter.empty]


def _as_misses(reasons: Sequence[Any]) -> list[Miss]:
    for reason in reasons:
        if not isinstance(reason, str | Miss):
            raise TypeError(f"it gave {reason!r}, and a reason for failing is a text or a Miss")
    return [Miss("scorer", reason) if isinstance(reason, str) else reason for reason in reasons]
