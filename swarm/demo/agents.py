"""The support team's moves, and the Python agents that make them from the contract."""

from collections.abc import Callable, Sequence
from typing import Any

from swarm import Call, Constraint, Context, Contract, Router, ask, call, finish, note, transfer
from swarm.demo import caps, desks, language
from swarm.demo.desks import NotMine, Results, Said

UNSURE = "I can help with orders, refunds, charges and messages about them. What do you need?"
WHICH_ORDER = "Which order is that about? Its number or the item will do."


def read_request(text: str, before: str, router: Router) -> list[str] | Call:
    """The jobs in a message, or the question to ask. `before` is the message that the last question was about."""
    request = text
    if before and len(text.split()) <= 5:  # a short answer means nothing alone
        request = f"{before} {text}"
    jobs = language.jobs(request, router)
    if not jobs and (rules := language.constraints(text)):
        return finish(f"Understood: {' and '.join(dict.fromkeys(words for rule in rules for words in _gist(rule)))}.")
    if not jobs:
        return ask(UNSURE)
    if any(job.endswith("?") for job in jobs):
        return ask(WHICH_ORDER)
    return jobs


def _gist(rule: Constraint) -> list[str]:
    if rule.forbids:
        return [f"no {effect}" for effect in rule.forbids]
    if rule.unless_approved:
        return [f"a refund above ${rule.max} needs approval"]
    if rule.total is None:
        return [f"no refund above ${rule.max}"]
    return [f"no more than ${rule.total} in refunds"]


def _replaced_caps(contract: Contract) -> list[dict[str, str]]:
    """A new cap takes the place of those that the customer set before."""
    _, new = caps.split(contract.text)
    words = {rule.text.casefold() for rule in new}
    earlier = [rule for rule in contract.constraints if rule.agent and rule.on and rule.text.casefold() not in words]
    return [{"constraint": rule.text, "quote": contract.text} for rule in earlier if new]


def _is_down(desk: str, peers: Sequence[str]) -> bool:
    """A desk that keeps failing is taken off the peers on offer. An agent that is offered none cannot tell."""
    return bool(peers) and desk not in peers


def _unavailable(job: str, desk: str) -> Said:
    return Said(f"I could not {job.replace('the customer', 'you')}: the {desk} desk is not available.", done=False)


def first_move(jobs: list[str], peers: Sequence[str], **more: Any) -> Call:
    """Triage's move: the owner of the first job gets them all."""
    desk = desks.owner(jobs[0])
    if _is_down(desk, peers):
        return finish(_unavailable(jobs[0], desk).text, gaps=jobs)
    return transfer(desk, jobs[0].capitalize(), remaining=jobs, **more)


def next_move(
    agent: str, todo: Sequence[str], told: dict[str, Said], results: Results, peers: Sequence[str] = ()
) -> Call:
    """Work on the first job; once it is over, record it and pass on the rest or answer.

    `told` is what earlier jobs gave.
    """
    job, *rest = todo
    step = desks.work(agent, job, results, " ".join(said.text for said in told.values()))
    if isinstance(step, NotMine):
        if not _is_down(step.to, peers):
            return transfer(step.to, step.reason)
        step = _unavailable(job, step.to)
    if isinstance(step, Call):
        return step
    told = told | {job: step}
    if not any(said.done for said in told.values()):  # there is nothing to confirm
        rest = [each for each in rest if desks.owner(each) != "notifications"]
    facts = [{"name": job, "value": step.text, "confidence": 1, "kind": "inferred" if step.done else "ruled_out"}]
    closed = [each for each in todo if each not in rest]
    if not rest:
        gaps = [each for each, said in told.items() if not said.done]
        return finish(" ".join(said.text for said in told.values()), done=closed, facts=facts, gaps=gaps)
    desk = desks.owner(rest[0])
    if agent == desk or agent not in desks.OWNERS.values() or _is_down(desk, peers):
        return note(facts=facts, done=closed)
    return transfer(desk, rest[0].capitalize(), done=closed, facts=facts)


def triage(router: Router) -> Callable[[Context], Call]:
    def run(ctx: Context) -> Call:
        if (replaced := _replaced_caps(ctx.contract)) and not ctx.result("note"):
            return call("note", lift=replaced)
        recent = ctx.contract.messages[-3:]
        asked = len(recent) == 3 and recent[1].text == WHICH_ORDER
        jobs = read_request(ctx.contract.text, recent[0].text if asked else "", router)
        if isinstance(jobs, Call):
            return jobs
        dropped = [job for job in ctx.contract.remaining if job not in jobs]
        return first_move(jobs, ctx.peers, done=dropped)

    return run


def specialist(ctx: Context) -> Call:
    contract = ctx.contract
    told = {job: Said(fact.value, fact.kind == "inferred") for job in contract.done if (fact := contract.fact(job))}

    def results(wanted: Call) -> tuple[bool, Any] | None:
        for result in ctx.results:
            if (result.call.name, result.call.arguments) == (wanted.name, wanted.arguments):
                return result.ok, result.value if result.ok else result.text
        known = (f for f in contract.facts if f.name == wanted.name == "find_order" and f.scope == wanted.arguments)
        return next(((True, fact.value) for fact in known if not fact.failed), None)

    if contract.task:
        return next_move(ctx.agent, [contract.task], told, results)
    return next_move(ctx.agent, contract.remaining, told, results, ctx.peers)
