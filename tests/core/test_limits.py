import pytest

from swarm import Agent, Attachment, Call, Reply, Swarm, SwarmError, Usage, call
from tests.kit import recorder, scripted, shown


def nested(levels):
    value = []
    for _ in range(levels):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x" * 1_000_001, {}, "1,000,001 bytes, and the limit is 1,000,000"),
        (" ", {}, "Give the user's words"),
        ("go", {"attachments": [Attachment(bytes(20_000_001), "image/png")]}, "limit is 20,000,000"),
        ("go", {"context": "x" * 64_000}, "limit is 64,000"),
        ("go", {"context": object()}, "not JSON data"),
        ("go", {"buget": None}, "Did you mean 'budget'"),
    ],
    ids=["message", "empty", "attachments", "context", "handle", "option"],
)
def test_callers_input_past_a_limit_raises_before_any_call(text, options, message):
    team = scripted([])
    with pytest.raises(SwarmError, match=message):
        team.run_sync(text, **options)
    assert team.model.requests == []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("x" * 1_000_000, "limit is 1,000,000"),
        (nested(70), "more than 64 levels"),
        (nested(9_000), "Failed"),
        (object(), "not JSON data"),
    ],
    ids=["large", "deep", "very deep", "no data"],
)
@pytest.mark.parametrize("effect", [None, "money"])
def test_unusable_result_is_explained_and_a_write_still_counts_as_made(value, message, effect):
    team = scripted([call("look"), "Done."], [Agent("a", tools=[recorder("look", effect, value)[0]])])
    result = team.run_sync("go")
    assert (result.status, [write.state for write in result.writes]) == ("completed", ["confirmed"] * bool(effect))
    assert effect or message in shown(team, "a")


@pytest.mark.parametrize("levels", [40, 100_000])
def test_deeply_nested_arguments_are_refused(levels):
    look, looked = recorder("look")
    deep = Reply(calls=[Call("look", '{"item":' + "[" * levels + "]" * levels + "}")], usage=Usage(1, 1))
    team = scripted([deep, "Done."], [Agent("a", tools=[look])])
    assert (team.run_sync("go").status, looked) == ("completed", [])
    assert "nest more than 32 levels" in shown(team, "a")


def test_reply_with_too_many_calls_fails_the_run():
    result = scripted([Reply(calls=[call("note")] * 129)]).run_sync("go")
    assert (result.status, "the limit is 128" in result.gaps[0]) == ("failed", True)


def test_python_agent_that_never_ends_is_stopped():
    async def dig(ctx):
        return call("look", item=str(len(ctx.results)))

    result = Swarm([Agent("a", tools=[recorder("look")[0]], run=dig)]).run_sync("go")
    assert (result.status, result.gaps[0]) == ("failed", "a took 1,000 steps without ending.")
