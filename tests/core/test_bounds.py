"""A reservation covers all that a call can be billed for."""

import json

import pytest

from swarm import Agent, Attachment, Budget, ModelError, Price, Reply, Swarm, Usage, call, delegate, note, transfer
from swarm.events import ModelFinished, ModelStarted
from swarm.testing import FunctionModel, ScriptedModel
from tests.kit import playing, recorder


def billing(added, move, **attributes):
    """A server that bills a token for each byte, and so many more."""

    async def reply(request):
        size = len(request.text.encode()) + sum(
            len(json.dumps(spec.schema, separators=(",", ":"))) for spec in request.tools
        )
        step = move(request) if request.purpose == "turn" else {"intake": "none"}.get(request.purpose, "Sorry.")
        usage = Usage(size + added, 1)
        return (
            Reply(step, [], usage)
            if isinstance(step, str)
            else Reply("", step if isinstance(step, list) else [step], usage)
        )

    return FunctionModel(reply, **attributes)


def hand_over(request):
    return transfer("b") if request.agent == "a" else "Over."


def overruns(result):
    return [event.overrun for event in result.trace.of(ModelFinished)]


def test_hidden_tokens_tools_and_written_instructions_are_reserved_for_every_kind_of_call():
    def move(request):
        return [call("pay"), transfer("b")] if request.agent == "a" else "Over."

    model = billing(20_000, move, hidden_tokens=20_000)
    agents = [Agent("a", lambda _: "Be brief. " * 500, [recorder("pay", "money")[0]]), Agent("b")]
    result = Swarm(agents, "mesh", model=model, intake=model, carry="summary").run_sync("go")
    assert [step.purpose for step in result.trace.of(ModelStarted)] == ["turn", "intake", "summary", "turn"]
    assert overruns(result) == [0, 0, 0, 0]


def test_hidden_tokens_are_set_aside_for_the_wrap_up():
    model = billing(20_000, lambda _: note(), hidden_tokens=20_000, max_output_tokens=500)
    result = Swarm([Agent("a")], model=model, wrap_up=True).run_sync("go", budget=Budget(tokens=55_000))
    assert (result.stopped_by, result.answer) == ("tokens", "Sorry.")


def test_input_that_a_server_added_once_is_reserved_for_the_next_agent():
    result = Swarm([Agent("a"), Agent("b")], "mesh", model=billing(20_000, hand_over)).run_sync("go")
    first, second = overruns(result)
    assert second < first / 20


@pytest.mark.parametrize("limit", [{"tokens": 35_000}, {"spend": "0.035"}])
def test_branch_waits_for_what_its_siblings_reservation_gives_back(limit):
    def move(request):
        if request.agent == "a" and len(request.messages) == 1:
            return [delegate("b", "one"), delegate("b", "two")]
        return "Over."

    model = playing(move, Price(1, 1), hidden_tokens=20_000, max_output_tokens=500)
    team = Swarm([Agent("a", delegates=["b"]), Agent("b")], model=model)
    assert team.run_sync("go", budget=Budget(**limit)).status == "completed"


@pytest.mark.usefixtures("no_backoff")
@pytest.mark.parametrize(
    ("name", "limit", "status"),
    [
        ("a.pdf", {"tokens": None, "spend": 5}, "failed"),
        ("a.pdf", {}, "failed"),
        ("a.pdf", {"tokens": None}, "completed"),
        ("a.txt", {}, "completed"),
    ],
)
def test_counter_that_fails_stops_only_a_call_whose_limit_would_rest_on_a_guess(tmp_path, name, limit, status):
    (tmp_path / name).write_bytes(b"%PDF-1.4" if name.endswith("pdf") else b"Some words.")
    model = playing(lambda _: "Read.", Price(1, 1), count_tokens=lambda _: 1 / 0)
    team = Swarm([Agent("a")], model=model)
    assert team.run_sync("go", attachments=[Attachment.read(tmp_path / name)], budget=Budget(**limit)).status == status


def test_intake_that_fails_is_not_paid_for_again_for_each_fallback_of_the_agent():
    intake = ScriptedModel([ModelError("no such model"), "none"])
    models = [ScriptedModel([call("pay")]), ScriptedModel([call("pay")])]
    team = Swarm([Agent("a", tools=[recorder("pay", "money")[0]])], model=models, intake=intake)
    assert (team.run_sync("go").status, len(intake.requests)) == ("failed", 1)
