"""A scripted stand-in for a language model, so that the modes can be compared with no key.

It makes the Python agents' moves, but knows only what a model would: the request that it is sent.
"""

import json
import re
from typing import Any

from swarm import Call, Reply, Request, delegate, finish
from swarm.demo import agents, desks, language
from swarm.demo.desks import Said
from swarm.testing import estimated
from swarm_contracts.compact import unpacked

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ROUTER = language.keyword_router()


async def reply(request: Request) -> Reply:
    """Usage is estimated from the sizes of the request and the reply."""
    if request.purpose != "turn":
        return estimated(request, request.messages[0].text[-600:])
    return estimated(request, _move(request))


def _move(request: Request) -> Call | list[Call]:
    shown = request.messages[0].text
    said = re.findall(rf"^user: ({_QUOTED})", shown, re.MULTILINE)
    task = re.findall(rf"^Your task, from .*?: ({_QUOTED})", shown, re.MULTILINE)
    latest = json.loads(said[-1]) if said else ""
    jobs = [json.loads(task[0])] if task else agents.read_request(latest, "", _ROUTER)
    if isinstance(jobs, Call):
        return jobs
    if any(tool.name == "delegate" for tool in request.tools):
        return _supervise(request, jobs)
    peers = next((tool.schema["properties"]["to"]["enum"] for tool in request.tools if tool.name == "transfer"), ())
    if request.agent == "triage":
        return agents.first_move(jobs, peers)
    calls = {call.id: call for message in request.messages for call in message.calls}
    answers = [(calls[m.call_id], m) for m in request.messages if m.call_id]
    told = {} if task else _told(shown, list(calls.values()))

    def results(wanted: Call) -> tuple[bool, Any] | None:
        same = (m for call, m in answers if (call.name, call.arguments) == (wanted.name, wanted.arguments))
        return next(((not m.failed, unpacked(m.text)) for m in same), None)

    move = agents.next_move(request.agent, [job for job in jobs if job not in told] or jobs, told, results, peers)
    if move.name == "transfer" and all(tool.name != "transfer" for tool in request.tools):
        return finish(f"I could not {jobs[0]}.", status="partial", gaps=jobs[:1])
    return move


def _told(shown: str, calls: list[Call]) -> dict[str, Said]:
    """What earlier jobs gave: from the contract's lines, from calls in a transcript, and from its own notes."""
    lines = re.findall(rf"^({_QUOTED}) = (.*) \((inferred|ruled_out) by", shown, re.MULTILINE)
    told = {
        json.loads(name): Said(json.loads(text) if text[0] == '"' else text, kind == "inferred")
        for name, text, kind in lines
    }
    earlier: list[Any] = [
        json.loads(text) for text in re.findall(r"^\S+ called (?:transfer|note)\((.*)\)$", shown, re.MULTILINE)
    ]
    earlier += [call.arguments for call in calls]
    for arguments in earlier:
        told |= {fact["name"]: Said(fact["value"], fact["kind"] == "inferred") for fact in arguments.get("facts", ())}
    return told


def _supervise(request: Request, jobs: list[str]) -> Call | list[Call]:
    """Delegate all jobs at once, send a failed one out a second time, and pass the answers on."""
    tasks = {
        call.id: call.arguments for message in request.messages for call in message.calls if call.name == "delegate"
    }
    returns = [(tasks[m.call_id], m.text) for m in request.messages if m.call_id in tasks]
    latest = {arguments["task"]: text for arguments, text in returns if isinstance(arguments, dict)}
    todo = [job for job in jobs if job not in latest]
    if len(returns) == len(jobs) and any(" ended failed" in text for text in latest.values()):
        todo = [job for job, text in latest.items() if " ended failed" in text or text.startswith("Not run")]
    if not todo:
        answers = [
            json.loads(found) for text in latest.values() for found in re.findall(rf" ended \w+: ({_QUOTED})", text)
        ]
        return finish(" ".join(answers))
    others = list(dict.fromkeys(desks.owner(job) for job in todo if desks.owner(job) != "notifications"))
    return [
        delegate(desks.owner(job), job, final=not returns, after=others if desks.owner(job) == "notifications" else ())
        for job in todo
    ]
