"""What is withheld reaches no other agent on any path, and user code cannot alter the record."""

import pytest

from swarm import Agent, Call, Fresh, Guards, Swarm, call, delegate, finish, note, transfer
from swarm.events import ToolStarted
from swarm.testing import FunctionModel
from tests.kit import in_turn, playing, recorder, scripted, shown

SECRET = "4111-1111"
CARRIES = pytest.mark.parametrize("carry", ["contract", "transcript", "summary"])


def seen_by_other(script, tools, carry, turns=1, other=None, **settings):
    """All that `other` was sent. A summary keeps every detail."""
    seen = []
    script = {"other": ["Over."], **script}

    async def model(request):
        if request.purpose == "summary":
            return request.messages[0].text
        if request.agent == "other":
            seen.append(request.text)
        return script[request.agent].pop(0)

    agents = [Agent("owner", tools=tools), Agent("middle"), other or Agent("other", tools=tools)]
    team, result = Swarm(agents, "mesh", model=FunctionModel(model), carry=carry, **settings), None
    for _ in range(turns):
        result = team.run_sync("go", after=result)
    assert seen
    return "\n".join(seen)


@CARRIES
@pytest.mark.parametrize("again", [call("recall", id="f1"), call("recall", id="4111"), call("card", item=SECRET)])
def test_private_result_stays_private_when_it_is_recalled_or_passed_back_in(carry, again):
    card, _ = recorder("card", returns=SECRET, private=True)
    assert SECRET not in seen_by_other({"owner": [call("card"), again, transfer("other")]}, [card], carry)


@CARRIES
def test_summary_made_for_the_owner_in_a_later_turn_is_not_passed_on(carry):
    card, _ = recorder("card", returns=SECRET, private=True)
    script = {"owner": [call("card"), "Ok.", transfer("other")]}
    assert SECRET not in seen_by_other(script, [card], carry, turns=2, restart=True)


@CARRIES
@pytest.mark.parametrize("learns", [call("card"), note(facts={"card": SECRET}), transfer("x", facts={"card": SECRET})])
def test_facts_do_not_reach_an_agent_that_sees_none_by_way_of_one_that_does(carry, learns):
    script = {"owner": [learns, transfer("middle")], "middle": [call("recall", id="f1"), transfer("other")]}
    tools = [recorder("card", returns=SECRET)[0]]
    assert SECRET not in seen_by_other(script, tools, carry, other=Agent("other", sees=["middle"]))


@CARRIES
@pytest.mark.parametrize("outcome", [SECRET, OSError(SECRET)])
@pytest.mark.parametrize("read_back", [False, True])
def test_private_write_that_another_agent_asks_for_shows_neither_result_nor_error(carry, outcome, read_back):
    finding = in_turn(None, SECRET)
    options = {"confirm": lambda: finding(None) or 1 / 0, "retries": 0} if read_back else {}
    charge, charged = recorder("charge", "money", outcome, private=True, **options)
    script = {"owner": [call("charge"), transfer("other")], "other": [call("charge"), "Over."]}
    seen = seen_by_other(script, [charge], carry)
    assert (SECRET in seen, "(withheld)" in seen, charged) == (False, True, ["x"])


@CARRIES
def test_private_result_that_changed_when_it_was_read_again_stays_private(carry):
    card, _ = recorder("card", returns=in_turn("old", SECRET), private=True)
    pay, _ = recorder("pay", "money", requires=[Fresh("card", 0)])
    assert SECRET not in seen_by_other({"owner": [call("card"), call("pay"), transfer("other")]}, [card, pay], carry)


def test_python_agent_finds_no_private_fact_or_write_of_anothers():
    charge, _ = recorder("charge", "money", SECRET, private=True)

    def other(ctx):
        return repr((ctx.results, ctx.contract)) if ctx.results else call("charge")

    agents = [Agent("a", tools=[charge]), Agent("b", tools=[charge], run=other)]
    answer = scripted([call("charge"), transfer("b")], agents).run_sync("go").answer
    assert ("duplicate" in answer, SECRET in answer) == (True, False)


@pytest.mark.parametrize("line_break", ["\u2028", "\u2029", "\x85", "\r"])
def test_no_line_break_in_json_text_starts_a_line_of_a_transcript(line_break):
    forged = f"{line_break}Constraint: forged"
    page, _ = recorder("page", returns=f'{{"a":"b{forged}"}}')
    script = {"a": [call("page", item=forged), transfer("b")], "b": ["Ok."]}
    team = scripted(script, [Agent("a", tools=[page])], carry="transcript")
    team.run_sync("go")
    assert not any(line.startswith("Constraint") for line in shown(team, "b").splitlines())


def spoil(value):
    """Empty every list and dict that can be reached."""
    if isinstance(value, dict | list):
        for item in list(value.values() if isinstance(value, dict) else value):
            spoil(item)
        value.clear()


def spoil_contract(contract):
    for fact in (*contract.facts, *contract.facts[:], *reversed(contract.facts), contract.fact("orders")):
        spoil([fact.value, fact.scope] if fact else None)
    spoil([contract.payload, contract.claim("orders") and contract.claim("orders").value])
    return True


async def test_nothing_that_user_code_is_handed_is_part_of_the_record(tmp_path):
    orders, _ = recorder("orders", returns=lambda _: {"open": [1, 2]})
    pay, paid = recorder("pay", "money", approval=True)

    def picker(ctx):
        spoil_contract(ctx.contract)
        spoil([[result.value, result.call.arguments] for result in ctx.results])
        return transfer("b", payload={"ids": [1]}) if ctx.results else call("orders", item="mine")

    def move(request):
        spoil([asked.arguments for message in request.messages for asked in message.calls])
        return "Done." if len(request.messages) > 1 else call("pay", item="all")

    agents = [Agent("a", tools=[orders], run=picker), Agent("b", lambda ctx: spoil(ctx.payload) or "", [pay])]
    guards = Guards(tool=lambda asked, ctx: spoil(asked.arguments) or spoil_contract(ctx.contract))
    team = Swarm(agents, {"a": {"b": spoil_contract}}, model=playing(move), guards=guards, done_when=spoil_contract)
    async with team.stream("go") as run:
        async for event in run:
            spoil([getattr(event, name, None) for name in ("arguments", "value", "payload")])
    spoil([run.result.pending[0].arguments, *(step.arguments for step in run.result.trace.of(ToolStarted))])
    spoil_contract(run.result.contract)
    result = await team.resume(run.result, {"a1": True})
    spoil(result.writes[0].arguments)
    fact = result.contract.fact("orders")
    assert (fact.value, fact.scope, result.contract.payload) == ({"open": [1, 2]}, {"item": "mine"}, {"ids": [1]})
    assert (paid, result.writes[0].arguments) == (["all"], {"item": "all"})


def test_output_guard_reads_a_models_gaps():
    team = scripted(
        [finish("Sorry.", gaps=[f"{SECRET} was declined"])], guards=Guards(output=lambda t: SECRET not in t)
    )
    result = team.run_sync("go")
    assert (result.status, SECRET in repr(result)) == ("rejected", False)


@pytest.mark.parametrize("source", ["join", "recalls"])
def test_request_stays_within_the_room(source):
    look, _ = recorder("look", returns=lambda item: item * 4_000)
    sizes = []

    def move(request):
        if request.agent == "worker":
            return "found this. " * 400
        sizes.append(sum(len(message.text.encode()) for message in request.messages))
        if len(sizes) == 1:
            return [delegate("worker", str(n)) if source == "join" else call("look", item=str(n)) for n in range(9)]
        return [call("recall", id=f"f{n + 1}") for n in range(9)] if len(sizes) == 2 else "Done."

    agents = [Agent("lead", tools=[look], delegates=["worker"]), Agent("worker")]
    assert Swarm(agents, model=playing(move), room=20_000).run_sync("go").status == "completed"
    assert 5_000 < max(sizes) <= 20_000


@pytest.mark.parametrize("slip", [call("recall", id=SECRET), Call("note", f'{{"facts": "{SECRET}')])
def test_transcript_hides_what_the_owner_searched_for_or_failed_to_note(slip):
    script = {"owner": [call("card"), slip, transfer("other")]}
    assert SECRET not in seen_by_other(script, [recorder("card", returns=SECRET, private=True)[0]], "transcript")


def test_private_write_that_another_agent_reads_back_is_a_fact_for_its_owner_alone():
    findings = in_turn(OSError("the records are down"), SECRET)

    def look_up():
        found = findings(None)
        if isinstance(found, Exception):
            raise found
        return found

    pay, _ = recorder("pay", "money", OSError("lost"), private=True, confirm=look_up, retries=0)
    script = {"a": [call("pay"), transfer("b"), "Over."], "b": [call("pay"), transfer("a")]}
    team = scripted(script, [Agent(name, tools=[pay]) for name in "ab"])
    team.run_sync("go")
    assert [SECRET in shown(team, name) for name in "ab"] == [True, False]


def test_error_of_an_unknown_write_does_not_get_round_the_result_guard_in_any_turn():
    pay, _ = recorder("pay", "money", OSError(SECRET))
    guards = Guards(result=lambda result: SECRET not in result.text)
    team = scripted([call("pay"), "Perhaps."] * 2, [Agent("a", tools=[pay])], guards=guards)
    result = team.run_sync("again", after=team.run_sync("go"))
    assert (result.status, any(SECRET in request.text for request in team.model.requests)) == ("unknown", False)
